//! The memory model for refinement checks: every address is valid, and every access is recorded.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use fastrand::Rng;
use lanefold_ir::semantics::{ByteAddress, Choice, ChoiceKind, MemoryModel, ScalarValue, Term};

use crate::access::{Access, AccessSet, Location};
use crate::inputs::Inputs;
use crate::logic::{MemoryFunction, Model, RecordedChoice, VariableKind, work};

/// The address range of the execution's own allocations. No input points into it, and accesses to it are not compared.
const STACK_RANGE: std::ops::Range<u64> = 0x7000_0000..0x7fff_0000;
pub const STACK_REGION: u16 = ScalarValue::STACK_PROVENANCE;
/// The maximum number of bytes that one execution accesses, and the maximum work of its alias queries.
const MAX_ACCESSES: usize = 40_000;
const MAX_WORK: u64 = 2 * work::SECOND;

/// The initial memory contents.
#[derive(Clone, Debug)]
pub enum InitialMemory {
    Symbolic,
    /// Pseudorandom bytes from `seed`. Some are poison if `has_poison`.
    Random {
        seed: u64,
        has_poison: bool,
    },
    Model(Model),
}

impl InitialMemory {
    fn apply(&self, function: MemoryFunction, address: &Term) -> Term {
        match (self, address.to_u64()) {
            (&InitialMemory::Random { seed, has_poison }, Some(address)) => {
                let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one((seed, function.get_id(), address));
                match function {
                    MemoryFunction::InBounds => Term::bool(seed % 4 != 0 || hash & 1 == 1),
                    MemoryFunction::Byte(_) => Term::new(8, hash),
                    MemoryFunction::Poison(_) => Term::bool(has_poison && hash >> 60 == 0),
                }
            }
            (InitialMemory::Model(model), _) => model.create_evaluator(true)(&function.apply(address)),
            _ => function.apply(address),
        }
    }

    pub fn get_byte(&self, location: &Location) -> ScalarValue {
        let address = location.get_address();
        let poison = match self {
            InitialMemory::Random { has_poison: false, .. } => Term::bool(false),
            _ => self.apply(MemoryFunction::Poison(location.region), &address),
        };
        ScalarValue::new(self.apply(MemoryFunction::Byte(location.region), &address), poison)
    }
}

/// The source of nondeterministic values.
#[derive(Clone, Debug)]
pub enum NondetSource {
    /// Variables of this kind.
    Symbolic(VariableKind),
    /// Random values. NaNs and zeros keep their default bits unless `varies_floats`.
    Random { rng: Rng, varies_floats: bool },
    /// These values in order, followed by zeros.
    Fixed(Vec<Term>),
}

pub struct TracingMemory<'a> {
    inputs: &'a Inputs,
    nondet_source: NondetSource,
    /// For the target, the accesses of the source, whose addresses are therefore dereferenceable.
    valid_accesses: Option<&'a AccessSet>,
    pub choices: Vec<RecordedChoice>,
    /// Every read and write.
    pub accesses: AccessSet,
    pub writes: AccessSet,
    /// The byte of each write.
    written_bytes: Vec<ScalarValue>,
    stack_start: u64,
    work_deadline: u64,
    /// Whether an access failed because a limit was reached.
    pub exceeds_limits: bool,
}

impl<'a> TracingMemory<'a> {
    pub fn new(inputs: &'a Inputs, nondet_source: NondetSource, valid_accesses: Option<&'a AccessSet>) -> Self {
        TracingMemory {
            inputs,
            nondet_source,
            valid_accesses,
            choices: Vec::new(),
            accesses: AccessSet::default(),
            writes: AccessSet::default(),
            written_bytes: Vec::new(),
            stack_start: STACK_RANGE.end - 1,
            work_deadline: work::get_spent() + MAX_WORK,
            exceeds_limits: false,
        }
    }

    /// Returns the current value of the byte at `location`.
    pub fn get_byte(&self, location: &Location) -> ScalarValue {
        let is_unconditional = |&&index: &&usize| self.writes.accesses[index].guard.to_bool() == Some(true);
        let (start, byte) = match self.writes.find_equal(location).iter().rfind(is_unconditional) {
            Some(&index) => (index + 1, self.written_bytes[index].clone()),
            None => (0, self.inputs.initial_memory.get_byte(location)),
        };
        let aliases = self.writes.find_aliases(location, start);
        aliases
            .iter()
            .fold(byte, |old, (index, condition)| ScalarValue::select(condition, &self.written_bytes[*index], &old))
    }

    fn record_access(&mut self, guard: &Term, ByteAddress { address, provenance }: ByteAddress) -> Option<Access> {
        self.exceeds_limits |= self.accesses.accesses.len() == MAX_ACCESSES || work::get_spent() > self.work_deadline;
        let region = match provenance.and_then(Term::to_u64).map(|id| id as u16) {
            _ if self.exceeds_limits => return None,
            Some(id) if id == STACK_REGION || self.inputs.assumptions.private_regions.contains(&id) => id,
            None | Some(0) if address.to_u64().is_some_and(|address| STACK_RANGE.contains(&address)) => STACK_REGION,
            _ => 0,
        };
        let provenance = provenance.cloned().unwrap_or_else(|| Term::new(ScalarValue::PROVENANCE_BITS, 0u8));
        let access = Access { guard: guard.clone(), location: Location::new(region, address), provenance };
        work::charge(20);
        self.accesses.push(access.clone());
        Some(access)
    }
}

/// Splits a pointer that is a select into its condition and its arms, so that each arm has one base and one region.
fn split_select(pointer: ByteAddress<'_>) -> Option<(&Term, [ByteAddress<'_>; 2])> {
    let [condition, ..] = pointer.provenance.and_then(Term::as_select).or(pointer.address.as_select())?;
    let get_arm =
        |term, arm: usize| Term::as_select(term).filter(|parts| parts[0] == condition).map_or(term, |parts| parts[arm]);
    let get_pointer = |arm| ByteAddress {
        address: get_arm(pointer.address, arm),
        provenance: pointer.provenance.map(|term| get_arm(term, arm)),
    };
    Some((condition, [1, 2].map(get_pointer)))
}

impl MemoryModel for TracingMemory<'_> {
    fn read(&mut self, guard: &Term, address: ByteAddress) -> Option<ScalarValue> {
        if let Some((condition, [first, second])) = split_select(address) {
            let (first, second) = (self.read(&(guard & condition), first)?, self.read(&(guard & !condition), second)?);
            return Some(ScalarValue::select(condition, &first, &second));
        }
        self.record_access(guard, address).map(|access| self.get_byte(&access.location))
    }

    fn peek(&mut self, address: ByteAddress) -> Option<ScalarValue> {
        self.read(&Term::bool(false), address)
    }

    fn write(&mut self, guard: &Term, address: ByteAddress, byte: ScalarValue) -> Option<()> {
        if let Some((condition, [first, second])) = split_select(address) {
            self.write(&(guard & condition), first, byte.clone())?;
            return self.write(&(guard & !condition), second, byte);
        }
        let access = self.record_access(guard, address)?;
        self.writes.push(access);
        self.written_bytes.push(byte);
        Some(())
    }

    fn allocate(&mut self, size: u64, align: u64) -> Option<u64> {
        // Allocates downward, so that a different allocation size yields a different address.
        let start = self.stack_start.wrapping_sub(size);
        self.stack_start = start - start % align;
        Some(self.stack_start)
    }

    fn is_in_same_object(&mut self, first: &Term, second: &Term) -> Term {
        let is_in_bounds = |address: &Term| {
            if address.to_u64().is_some_and(|address| STACK_RANGE.contains(&address)) {
                return Term::bool(true);
            }
            let assumed = self.inputs.initial_memory.apply(MemoryFunction::InBounds, address);
            let Some(valid) = self.valid_accesses.filter(|_| assumed.to_bool() != Some(true)) else { return assumed };
            let regions = self.inputs.assumptions.private_regions.iter().chain(&[0]);
            let locations =
                regions.flat_map(|&region| [0, -1].map(|bytes| Location::new(region, address).advance(bytes)));
            assumed | Term::any(locations.map(|location| valid.is_accessed_directly(&location)))
        };
        is_in_bounds(first) & is_in_bounds(second)
    }

    fn choose_bits(&mut self, request: Choice) -> Term {
        let (index, width) = (self.choices.len(), request.width);
        let value = match &mut self.nondet_source {
            NondetSource::Symbolic(kind) => kind.create_variable(index, width),
            NondetSource::Random { varies_floats: false, .. } if request.kind == ChoiceKind::Float => {
                Term::new(width, 0u8)
            }
            NondetSource::Random { rng, .. } => Term::new(width, rng.u128(..)),
            NondetSource::Fixed(values) => {
                values.get(index).map_or(Term::new(width, 0u8), |choice| choice.resize(width, false))
            }
        };
        self.choices.push(RecordedChoice { value: value.clone(), request });
        value
    }
}
