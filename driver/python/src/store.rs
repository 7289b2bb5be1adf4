//! The owners of rules and IR, and the checks that make a handle safe to use.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex, PoisonError, RwLock, TryLockError, TryLockResult};

use lanefold::ir::{self, Item};
use lanefold::{Diagnostic, Library, Loader, Program};

use crate::error::{Failure, Outcome};

/// One state of a library. A change makes a new one, so a running pipeline never sees it.
#[derive(Clone)]
pub struct LibraryState {
    pub loader: Loader,
    pub built_in_fact_count: usize,
    pub has_callbacks: bool,
}

pub struct LibraryStore(Mutex<Arc<LibraryState>>);

impl LibraryStore {
    pub fn new(library: Library) -> LibraryStore {
        let built_in_fact_count = library.facts().len();
        let state = LibraryState { loader: Loader::new(library), built_in_fact_count, has_callbacks: false };
        LibraryStore(Mutex::new(Arc::new(state)))
    }

    pub fn get_state(&self) -> Arc<LibraryState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Applies `change`, or on failure leaves the library as it was.
    pub fn update<T>(&self, change: impl Fn(&mut LibraryState) -> Outcome<T>) -> Outcome<T> {
        loop {
            // `change` may call Python, so it runs unlocked, and again if another thread has made a change meanwhile.
            let original = self.get_state();
            let mut changed = LibraryState::clone(&original);
            let result = change(&mut changed)?;
            let mut current = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            if Arc::ptr_eq(&current, &original) {
                *current = Arc::new(changed);
                return Ok(result);
            }
        }
    }
}

/// IR that handles refer to: a program, or the module with the one function that a pass has been lent.
pub trait IrOwner: Send + Sync {
    fn get_module(&self) -> &ir::Module;
    fn get_module_mut(&mut self) -> &mut ir::Module;
}

impl IrOwner for Program {
    fn get_module(&self) -> &ir::Module {
        &self.module
    }

    fn get_module_mut(&mut self) -> &mut ir::Module {
        &mut self.module
    }
}

impl IrOwner for ir::Module {
    fn get_module(&self) -> &ir::Module {
        self
    }

    fn get_module_mut(&mut self) -> &mut ir::Module {
        self
    }
}

pub struct IrState<T: ?Sized> {
    /// Incremented whenever ids may have changed their meaning, which invalidates all handles.
    pub generation: u64,
    /// Whether there has been an edit since the last verification.
    pub needs_verification: bool,
    pub owner: T,
}

pub struct IrStore<T: ?Sized> {
    pub library: Arc<LibraryStore>,
    pub state: RwLock<IrState<T>>,
}

/// Waiting for a lock could deadlock: its holder may be a pipeline that is calling this thread's callback.
fn check_lock<G>(result: TryLockResult<G>) -> Outcome<G> {
    match result {
        Ok(guard) => Ok(guard),
        Err(TryLockError::Poisoned(poisoned)) => Ok(poisoned.into_inner()),
        Err(TryLockError::WouldBlock) => Err("the program is in use by a running pipeline or by another thread".into()),
    }
}

impl<T> IrStore<T> {
    pub fn new(library: Arc<LibraryStore>, owner: T) -> Arc<IrStore<T>> {
        Arc::new(IrStore { library, state: RwLock::new(IrState { generation: 0, needs_verification: false, owner }) })
    }
}

impl<T: ?Sized> IrStore<T> {
    pub fn read<R>(&self, action: impl FnOnce(&IrState<T>) -> Outcome<R>) -> Outcome<R> {
        action(&*check_lock(self.state.try_read())?)
    }

    pub fn write<R>(&self, action: impl FnOnce(&mut IrState<T>) -> Outcome<R>) -> Outcome<R> {
        action(&mut *check_lock(self.state.try_write())?)
    }
}

/// Checks the structure and the types of `function`.
pub fn verify_function(library: &Library, function: &ir::Function) -> Result<(), Diagnostic> {
    let result = ir::verify(function).and_then(|()| library.verify(function));
    result.map_err(|error| error.with_note(format!("in the function `@{}`", function.name)))
}

/// Refers to the function at an index of a module, for one generation.
#[derive(Clone)]
pub struct FunctionHandle {
    pub store: Arc<IrStore<dyn IrOwner>>,
    pub generation: u64,
    pub index: usize,
}

const EXPIRED: Failure =
    Failure::StaleHandle("this handle has expired, since a pipeline has run on its program or its pass has returned");

impl FunctionHandle {
    pub fn read<R>(&self, action: impl FnOnce(&ir::Function) -> Outcome<R>) -> Outcome<R> {
        self.store.read(|state| match state.owner.get_module().items.get(self.index) {
            Some(Item::Function(function)) if state.generation == self.generation => action(function),
            _ => Err(EXPIRED),
        })
    }

    pub fn write<R>(&self, action: impl FnOnce(&mut ir::Function) -> Outcome<R>) -> Outcome<R> {
        self.store.write(|state| match state.owner.get_module_mut().items.get_mut(self.index) {
            Some(Item::Function(function)) if state.generation == self.generation => {
                state.needs_verification = true;
                action(function)
            }
            _ => Err(EXPIRED),
        })
    }

    pub fn get_library(&self) -> Arc<LibraryState> {
        self.store.library.get_state()
    }

    pub fn create_handle<I>(&self, id: I) -> Handle<I> {
        Handle { function: self.clone(), id }
    }

    /// The id in `handle`, if that refers to something in this `function` that still exists.
    pub fn resolve<I: Entity>(&self, function: &ir::Function, handle: &Handle<I>) -> Outcome<I> {
        let is_same_store = Arc::ptr_eq(&self.store, &handle.function.store);
        match handle.id {
            _ if is_same_store && self.generation != handle.function.generation => Err(EXPIRED),
            _ if *self != handle.function => {
                Err(format!("a handle belongs to another function than `@{}`", function.name).into())
            }
            id if id.is_live(function) => Ok(id),
            _ => Err(Failure::StaleHandle(I::ERASED_MESSAGE)),
        }
    }

    fn get_key(&self) -> (*const (), u64, usize) {
        (Arc::as_ptr(&self.store).cast(), self.generation, self.index)
    }
}

impl PartialEq for FunctionHandle {
    fn eq(&self, other: &FunctionHandle) -> bool {
        self.get_key() == other.get_key()
    }
}

impl Hash for FunctionHandle {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.get_key().hash(state);
    }
}

/// The id of something in a function that can be erased. Ids are not reused within a generation.
pub trait Entity: Copy {
    const ERASED_MESSAGE: &str;
    fn is_live(self, function: &ir::Function) -> bool;
}

impl Entity for ir::Op {
    const ERASED_MESSAGE: &str = "this op has been erased";

    fn is_live(self, function: &ir::Function) -> bool {
        function.block_of(self).is_some()
    }
}

impl Entity for ir::Block {
    const ERASED_MESSAGE: &str = "this block has been erased";

    fn is_live(self, function: &ir::Function) -> bool {
        function.region_of(self).is_some()
    }
}

impl Entity for ir::Value {
    const ERASED_MESSAGE: &str = "the definition of this value has been erased";

    fn is_live(self, function: &ir::Function) -> bool {
        self.as_const().is_some() || function.defining_block(self).is_some_and(|block| block.is_live(function))
    }
}

/// Refers to an op, a block or a value. Its id is available only after the checks.
#[derive(Clone, PartialEq, Hash)]
pub struct Handle<I> {
    pub function: FunctionHandle,
    id: I,
}

impl<I: Entity> Handle<I> {
    pub fn read<R>(&self, action: impl FnOnce(&ir::Function, I) -> R) -> Outcome<R> {
        self.function.read(|function| Ok(action(function, self.function.resolve(function, self)?)))
    }

    pub fn write<R>(&self, action: impl FnOnce(&mut ir::Function, I) -> Outcome<R>) -> Outcome<R> {
        self.function.write(|function| {
            let id = self.function.resolve(function, self)?;
            action(function, id)
        })
    }
}
