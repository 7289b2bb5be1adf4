//! Refinement: every behaviour of the target function must be a behaviour of the source. Tests and proofs share this
//! definition.

use hashbrown::HashSet;
use lanefold_ir::semantics::{ExecutionState, ScalarValue, ScalarValues, Term};
use lanefold_ir::{Diagnostic, Flags, Function, Layout, Result, Type};
use lanefold_lang::{Environment, Library};

use crate::access::{Access, AccessSet, Location};
use crate::guarded::Unrolling;
use crate::inputs::{Inputs, MemoryAssumptions};
use crate::logic::{Goal, Problem, VariableKind};
use crate::tracing_memory::{NondetSource, STACK_REGION, TracingMemory};
use crate::{InterpError, Interpreter};

const MAX_STEPS: u64 = 50_000;
/// The maximum gap in bytes between two accesses that are assumed to be in the same object.
const MAX_GAP: i64 = 64;

/// A behaviour of the target that the source does not have.
#[derive(Clone, Debug)]
pub enum Difference {
    Undefined,
    /// The result scalar at this index is poison.
    Poison(usize),
    Value(usize),
    /// The pointer at this index is based on another object.
    Provenance(usize),
    Writes(Location),
    Reads(Location),
    /// The final value of this byte differs.
    Byte(Location),
}

/// One execution, which ends at a return or at unconditional undefined behaviour.
pub struct Execution<'a> {
    pub results: ScalarValues,
    pub undefined: Term,
    pub ub_error: Option<Diagnostic>,
    pub memory: TracingMemory<'a>,
}

/// The source and target functions of a rewrite.
pub struct RefinementCheck<'a> {
    pub interpreter: Interpreter<'a>,
    pub source: &'a Function,
    pub target: &'a Function,
    pub layout: Layout,
    /// The union of the flags of the source's ops.
    pub flags: Flags,
}

pub fn collect_flags(function: &Function) -> Flags {
    function.live_ops().map(|op| function.descriptor(op).flags).collect()
}

impl<'a> RefinementCheck<'a> {
    /// `callees` are the functions that `source` and `target` may call.
    pub fn new(
        library: &Library,
        environment: &Environment,
        [source, target]: [&'a Function; 2],
        callees: &[&'a Function],
    ) -> Result<Self> {
        let mut interpreter = Interpreter::new(
            library,
            &environment.layout,
            [source, target].into_iter().chain(callees.iter().copied()),
        )?;
        interpreter.max_steps = MAX_STEPS;
        let flags = collect_flags(interpreter.function(0));
        Ok(RefinementCheck {
            interpreter,
            source,
            target,
            layout: Interpreter::layout(library, &environment.layout),
            flags,
        })
    }

    /// Returns the value-changing flags that the target has and the source lacks.
    pub fn find_added_flags(&self) -> Flags {
        (collect_flags(self.interpreter.function(1)) & Flags::RELAXING) - self.flags
    }

    /// Whether the source has a flag that permits other values, but has no modelled semantics.
    pub fn is_relaxed(&self) -> bool {
        self.flags.intersects(Flags::RELAXING - Flags::NSZ)
    }

    /// The type of each scalar among the results.
    pub fn result_scalars(&self, vscale: u32) -> Vec<Type> {
        self.source
            .results
            .iter()
            .flat_map(|&ty| self.layout.scalars(ty, vscale, ExecutionState::MAX_SCALARS))
            .flatten()
            .collect()
    }

    /// Executes the source with the choices of `nondet_source`. With `unrolling`, its branches may be symbolic.
    pub fn run_source<'i>(
        &self,
        inputs: &'i Inputs,
        nondet_source: NondetSource,
        unrolling: Option<&mut Unrolling>,
    ) -> Result<Execution<'i>> {
        self.run(0, inputs, TracingMemory::new(inputs, nondet_source, None), unrolling)
    }

    pub fn run_target<'i>(
        &self,
        inputs: &'i Inputs,
        source: &'i Execution,
        unrolling: Option<&mut Unrolling>,
    ) -> Result<Execution<'i>> {
        self.run(
            1,
            inputs,
            TracingMemory::new(inputs, inputs.nondet_source.clone(), Some(&source.memory.accesses)),
            unrolling,
        )
    }

    fn run<'i>(
        &self,
        index: usize,
        inputs: &Inputs,
        mut memory: TracingMemory<'i>,
        unrolling: Option<&mut Unrolling>,
    ) -> Result<Execution<'i>> {
        let (function, mut state) =
            (self.interpreter.function(index), ExecutionState::new(&self.layout, inputs.vscale, &mut memory));
        state.symbols = &inputs.symbols;
        // Type conversion may have split the parameters, but not reordered their scalars.
        let mut scalar_values = inputs.arguments.iter().flatten().cloned();
        let take_argument = |&param| {
            Ok(scalar_values.by_ref().take(state.scalars(function.ty(param)).map_err(Diagnostic::new)?.len()).collect())
        };
        let arguments = function.params(function.entry()).iter().map(take_argument).collect::<Result<_>>()?;
        let (results, ub_error) = match self.interpreter.run_unrolled(&mut state, index, arguments, unrolling) {
            Ok(results) => (results.concat(), None),
            Err(InterpError::Undefined(error)) => (ScalarValues::new(), Some(error)),
            Err(InterpError::UnsupportedOrLimit(error)) => return Err(error),
        };
        let undefined = state.undefined;
        if memory.exceeds_limits {
            return Err(Diagnostic::new("a run accesses too much memory"));
        }
        Ok(Execution { results, undefined, ub_error, memory })
    }

    /// Executes both functions, whose loops have concrete trip counts, and returns the claim that the target refines the
    /// source under `assumptions`.
    pub fn build_problem(&self, inputs: &Inputs, assumptions: Vec<Term>) -> Result<Problem> {
        let [mut source_unrolling, mut target_unrolling] = [(); 2].map(|()| Unrolling::default());
        let source =
            self.run_source(inputs, NondetSource::Symbolic(VariableKind::SourceChoice), Some(&mut source_unrolling))?;
        let target = self.run_target(inputs, &source, Some(&mut target_unrolling))?;
        if !source_unrolling.is_complete() || !target_unrolling.is_complete() {
            return Err(Diagnostic::new("the trip count of a loop depends on the inputs"));
        }
        Ok(compare_symbolically(&source, &target, &inputs.assumptions, assumptions))
    }
}

/// Returns the claim that the execution `target` refines `source` under `assumptions`.
pub fn compare_symbolically(
    source: &Execution,
    target: &Execution,
    memory: &MemoryAssumptions,
    assumptions: Vec<Term>,
) -> Problem {
    let to_goal = |(violation, difference)| {
        let target_value =
            if let Difference::Value(index) = difference { Some(target.results[index].bits.clone()) } else { None };
        Goal { violation, target_value }
    };
    Problem {
        assumptions,
        undefined: source.undefined.clone(),
        goals: collect_differences(source, target, memory).into_iter().map(to_goal).collect(),
        source_choices: source.memory.choices.clone(),
        target_choices: target.memory.choices.clone(),
    }
}

/// Returns the conditions under which `new` does not refine `old`: by being poison, by its bits, and by its provenance.
fn compare_scalars(old: &ScalarValue, new: &ScalarValue) -> [Term; 3] {
    let (is_defined, provenance) = (!&old.poison, new.get_provenance());
    let has_other_provenance = !(provenance.equals(&old.get_provenance()) | provenance.is_zero());
    let is_other_pointer = if has_other_provenance.to_bool() == Some(false) {
        has_other_provenance
    } else {
        has_other_provenance & !old.bits.is_zero()
    };
    [new.poison.clone(), !old.bits.equals(&new.bits), is_other_pointer].map(|condition| condition & &is_defined)
}

/// Returns each way in which `target` may differ from `source` where that is defined, with its condition.
pub fn collect_differences(
    source: &Execution,
    target: &Execution,
    assumptions: &MemoryAssumptions,
) -> Vec<(Term, Difference)> {
    if source.ub_error.is_some() {
        return Vec::new();
    }
    let mut differences = vec![(target.undefined.clone(), Difference::Undefined)];
    if target.ub_error.is_some() {
        return differences;
    }
    for (index, (old, new)) in source.results.iter().zip(&target.results).enumerate() {
        let kinds = [Difference::Poison(index), Difference::Value(index), Difference::Provenance(index)];
        differences.extend(compare_scalars(old, new).into_iter().zip(kinds));
    }
    let (old, new) = (&source.memory, &target.memory);
    let is_visible = |access: &&Access| access.location.region != STACK_REGION;
    for access in new.writes.accesses.iter().filter(is_visible) {
        differences.push((&access.guard & !old.writes.covers(access), Difference::Writes(access.location.clone())));
    }
    for access in new.accesses.accesses.iter().filter(is_visible) {
        let is_new = &access.guard & !old.accesses.covers(access);
        if is_new.to_bool() != Some(false) {
            let is_readable = is_dereferenceable(&access.location, &old.accesses, assumptions);
            differences.push((is_new & !is_readable, Difference::Reads(access.location.clone())));
        }
    }
    let mut compared = HashSet::new();
    for Access { location, .. } in old.writes.accesses.iter().chain(&new.writes.accesses).filter(is_visible) {
        if compared.insert(location) {
            let conditions = compare_scalars(&old.get_byte(location), &new.get_byte(location));
            differences.extend(conditions.map(|condition| (condition, Difference::Byte(location.clone()))));
        }
    }
    differences.retain(|(condition, _)| condition.to_bool() != Some(false));
    differences
}

/// Returns the condition under which `location` is in a known object, or in a gap between two of `accesses`.
fn is_dereferenceable(location: &Location, accesses: &AccessSet, assumptions: &MemoryAssumptions) -> Term {
    let is_inside = |(start, size): &(Term, u64)| {
        let start = Location::new(location.region, start);
        start.base == location.base && location.offset.wrapping_sub(start.offset) < *size
    };
    match assumptions.readable.iter().any(is_inside) {
        false if assumptions.has_readable_gaps => Term::all([-1, 1].map(|direction| {
            Term::any(
                (1..=MAX_GAP).map(|distance| accesses.is_accessed_directly(&location.advance(direction * distance))),
            )
        })),
        is_inside => Term::bool(is_inside),
    }
}
