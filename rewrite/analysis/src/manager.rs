//! The analysis manager: it caches each result by analysis type and key until the function is edited.

use std::any::{Any, TypeId};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use hashbrown::HashMap;
use lanefold_ir::{Function, Layout, ModuleContext, Op, Revision, Value};

use crate::AnalysisContext;

/// Clearing a table takes time in proportion to its capacity, so a larger one is freed instead.
const MAX_RETAINED_CAPACITY: usize = 64;

/// A computation whose result depends only on the function, its layout, its module and a key.
pub trait Analysis: 'static {
    /// What it is computed for: a loop, a value, or `()` for the whole function.
    type Key: AnalysisKey;
    /// Its result.
    type Output: Send + Sync + 'static;

    /// Computes the result for `key`.
    fn compute(context: &AnalysisContext, key: Self::Key) -> Self::Output;
}

/// Distinguishes the results of one analysis in one function.
pub trait AnalysisKey: Copy {
    /// A number that is different for each key of this type.
    fn to_index(self) -> u64;
}

impl AnalysisKey for () {
    fn to_index(self) -> u64 {
        0
    }
}

impl AnalysisKey for Op {
    fn to_index(self) -> u64 {
        self.as_u32().into()
    }
}

impl AnalysisKey for Value {
    fn to_index(self) -> u64 {
        self.as_u32().into()
    }
}

impl AnalysisKey for (Op, Value) {
    fn to_index(self) -> u64 {
        self.0.to_index() << 32 | self.1.to_index()
    }
}

#[derive(Default)]
struct AnalysisManager {
    /// The inputs of `results`. Holding the two `Arc`s keeps their addresses from being reused.
    revision: Revision,
    layout: Option<Arc<Layout>>,
    module: Option<Arc<dyn ModuleContext>>,
    results: HashMap<(TypeId, u64), Arc<dyn Any + Send + Sync>>,
}

fn lock_manager(function: &Function) -> MutexGuard<'_, AnalysisManager> {
    function.get_analysis_manager::<Mutex<AnalysisManager>>().lock().unwrap_or_else(PoisonError::into_inner)
}

impl<'a> AnalysisContext<'a> {
    /// Locks the function's manager, and drops its results if they were computed from other inputs.
    fn lock_valid_results(&self) -> MutexGuard<'a, AnalysisManager> {
        let (mut manager, revision) = (lock_manager(self.function), self.function.revision());
        let get_address = |module: &Arc<dyn ModuleContext>| Arc::as_ptr(module).cast::<()>();
        let is_same_module = manager.layout.as_ref().is_some_and(|layout| Arc::ptr_eq(layout, self.layout))
            && manager.module.as_ref().map(get_address) == self.shared_module.map(get_address);
        if !is_same_module {
            (manager.layout, manager.module) = (Some(self.layout.clone()), self.shared_module.cloned());
        }
        if !is_same_module || manager.revision != revision {
            manager.revision = revision;
            if manager.results.capacity() > MAX_RETAINED_CAPACITY {
                manager.results = HashMap::new();
            }
            manager.results.clear();
        }
        manager
    }

    /// The result of the analysis `A` for `key`. It is computed unless it is cached.
    pub fn get_analysis<A: Analysis>(&self, key: A::Key) -> Arc<A::Output> {
        if let Some(result) = self.find_cached_analysis::<A>(key) {
            return result;
        }
        // The lock is not held here, since one analysis may query another.
        let result = Arc::new(A::compute(self, key));
        self.cache_analysis::<A>(key, result.clone());
        result
    }

    pub(crate) fn find_cached_analysis<A: Analysis>(&self, key: A::Key) -> Option<Arc<A::Output>> {
        self.find_result((TypeId::of::<A>(), key.to_index()))?.downcast().ok()
    }

    pub(crate) fn cache_analysis<A: Analysis>(&self, key: A::Key, result: Arc<A::Output>) {
        self.insert_result((TypeId::of::<A>(), key.to_index()), result);
    }

    fn find_result(&self, key: (TypeId, u64)) -> Option<Arc<dyn Any + Send + Sync>> {
        self.lock_valid_results().results.get(&key).cloned()
    }

    fn insert_result(&self, key: (TypeId, u64), result: Arc<dyn Any + Send + Sync>) {
        self.lock_valid_results().results.insert(key, result);
    }
}

/// Applies `edit` to `function` and keeps the cached results. No analysis may depend on what `edit` changes.
pub fn preserve_analyses(function: &mut Function, edit: impl FnOnce(&mut Function)) {
    let revision = function.revision();
    edit(function);
    let mut manager = lock_manager(function);
    if manager.revision == revision {
        manager.revision = function.revision();
    }
}
