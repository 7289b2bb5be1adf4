//! Memoization of queries that depend only on an op's descriptor and types.

use hashbrown::HashTable;

use crate::Typing;

/// The maximum number of cache entries.
const MAX_ENTRIES: usize = 1 << 14;

/// The descriptor, the operand count, and the operand and result types.
type Key = [u32; 10];

/// A cache keyed by [`Typing`]. It caches only ops with at most six operands and results.
pub struct TypingCache<T>(HashTable<(Key, T)>);

impl<T: Clone> TypingCache<T> {
    /// Creates an empty cache.
    pub const fn new() -> Self {
        TypingCache(HashTable::new())
    }

    /// Returns the cached value for `typing`, or calls `compute` and caches its result. Errors are not cached.
    #[inline(always)]
    pub fn get_or_try_insert<E>(&mut self, typing: Typing, compute: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        let Some(key) = build_key(typing) else { return compute() };
        // Unlike `==`, this does not compile to a `memcmp` call.
        let is_same = |other: &(Key, T)| key.iter().zip(&other.0).fold(0, |difference, (a, b)| difference | a ^ b) == 0;
        match self.0.find(hash_key(&key), is_same) {
            Some((_, cached)) => Ok(cached.clone()),
            None => compute().inspect(|value| self.insert(key, value.clone())),
        }
    }

    #[cold]
    fn insert(&mut self, key: Key, value: T) {
        if self.0.len() == MAX_ENTRIES {
            self.0.clear();
        }
        self.0.insert_unique(hash_key(&key), (key, value), |entry| hash_key(&entry.0));
    }
}

impl<T: Clone> Default for TypingCache<T> {
    fn default() -> Self {
        TypingCache::new()
    }
}

#[inline(always)]
fn build_key(Typing { descriptor, operands, results }: Typing) -> Option<Key> {
    let get_type_index = |index: usize| {
        operands.get(index).or_else(|| results.get(index - operands.len())).map_or(0, |ty| ty.index() as u32)
    };
    let [opcode, attrs, count] =
        [descriptor.opcode.index(), descriptor.attrs.index(), operands.len()].map(|word| word as u32);
    (operands.len() + results.len() <= 6).then(|| {
        [
            opcode,
            descriptor.flags.bits(),
            attrs,
            count,
            get_type_index(0),
            get_type_index(1),
            get_type_index(2),
            get_type_index(3),
            get_type_index(4),
            get_type_index(5),
        ]
    })
}

#[inline(always)]
fn hash_key(key: &Key) -> u64 {
    let sum = key.iter().fold(0u64, |sum, &word| sum.rotate_left(13) ^ u64::from(word));
    let product = u128::from(sum) * 0x9e37_79b9_7f4a_7c15;
    product as u64 ^ (product >> 64) as u64
}
