//! Process-wide interners, which map equal values to one 32-bit id.

use std::cell::RefCell;
use std::fmt;
use std::hash::Hash;
use std::num::NonZeroU32;
use std::sync::{Mutex, OnceLock, PoisonError};

use hashbrown::HashMap;

pub(crate) type Ids<T> = HashMap<&'static T, NonZeroU32>;

/// An append-only vector with lock-free reads.
pub(crate) struct AppendOnlyVec<T: ?Sized + 'static> {
    /// A copy of the first elements, each readable with a single load. Most runs need no more.
    inline_values: [OnceLock<&'static T>; 2048],
    values: boxcar::Vec<&'static T>,
}

impl<T: ?Sized> AppendOnlyVec<T> {
    pub(crate) const fn new() -> Self {
        AppendOnlyVec { inline_values: [const { OnceLock::new() }; _], values: boxcar::Vec::new() }
    }

    /// Adds `value`, and returns its index.
    pub(crate) fn push(&self, value: Box<T>) -> usize {
        let value: &'static T = Box::leak(value);
        let index = self.values.push(value);
        self.inline_values.get(index).inspect(|slot| _ = slot.set(value));
        index
    }

    #[inline(always)]
    pub(crate) fn get(&self, index: usize) -> &'static T {
        self.inline_values.get(index).and_then(OnceLock::get).map_or_else(|| self.get_slow(index), |value| value)
    }

    #[cold]
    #[inline(never)]
    fn get_slow(&self, index: usize) -> &'static T {
        self.values[index]
    }
}

/// An interner. Lookups by id are lock-free, as is interning a value that is in the thread-local cache.
pub(crate) struct Table<T: ?Sized + 'static> {
    values: AppendOnlyVec<T>,
    ids: Mutex<Option<Ids<T>>>,
}

impl<T: ?Sized + Hash + Eq> Table<T> {
    pub(crate) const fn new() -> Self {
        Table { values: AppendOnlyVec::new(), ids: Mutex::new(None) }
    }

    #[inline]
    pub(crate) fn get(&self, id: NonZeroU32) -> &'static T {
        self.values.get(id.get() as usize - 1)
    }

    pub(crate) fn intern(
        &self,
        local_cache: &RefCell<Ids<T>>,
        value: &T,
        to_boxed: impl FnOnce(&T) -> Box<T>,
    ) -> NonZeroU32 {
        if let Some(&id) = local_cache.borrow().get(value) {
            return id;
        }
        let mut ids = self.ids.lock().unwrap_or_else(PoisonError::into_inner);
        let ids = ids.get_or_insert_default();
        let id = ids.get(value).copied().unwrap_or_else(|| {
            let id = NonZeroU32::MIN.saturating_add(self.values.push(to_boxed(value)) as u32);
            ids.insert(self.get(id), id);
            id
        });
        local_cache.borrow_mut().insert(self.get(id), id);
        id
    }
}

/// Defines an interner of `$data` values for the id type `$id`. `$own` clones a value into a box.
macro_rules! interned {
    ($id:ident, $data:ty, $to_boxed:expr) => {
        const _: () = {
            use $crate::intern::{Ids, Table};
            static TABLE: Table<$data> = Table::new();
    thread_local!(static LOCAL_CACHE: std::cell::RefCell<Ids<$data>> = Default::default());

            impl $id {
                fn intern(value: &$data) -> Self {
                    $id(LOCAL_CACHE.with(|local_cache| TABLE.intern(local_cache, value, $to_boxed)))
                }

                #[inline]
                fn data(self) -> &'static $data {
                    TABLE.get(self.0)
                }

                /// Returns a dense index for side tables. It is not stable across runs.
                #[inline]
                #[allow(dead_code, reason = "not every id indexes a side table")]
                pub fn index(self) -> usize {
                    self.0.get() as usize
                }
            }
        };
    };
}
pub(crate) use interned;

/// An interned name.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Symbol(NonZeroU32);
interned!(Symbol, str, |text: &str| text.into());

impl Symbol {
    /// The symbol for `text`.
    pub fn new(text: &str) -> Symbol {
        Symbol::intern(text)
    }

    /// The symbol's text.
    #[inline]
    pub fn as_str(self) -> &'static str {
        self.data()
    }
}

impl fmt::Display for Symbol {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl fmt::Debug for Symbol {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
