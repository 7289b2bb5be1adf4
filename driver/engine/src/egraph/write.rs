//! Replacing a function's ops with the extracted terms.

use hashbrown::HashSet;
use lanefold_builtin::{ElementwiseOp, get_elementwise_op};
use lanefold_ir::{Flags, Function, InsertionPoint, Op, OpDescriptor, Traits, Transforms, TypeClasses, Value, Values};

use super::graph::Kind;
use super::placement::{PlacementInfo, TermOrder};

/// The maximum operand depth of the poison propagation analysis.
const MAX_POISON_DEPTH: usize = 4;

/// The selected e-node of each live e-class.
pub type Selection<'c> = Vec<Option<(Kind, &'c [usize])>>;

pub struct Writer<'w> {
    pub function: &'w mut Function,
    pub placement: &'w PlacementInfo,
    pub terms: &'w TermOrder,
    pub selected: &'w Selection<'w>,
}

/// The state of the write-back of one e-graph.
struct WriteState {
    /// The materialized values of each e-class.
    values: Vec<Values>,
    /// The ops from which the e-graph was built.
    originals: HashSet<Op>,
    /// The ops that have been added.
    added: HashSet<Op>,
}

impl Writer<'_> {
    /// Rewrites `ops`, each paired with its e-class. An op is kept if its extracted term uses a value that is out of
    /// scope.
    pub fn write(&mut self, ops: &[(Op, usize)]) {
        let originals = ops.iter().map(|&(op, _)| op).collect();
        let mut state =
            WriteState { values: vec![Values::new(); self.selected.len()], originals, added: HashSet::new() };
        let is_used = |&op: &Op| self.function.users(self.function.result(op)).next().is_some();
        let mut maybe_dead: Vec<_> = ops.iter().map(|&(op, _)| op).filter(is_used).collect();
        for &(op, class) in ops {
            let result = self.function.result(op);
            if let Some(value) = self.materialize_class(class, op, true, &mut state).filter(|&value| value != result) {
                self.drop_poison_generating_flags(op, value, &state);
                self.function.replace_value(result, value);
                maybe_dead.push(op);
            }
        }
        let mut added: Vec<_> = state.added.into_iter().collect();
        added.sort();
        maybe_dead.extend(added);
        self.function.erase_dead(&mut maybe_dead);
    }

    fn is_visible_at(&self, value: Value, user: Op) -> bool {
        let def_blocks = self.function.defining_block(value).zip(self.function.block_of(user));
        def_blocks.is_none_or(|(def_block, block)| self.placement.is_visible_from(self.function, def_block, block))
    }

    /// Returns a value of `class` that dominates `user`, and creates ops if necessary. If `can_reuse_user`, `user` is
    /// in `class` and may be that value.
    fn materialize_class(
        &mut self,
        class: usize,
        user: Op,
        can_reuse_user: bool,
        state: &mut WriteState,
    ) -> Option<Value> {
        if let Some(&value) = state.values[class].iter().rev().find(|&&value| self.is_visible_at(value, user)) {
            return Some(value);
        }
        let (kind, operands) = self.selected[class]?;
        let (descriptor, ty) = match kind {
            Kind::Op(descriptor, ty) => (descriptor, ty),
            Kind::Leaf(value) => {
                let is_earlier = self.function.defining_op(value).is_none_or(|def| self.terms.is_before(def, user));
                return (is_earlier && self.is_visible_at(value, user)).then_some(value);
            }
        };
        let operands: Values =
            operands.iter().map(|&item| self.materialize_class(item, user, false, state)).collect::<Option<_>>()?;
        let (insertion_op, function) =
            (self.placement.find_hoist_point(self.function, user, &operands), &mut *self.function);
        let op = if can_reuse_user && Kind::of(function, user) == kind && has_operands(function, user, &operands) {
            if insertion_op != user {
                function.move_op(user, InsertionPoint::Before(insertion_op));
                function.apply_metadata_policy(user, Transforms::SPECULATE);
            }
            user
        } else {
            let origin = function.bare_origin(user);
            let op = function.add_op(InsertionPoint::Before(insertion_op), descriptor, &operands, &[ty], origin);
            state.added.insert(op);
            op
        };
        state.values[class].push(function.result(op));
        Some(function.result(op))
    }

    /// The e-graph proves `value` equal to `replaced` only without poison-generating flags and metadata. This drops
    /// them from the ops that compute `value`, unless their poison already propagates to `replaced`.
    fn drop_poison_generating_flags(&mut self, replaced: Op, value: Value, state: &WriteState) {
        let function = &mut *self.function;
        let mut poison_sources = HashSet::new();
        let mut worklist = vec![(replaced, 0)];
        while let Some((op, depth)) = worklist.pop() {
            if poison_sources.insert(op) && depth < MAX_POISON_DEPTH && propagates_poison(function, op) {
                worklist.extend(
                    function.operands(op).filter_map(|item| function.defining_op(item)).map(|def| (def, depth + 1)),
                );
            }
        }
        let (mut seen, mut worklist) = (HashSet::new(), vec![(value, true)]);
        while let Some((value, is_elementwise)) = worklist.pop() {
            let Some(op) = function.defining_op(value).filter(|&op| seen.insert((op, is_elementwise))) else {
                continue;
            };
            let is_covered =
                poison_sources.contains(&op) && (is_elementwise || !function.ty(value).is(TypeClasses::VECTOR));
            if state.originals.contains(&op) && !is_covered {
                let (descriptor, operands): (_, Values) =
                    (function.descriptor(op), function.operands(replaced).collect());
                let is_identical = seen.len() == 1
                    && Kind::of(function, op) == Kind::of(function, replaced)
                    && has_operands(function, op, &operands);
                let retained_flags = if is_identical { function.descriptor(replaced).flags } else { Flags::RELAXING };
                function.set_descriptor(op, OpDescriptor { flags: descriptor.flags & retained_flags, ..descriptor });
                if is_identical {
                    return function.intersect_metadata(op, replaced);
                }
                let attachments = function.bare_origin(op).attachments;
                function.set_attachments(op, attachments);
            } else if !state.added.contains(&op) {
                continue;
            }
            let is_elementwise = is_elementwise && get_elementwise_op(function.opcode(op)).is_some();
            worklist.extend(function.operands(op).map(|operand| (operand, is_elementwise)));
        }
    }
}

fn has_operands(function: &Function, op: Op, operands: &[Value]) -> bool {
    let mut actual: Values = function.operands(op).collect();
    if *actual != *operands && function.opcode(op).is(Traits::COMMUTATIVE) {
        actual.swap(0, 1);
    }
    *actual == *operands
}

/// Whether `op` propagates poison from each operand lane to the same result lane.
fn propagates_poison(function: &Function, op: Op) -> bool {
    get_elementwise_op(function.opcode(op))
        .is_some_and(|elementwise_op| ![ElementwiseOp::Select, ElementwiseOp::Freeze].contains(&elementwise_op))
}
