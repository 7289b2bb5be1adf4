//! Sets of byte accesses, indexed so that most alias queries need no comparison of terms.

use hashbrown::HashMap;
use lanefold_ir::semantics::Term;
use smallvec::SmallVec;

use crate::logic::work;

/// The location of a byte.
#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub struct Location {
    /// The part of memory, which aliases no other. It is 0 except for the stack and `noalias` objects.
    pub region: u16,
    /// The symbolic part of the address, or zero.
    pub base: Term,
    pub offset: u64,
}

impl Location {
    pub fn new(region: u16, address: &Term) -> Location {
        let (base, offset) = if address.as_concrete().is_some() {
            (&Term::new(64, 0u8), address.clone())
        } else {
            address.split_base_and_offset()
        };
        Location { region, base: base.clone(), offset: offset.to_u64().unwrap_or(0) }
    }

    pub fn get_address(&self) -> Term {
        &self.base + Term::new(64, self.offset)
    }

    /// Returns the location `bytes` further on.
    pub fn advance(&self, bytes: i64) -> Location {
        Location { offset: self.offset.wrapping_add_signed(bytes), ..self.clone() }
    }
}

/// An access to one byte.
#[derive(Clone, Debug)]
pub struct Access {
    pub guard: Term,
    pub location: Location,
    pub provenance: Term,
}

/// The accesses with one region and base.
struct Group {
    region: u16,
    base: Term,
    indices: Vec<usize>,
    by_offset: HashMap<u64, SmallVec<usize, 2>>,
}

/// Accesses in execution order.
#[derive(Default)]
pub struct AccessSet {
    pub accesses: Vec<Access>,
    groups: Vec<Group>,
}

impl AccessSet {
    pub fn push(&mut self, access: Access) {
        let Location { region, base, offset } = &access.location;
        let group =
            self.groups.iter().position(|group| group.region == *region && group.base == *base).unwrap_or_else(|| {
                self.groups.push(Group {
                    region: *region,
                    base: base.clone(),
                    indices: Vec::new(),
                    by_offset: HashMap::new(),
                });
                self.groups.len() - 1
            });
        self.groups[group].indices.push(self.accesses.len());
        self.groups[group].by_offset.entry(*offset).or_default().push(self.accesses.len());
        self.accesses.push(access);
    }

    /// Returns the indices of the accesses whose location is structurally equal to `location`.
    pub fn find_equal(&self, location: &Location) -> &[usize] {
        let group = self.groups.iter().find(|group| group.region == location.region && group.base == location.base);
        group.and_then(|group| group.by_offset.get(&location.offset)).map_or(&[], |indices| indices)
    }

    /// Returns the condition under which a structurally equal access executes.
    pub fn is_accessed_directly(&self, location: &Location) -> Term {
        Term::any(self.find_equal(location).iter().map(|&index| &self.accesses[index].guard))
    }

    /// Returns the accesses from the index `start` on that may be to `location`, in order, each with the condition under
    /// which it is.
    pub fn find_aliases(&self, location: &Location, start: usize) -> SmallVec<(usize, Term), 2> {
        let get_guard = |&index: &usize| (index, self.accesses[index].guard.clone());
        let mut aliases: SmallVec<_, 2> =
            self.find_equal(location).iter().filter(|&&index| index >= start).map(get_guard).collect();
        for group in self.groups.iter().filter(|group| group.region == location.region && group.base != location.base) {
            // Equal distances between two bases give one term, whichever of them is queried.
            let get_key = |base: &Term| base.as_node().map(|node| node.fingerprint);
            let is_ascending = get_key(&group.base) < get_key(&location.base);
            let difference = if is_ascending { &location.base - &group.base } else { &group.base - &location.base };
            work::charge(4 * group.indices.len() as u64);
            for &index in group.indices.iter().filter(|&&index| index >= start) {
                let distance = self.accesses[index].location.offset.wrapping_sub(location.offset);
                let is_equal =
                    difference.equals(&Term::new(64, if is_ascending { distance } else { distance.wrapping_neg() }));
                aliases.push((index, &self.accesses[index].guard & is_equal));
            }
        }
        aliases.sort_unstable_by_key(|alias| alias.0);
        aliases
    }

    /// Returns the condition under which some access is to the location of `access`, through a compatible pointer.
    pub fn covers(&self, access: &Access) -> Term {
        let is_compatible = |index: usize| {
            let provenance = &self.accesses[index].provenance;
            provenance.equals(&access.provenance) | provenance.is_zero() | access.provenance.is_zero()
        };
        let is_identical = |&index: &usize| {
            let guard = &self.accesses[index].guard;
            (*guard == access.guard || guard.to_bool() == Some(true)) && is_compatible(index).to_bool() == Some(true)
        };
        if self.find_equal(&access.location).iter().any(is_identical) {
            return access.guard.clone();
        }
        Term::any(
            self.find_aliases(&access.location, 0)
                .into_iter()
                .map(|(index, condition)| condition & is_compatible(index)),
        )
    }
}
