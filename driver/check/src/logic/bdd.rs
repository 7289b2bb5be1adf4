//! Reduced ordered binary decision diagrams with complement edges, limited by a step count.

use std::ops::Not;

use hashbrown::HashMap;

use super::work;

/// A Boolean function: a node index, and a complement bit.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub struct Bdd(u32);

impl Bdd {
    pub const TRUE: Bdd = Bdd(0);
    pub const FALSE: Bdd = Bdd(1);

    pub fn from_bool(value: bool) -> Bdd {
        if value { Bdd::TRUE } else { Bdd::FALSE }
    }

    pub fn to_bool(self) -> Option<bool> {
        (self.0 < 2).then_some(self == Bdd::TRUE)
    }

    fn is_complemented(self) -> bool {
        self.0 & 1 == 1
    }

    fn complement_if(self, condition: bool) -> Bdd {
        Bdd(self.0 ^ u32::from(condition))
    }
}

impl Not for Bdd {
    type Output = Bdd;

    fn not(self) -> Bdd {
        self.complement_if(true)
    }
}

/// A variable. Lower levels are nearer the root.
pub type Level = u64;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct BddNode {
    level: Level,
    high: Bdd,
    low: Bdd,
}

/// The nodes of a set of diagrams. Once its steps are exhausted, every result is arbitrary.
pub struct BddManager {
    nodes: Vec<BddNode>,
    unique: HashMap<BddNode, Bdd>,
    /// A direct-mapped cache of the results of `select`.
    computed: Vec<([Bdd; 3], Bdd)>,
    remaining_steps: u64,
}

impl Default for BddManager {
    fn default() -> Self {
        let terminal = BddNode { level: Level::MAX, high: Bdd::TRUE, low: Bdd::TRUE };
        BddManager { nodes: vec![terminal], unique: HashMap::new(), computed: Vec::new(), remaining_steps: u64::MAX }
    }
}

impl BddManager {
    /// The number of nodes above which the tables no longer fit the processor's caches.
    const MAX_RETAINED_NODES: usize = 40_000;
    const MAX_CACHE_ENTRIES: usize = 1 << 18;
    /// A cache entry whose key no call has.
    const EMPTY_ENTRY: ([Bdd; 3], Bdd) = ([Bdd::TRUE; 3], Bdd::TRUE);

    /// Allows `step_limit` further steps. Diagrams from before the call may become invalid.
    pub fn restart(&mut self, step_limit: u64) {
        if self.nodes.len() > Self::MAX_RETAINED_NODES {
            self.nodes.truncate(1);
            self.unique = HashMap::with_capacity(Self::MAX_RETAINED_NODES);
            self.computed.clear();
        }
        self.set_step_limit(step_limit);
    }

    pub fn set_step_limit(&mut self, step_limit: u64) {
        self.remaining_steps = step_limit;
    }

    pub fn get_remaining_steps(&self) -> u64 {
        self.remaining_steps
    }

    pub fn is_exhausted(&self) -> bool {
        self.remaining_steps == 0
    }

    pub fn create_variable(&mut self, level: Level) -> Bdd {
        self.create_node(level, Bdd::TRUE, Bdd::FALSE)
    }

    fn create_node(&mut self, level: Level, high: Bdd, low: Bdd) -> Bdd {
        if high == low {
            return high;
        }
        let is_complemented = high.is_complemented();
        let node =
            BddNode { level, high: high.complement_if(is_complemented), low: low.complement_if(is_complemented) };
        let index = self.unique.entry(node).or_insert_with(|| {
            self.nodes.push(node);
            Bdd(2 * (self.nodes.len() as u32 - 1))
        });
        index.complement_if(is_complemented)
    }

    /// Returns the top variable of `function`, and its cofactors for true and for false.
    pub fn decompose(&self, function: Bdd) -> (Level, Bdd, Bdd) {
        let BddNode { level, high, low } = self.nodes[function.0 as usize / 2];
        (level, high.complement_if(function.is_complemented()), low.complement_if(function.is_complemented()))
    }

    pub fn take_step(&mut self) {
        self.remaining_steps = self.remaining_steps.saturating_sub(1);
        work::charge(3);
    }

    #[inline]
    fn get_cache_entry(&mut self, key: [Bdd; 3]) -> &mut ([Bdd; 3], Bdd) {
        if self.computed.len() < (2 * self.nodes.len()).min(Self::MAX_CACHE_ENTRIES) {
            self.computed =
                vec![Self::EMPTY_ENTRY; (8 * self.nodes.len()).next_power_of_two().min(Self::MAX_CACHE_ENTRIES)];
        }
        let hash =
            key.iter().fold(0u64, |hash, function| (hash ^ u64::from(function.0)).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let index = (hash >> 40) as usize & (self.computed.len() - 1);
        &mut self.computed[index]
    }

    /// Returns `if condition { first } else { second }`.
    pub fn select(&mut self, condition: Bdd, first: Bdd, second: Bdd) -> Bdd {
        let simplify = |arm: Bdd, value: Bdd| {
            if arm.0 / 2 == condition.0 / 2 { value.complement_if(arm != condition) } else { arm }
        };
        if let Some(is_true) = condition.to_bool() {
            return if is_true { first } else { second };
        }
        let (first, second) = (simplify(first, Bdd::TRUE), simplify(second, Bdd::FALSE));
        match (first.to_bool(), second.to_bool()) {
            _ if first == second || self.is_exhausted() => return first,
            (Some(is_true), Some(_)) => return condition.complement_if(!is_true),
            _ => {}
        }
        let (first, second) = if condition.is_complemented() { (second, first) } else { (first, second) };
        let is_complemented = first.is_complemented();
        let key = [Bdd(condition.0 & !1), first.complement_if(is_complemented), second.complement_if(is_complemented)];
        self.take_step();
        if let (cached_key, result) = *self.get_cache_entry(key)
            && cached_key == key
        {
            return result.complement_if(is_complemented);
        }
        let parts = key.map(|function| self.decompose(function));
        let level = parts[0].0.min(parts[1].0).min(parts[2].0);
        let [condition, first, second] = [0, 1, 2]
            .map(|index| if parts[index].0 == level { [parts[index].1, parts[index].2] } else { [key[index]; 2] });
        let [high, low] = [0, 1].map(|side| self.select(condition[side], first[side], second[side]));
        let result = self.create_node(level, high, low);
        if !self.is_exhausted() {
            *self.get_cache_entry(key) = (key, result);
        }
        result.complement_if(is_complemented)
    }

    pub fn and(&mut self, first: Bdd, second: Bdd) -> Bdd {
        self.select(first.min(second), first.max(second), Bdd::FALSE)
    }

    pub fn or(&mut self, first: Bdd, second: Bdd) -> Bdd {
        !self.and(!first, !second)
    }

    pub fn xor(&mut self, first: Bdd, second: Bdd) -> Bdd {
        self.select(first.min(second), !first.max(second), first.max(second))
    }

    /// Universally quantifies the variables that `is_quantified` selects.
    pub fn quantify(
        &mut self,
        function: Bdd,
        is_quantified: &impl Fn(Level) -> bool,
        results: &mut HashMap<Bdd, Bdd>,
    ) -> Bdd {
        if function.to_bool().is_some() || self.is_exhausted() {
            return function;
        }
        if let Some(&result) = results.get(&function) {
            return result;
        }
        self.take_step();
        let (level, high, low) = self.decompose(function);
        let [high, low] = [high, low].map(|cofactor| self.quantify(cofactor, is_quantified, results));
        let result = if is_quantified(level) { self.and(high, low) } else { self.create_node(level, high, low) };
        results.insert(function, result);
        result
    }

    /// Returns an assignment that satisfies `function`, which is not false. `prefer_true` breaks ties.
    pub fn pick_assignment(&self, mut function: Bdd, mut prefer_true: impl FnMut() -> bool) -> HashMap<Level, bool> {
        let mut assignment = HashMap::new();
        while function.to_bool().is_none() {
            let (level, high, low) = self.decompose(function);
            let value = low == Bdd::FALSE || high != Bdd::FALSE && prefer_true();
            assignment.insert(level, value);
            function = if value { high } else { low };
        }
        assignment
    }
}
