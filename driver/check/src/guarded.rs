//! Symbolic execution of a control-flow graph. Each block runs under the condition that it is reached, paths merge at
//! joins, and loops are unrolled.

use hashbrown::HashMap;
use lanefold_builtin::ops;
use lanefold_ir::semantics::{ExecutionState, ScalarValue, ScalarValues, Term};
use lanefold_ir::{Block, Diagnostic, Dominance, LoopInfo, Op, Predecessors, Value};

use crate::interpreter::{Frame, InterpError};
use crate::logic::{Bdd, BddManager, MemoryFunction, Path, Substitution, VariableKind, collect_leaves};

/// The maximum number of branches at which one path forks.
const MAX_FORKS: usize = 10;

/// The limits and the record of the loops of one symbolic execution.
pub struct Unrolling<'p> {
    /// The maximum number of iterations of a loop in which it may exit or not, depending on the inputs.
    pub max_symbolic_iterations: u32,
    pub max_iterations: u32,
    /// If set, a branch outside loops that depends on no memory forks this path instead of merging.
    pub path: Option<&'p mut Path>,
    /// The condition under which a loop exceeded a limit, and the execution was abandoned.
    pub cutoff: Term,
    /// The symbolic conditions of the branches that exit loops.
    pub exit_conditions: Vec<Term>,
    /// The maximum trip count of each loop that ran, by its header.
    pub trip_counts: HashMap<Block, u32>,
}

impl Default for Unrolling<'_> {
    fn default() -> Self {
        Unrolling {
            max_symbolic_iterations: 0,
            max_iterations: u32::MAX,
            path: None,
            cutoff: Term::bool(false),
            exit_conditions: Vec::new(),
            trip_counts: HashMap::new(),
        }
    }
}

impl Unrolling<'_> {
    pub fn is_complete(&self) -> bool {
        self.cutoff.to_bool() == Some(false)
    }
}

/// Canonical forms of guards, so that the guard of a join reduces to that of its dominator.
#[derive(Default)]
struct Guards {
    manager: BddManager,
    conditions: Vec<Term>,
    terms: HashMap<Bdd, Term>,
}

impl Guards {
    /// Later conditions are nearer the root, so that extending a guard takes constant time.
    const FIRST_LEVEL: u64 = u32::MAX as u64;

    fn convert_condition(&mut self, condition: &Term) -> Bdd {
        if let Some(value) = condition.to_bool() {
            return Bdd::from_bool(value);
        }
        if let Some(complement) = condition.as_complement() {
            return !self.convert_condition(complement);
        }
        let index = self.conditions.iter().rposition(|known| known == condition).unwrap_or_else(|| {
            self.conditions.push(condition.clone());
            self.conditions.len() - 1
        });
        self.manager.create_variable(Self::FIRST_LEVEL - index as u64)
    }

    fn build_term(&mut self, guard: Bdd) -> Term {
        if let Some(term) = guard.to_bool().map(Term::bool).or_else(|| self.terms.get(&guard).cloned()) {
            return term;
        }
        let (level, high, low) = self.manager.decompose(guard);
        let (high, low) = (self.build_term(high), self.build_term(low));
        let term = self.conditions[(Self::FIRST_LEVEL - level) as usize].select(&high, &low);
        self.terms.insert(guard, term.clone());
        term
    }

    /// Adds `incoming` to the values that reach a point.
    fn merge(&mut self, merged: Option<GuardedValues>, incoming: GuardedValues) -> GuardedValues {
        let Some(merged) = merged else { return incoming };
        let values = merge_values(&self.build_term(incoming.guard), &incoming.values, &merged.values);
        GuardedValues { guard: self.manager.or(merged.guard, incoming.guard), values }
    }
}

/// Returns `first` if `condition` is true, and otherwise `second`.
pub fn merge_values(condition: &Term, first: &[ScalarValues], second: &[ScalarValues]) -> Vec<ScalarValues> {
    let merge = |(first, second): (&ScalarValues, &ScalarValues)| {
        first.iter().zip(second).map(|(first, second)| ScalarValue::select(condition, first, second)).collect()
    };
    first.iter().zip(second).map(merge).collect()
}

struct GuardedValues {
    guard: Bdd,
    values: Vec<ScalarValues>,
}

struct GuardedRun<'r, 'f, 'a, 'p> {
    frame: &'r mut Frame<'f, 'a>,
    unrolling: &'r mut Unrolling<'p>,
    loops: &'r LoopInfo,
    guards: Guards,
    /// The arguments of each block that has been reached but not run.
    pending: HashMap<Block, GuardedValues>,
    /// The last definition, on any path, of each value that is used outside its loop.
    live_outs: HashMap<Value, GuardedValues>,
    returned: Option<GuardedValues>,
}

/// Runs the function of `frame`, and returns its results.
pub fn run_function(
    frame: &mut Frame,
    state: &mut ExecutionState,
    arguments: Vec<ScalarValues>,
    unrolling: &mut Unrolling,
) -> Result<Vec<ScalarValues>, InterpError> {
    let function = frame.function;
    let loops = &LoopInfo::new(function, &Dominance::new(function), &Predecessors::new(function));
    let pending = [(function.entry(), GuardedValues { guard: Bdd::TRUE, values: arguments })].into();
    let mut run = GuardedRun {
        frame,
        unrolling,
        loops,
        guards: Guards::default(),
        pending,
        live_outs: HashMap::new(),
        returned: None,
    };
    run.run_blocks(state, None, &loops.reverse_postorder)?;
    if !run.pending.is_empty() {
        return Err(InterpError::UnsupportedOrLimit(Diagnostic::new("its control flow is irreducible")));
    }
    let create_poison = |&ty| {
        state
            .constant(lanefold_ir::Const::poison(ty))
            .map_err(|reason| InterpError::UnsupportedOrLimit(Diagnostic::new(reason)))
    };
    run.returned.map_or_else(|| function.results.iter().map(create_poison).collect(), |returned| Ok(returned.values))
}

impl GuardedRun<'_, '_, '_, '_> {
    /// Runs those of `blocks` that are pending and directly in the loop `parent`, and the loops that they head.
    fn run_blocks(
        &mut self,
        state: &mut ExecutionState,
        parent: Option<usize>,
        blocks: &[Block],
    ) -> Result<(), InterpError> {
        for &block in blocks {
            match self.loops.enclosing_loops(block).next() {
                _ if !self.pending.contains_key(&block) => {}
                innermost if innermost == parent => self.run_block(state, block, parent)?,
                Some(id) if self.loops.all[id].header == block && self.loops.all[id].parent == parent => {
                    self.run_loop(state, id)?
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn run_loop(&mut self, state: &mut ExecutionState, id: usize) -> Result<(), InterpError> {
        let (header, mut previous_guard) = (self.loops.all[id].header, None);
        let (mut trip_count, mut symbolic_count) = (0, 0);
        while let Some(guard) = self.pending.get(&header).map(|entry| entry.guard) {
            symbolic_count += u32::from(previous_guard.replace(guard).is_some_and(|previous| previous != guard));
            if symbolic_count > self.unrolling.max_symbolic_iterations || trip_count == self.unrolling.max_iterations {
                self.unrolling.cutoff = &self.unrolling.cutoff | &state.guard & self.guards.build_term(guard);
                self.pending.remove(&header);
                break;
            }
            trip_count += 1;
            self.run_blocks(state, Some(id), &self.loops.all[id].blocks)?;
        }
        let maximum = self.unrolling.trip_counts.entry(header).or_default();
        *maximum = trip_count.max(*maximum);
        for (&value, definition) in &self.live_outs {
            if self.frame.function.defining_block(value).is_some_and(|block| self.loops.contains_block(id, block)) {
                self.frame.assign(std::iter::once(value), definition.values.clone());
            }
        }
        Ok(())
    }

    fn run_block(
        &mut self,
        state: &mut ExecutionState,
        block: Block,
        innermost: Option<usize>,
    ) -> Result<(), InterpError> {
        let (Some(GuardedValues { guard, values }), function) = (self.pending.remove(&block), self.frame.function)
        else {
            return Ok(());
        };
        state.with_guard(&self.guards.build_term(guard), |state| {
            let (end, operands) = self.frame.run_block(state, block, values)?;
            if let Some(id) = innermost {
                self.record_live_outs(state, block, id, guard, end)?;
            }
            if function.opcode(end) == ops().ret {
                self.returned =
                    Some(self.guards.merge(self.returned.take(), GuardedValues { guard, values: operands }));
                return Ok(());
            }
            let mut remaining = guard;
            for (edge, condition) in self.frame.list_edge_conditions(state, end, &operands)? {
                let condition = self.resolve_condition(condition, end, innermost);
                let condition = self.guards.convert_condition(&condition);
                let (guard, successor) = (self.guards.manager.and(remaining, condition), function.successor(end, edge));
                remaining = self.guards.manager.and(remaining, !condition);
                if guard != Bdd::FALSE {
                    let incoming = GuardedValues {
                        guard,
                        values: self.frame.get_values(state, end, function.arguments(end, edge))?,
                    };
                    let merged = self.guards.merge(self.pending.remove(&successor), incoming);
                    self.pending.insert(successor, merged);
                }
            }
            Ok(())
        })
    }

    /// Records the condition of a branch that exits a loop, and forks on one that is outside loops.
    fn resolve_condition(&mut self, condition: Term, branch: Op, innermost: Option<usize>) -> Term {
        match (innermost, &mut self.unrolling.path) {
            _ if condition.as_concrete().is_some() => {}
            (Some(id), _)
                if self
                    .frame
                    .function
                    .successors(branch)
                    .any(|successor| !self.loops.contains_block(id, successor)) =>
            {
                self.unrolling.exit_conditions.push(condition.clone());
            }
            (None, Some(path))
                if path.get_branch_count() < MAX_FORKS
                    && !collect_leaves([&condition]).iter().any(MemoryFunction::is_application) =>
            {
                // A frozen run-time check says nothing about addresses until its operands are known not to be poison.
                let flags =
                    collect_leaves([&condition]).into_iter().filter(|leaf| VariableKind::Definedness.contains(leaf));
                let values: Vec<_> = flags.map(|flag| (Term::bool(path.decide(&flag)), flag)).collect();
                let mut substitution: Substitution = values.iter().map(|(value, flag)| (flag, value.clone())).collect();
                return Term::bool(path.decide(&substitution.apply(&condition)));
            }
            _ => {}
        }
        condition
    }

    fn record_live_outs(
        &mut self,
        state: &mut ExecutionState,
        block: Block,
        id: usize,
        guard: Bdd,
        end: Op,
    ) -> Result<(), InterpError> {
        let function = self.frame.function;
        let is_outside = |user: Op| {
            function.block_of(user).is_some_and(|block| !self.loops.contains_block(id, function.top_block(block)))
        };
        for value in
            function.params(block).iter().copied().chain(function.ops(block).flat_map(|op| function.results(op)))
        {
            if function.users(value).any(is_outside) {
                let incoming =
                    GuardedValues { guard, values: self.frame.get_values(state, end, std::iter::once(value))? };
                let earlier = self
                    .live_outs
                    .remove(&value)
                    .filter(|earlier| self.guards.manager.and(earlier.guard, !guard) != Bdd::FALSE);
                self.live_outs.insert(value, self.guards.merge(earlier, incoming));
            }
        }
        Ok(())
    }
}
