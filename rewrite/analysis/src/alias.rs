//! Alias analysis: whether two accesses can touch the same byte, in any pair of iterations.

use std::sync::{Arc, OnceLock};

use hashbrown::HashSet;
use lanefold_builtin::{ElementwiseOp, ops};
use lanefold_ir::{Def, Op, Predecessors, TypeClasses, Value, Values};
use lanefold_plan::plan_ops;
use smallvec::SmallVec;

use crate::scalar_evolution::ScalarEvolution;
use crate::{Access, AddRec, Analysis, AnalysisContext, LinearExpr};

/// A pointer with more uses is assumed to escape, so that each loop of a long function does not visit all the others.
const MAX_POINTER_USES: usize = 1000;
/// The maximum number of values that the search for underlying objects or for an escape visits.
const MAX_VISITED_VALUES: usize = 256;
/// Steps and distances from this magnitude on are not analyzed, so that their sums cannot overflow.
pub(crate) const MAX_DISTANCE: i64 = 1 << 40;

/// The origin of an underlying object.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
enum ObjectKind {
    /// An alloca, a `noalias` parameter or a fresh allocation.
    FunctionLocal,
    Global {
        is_constant: bool,
    },
    Parameter,
    /// A loaded or returned pointer, which cannot point to a non-escaping object.
    EscapeSource,
    Unknown,
}

struct UnderlyingObject {
    pointer: Value,
    kind: ObjectKind,
    /// Computed on first use.
    is_non_escaping: OnceLock<bool>,
}

/// The objects into which a pointer may point.
struct UnderlyingObjectAnalysis;

impl Analysis for UnderlyingObjectAnalysis {
    type Key = Value;
    type Output = SmallVec<UnderlyingObject, 1>;

    fn compute(context: &AnalysisContext, address: Value) -> Self::Output {
        let create_object = |pointer, kind| UnderlyingObject { pointer, kind, is_non_escaping: OnceLock::new() };
        let (mut objects, mut visited, mut worklist) = (SmallVec::new(), Values::new(), Values::from([address]));
        while let Some(pointer) = worklist.pop() {
            if visited.len() == MAX_VISITED_VALUES {
                return [create_object(address, ObjectKind::Unknown)].into();
            }
            if !visited.contains(&pointer) {
                visited.push(pointer);
                match context.get_source_pointers(pointer) {
                    Some(sources) => worklist.extend(sources),
                    None => objects.push(create_object(pointer, context.classify_object(pointer))),
                }
            }
        }
        objects
    }
}

struct PredecessorAnalysis;

impl Analysis for PredecessorAnalysis {
    type Key = ();
    type Output = Predecessors;

    fn compute(context: &AnalysisContext, (): ()) -> Predecessors {
        Predecessors::new(context.function)
    }
}

/// An access with its underlying objects and the recurrence of its address.
#[derive(Clone)]
pub(crate) struct AccessInfo {
    pub access: Access,
    objects: Arc<SmallVec<UnderlyingObject, 1>>,
    pub address: Option<AddRec>,
}

/// The value of `expr`, if it is a constant that is small enough to analyze.
pub(crate) fn get_small_constant(expr: &LinearExpr) -> Option<i64> {
    expr.as_constant().filter(|&constant| is_small(constant, expr.bit_width))
}

fn is_small(constant: i64, bit_width: u32) -> bool {
    constant.unsigned_abs() < MAX_DISTANCE as u64 && constant.unsigned_abs() < 1 << (bit_width * 2 / 3)
}

/// The minimum `k >= 1` for which `size` bytes at `k * step` overlap `other_size` bytes at `distance`.
fn find_first_overlap(step: i64, size: i64, distance: i64, other_size: i64) -> Option<u64> {
    if step < 0 {
        return find_first_overlap(-step, size, size - other_size - distance, other_size);
    }
    let iteration = if step == 0 { 1 } else { ((distance - size).div_euclid(step) + 1).max(1) };
    (iteration * step + size > distance && iteration * step < distance + other_size).then_some(iteration as u64)
}

impl AccessInfo {
    pub fn new(access: Access, evolution: &mut ScalarEvolution) -> AccessInfo {
        let objects = evolution.context.get_analysis::<UnderlyingObjectAnalysis>(access.address);
        AccessInfo { access, objects, address: evolution.get_unconditional(access.address) }
    }

    pub fn size(&self) -> i64 {
        self.access.size as i64
    }

    pub fn may_access_alloca(&self, context: &AnalysisContext) -> bool {
        self.objects.iter().any(|object| context.get_defining_op_of_type(object.pointer, ops().alloca).is_some())
    }

    pub fn get_unique_object(&self) -> Option<Value> {
        if let [object] = &self.objects[..] { Some(object.pointer) } else { None }
    }

    /// The common step of the two addresses and the offset of `other` from `self`, if both are constants.
    pub fn get_step_and_offset(&self, other: &AccessInfo) -> Option<(i64, i64)> {
        let (address, other_address) = (self.address.as_ref()?, other.address.as_ref()?);
        let step = get_small_constant(&address.step).filter(|_| address.step == other_address.step)?;
        let offset = other_address.get_distance_from(address)?;
        is_small(offset, other_address.start.bit_width).then_some((step, offset))
    }

    /// The number of iterations after which `self` first overlaps `other`, if it ever does. `None` if that is unknown.
    pub fn get_dependence_distance(&self, other: &AccessInfo) -> Option<Option<u64>> {
        self.get_step_and_offset(other)
            .map(|(step, offset)| find_first_overlap(step, self.size(), offset, other.size()))
    }

    /// Whether the two are known to touch different bytes in any one iteration.
    pub fn is_disjoint_within_iteration(&self, other: &AccessInfo) -> bool {
        self.get_step_and_offset(other).is_some_and(|(_, offset)| offset >= self.size() || offset + other.size() <= 0)
    }

    /// Whether the two have one stride and different offsets within it, so that they never overlap.
    fn is_interleaved_with(&self, other: &AccessInfo) -> bool {
        self.get_step_and_offset(other).is_some_and(|(step, offset)| match step.abs() {
            0 => self.is_disjoint_within_iteration(other),
            stride => offset.rem_euclid(stride) >= self.size() && offset.rem_euclid(stride) + other.size() <= stride,
        })
    }
}

impl AnalysisContext<'_> {
    /// Whether one of two accesses may write a byte that the other touches, in any iterations of the loop `scope`.
    pub fn may_alias(&self, first: Access, second: Access, scope: Op) -> bool {
        let mut evolution = ScalarEvolution::new(*self, scope);
        !self.are_independent(&AccessInfo::new(first, &mut evolution), &AccessInfo::new(second, &mut evolution))
    }

    /// Whether the two never touch the same byte, or only read it.
    #[inline]
    pub(crate) fn are_independent(&self, first: &AccessInfo, second: &AccessInfo) -> bool {
        !(first.access.is_write || second.access.is_write)
            || first.is_interleaved_with(second)
            || !self.may_overlap(first, second)
    }

    fn may_overlap(&self, first: &AccessInfo, second: &AccessInfo) -> bool {
        let reads_constant_memory = |info: &AccessInfo| {
            !info.access.is_write
                && (info.objects.iter().all(|object| object.kind == ObjectKind::Global { is_constant: true })
                    || self.get_metadata(info.access.op, "!invariant.load").is_some())
        };
        let are_distinct = |lhs: &UnderlyingObject, rhs: &UnderlyingObject| {
            lhs.pointer != rhs.pointer && (self.excludes_kind(lhs, rhs.kind) || self.excludes_kind(rhs, lhs.kind))
        };
        let (first_op, second_op) = (first.access.op, second.access.op);
        !first.objects.iter().all(|lhs| second.objects.iter().all(|rhs| are_distinct(lhs, rhs)))
            && !(reads_constant_memory(first) || reads_constant_memory(second))
            && !(self.is_scoped_noalias(first_op, second_op) || self.is_scoped_noalias(second_op, first_op))
            && self.types_may_alias(first_op, second_op)
    }

    /// Whether `object` is distinct from every object of `other_kind` that has a different pointer.
    fn excludes_kind(&self, object: &UnderlyingObject, other_kind: ObjectKind) -> bool {
        match (object.kind, other_kind) {
            (ObjectKind::FunctionLocal, ObjectKind::EscapeSource) => {
                *object.is_non_escaping.get_or_init(|| self.is_non_escaping(object.pointer))
            }
            (ObjectKind::FunctionLocal, _) => other_kind != ObjectKind::Unknown,
            kinds => matches!(kinds, (ObjectKind::Global { .. }, ObjectKind::Global { .. })),
        }
    }

    /// Whether, for some domain, `other` is `!noalias` with every `!alias.scope` of `access`.
    fn is_scoped_noalias(&self, access: Op, other: Op) -> bool {
        let Some(scopes) = self.get_metadata(access, "!alias.scope") else { return false };
        let Some(noalias_scopes) = self.get_metadata(other, "!noalias") else { return false };
        let scopes: Vec<_> =
            scopes.operands().map(|scope| (scope.text, scope.operands().nth(1).map(|domain| domain.text))).collect();
        let is_excluded = |scope: &str| noalias_scopes.operands().any(|operand| operand.text == scope);
        let excludes_domain =
            |domain| scopes.iter().filter(|scope| scope.1 == domain).all(|scope| is_excluded(scope.0));
        scopes.iter().any(|scope| scope.1.is_some() && excludes_domain(scope.1))
    }

    /// Whether the result of `op` points into the object of its first operand.
    fn is_pointer_offset(&self, op: Op) -> bool {
        let (ops, plan) = (ops(), plan_ops());
        [ops.gep, plan.induction, plan.extract_lane, ops.vector_gep, ops.splat, ops.bitcast]
            .contains(&self.function.opcode(op))
    }

    /// The pointers from which `pointer` is derived; `None` if it is an underlying object.
    fn get_source_pointers(&self, pointer: Value) -> Option<Values> {
        let function = self.function;
        match function.def(pointer) {
            Def::Param(block) if block != function.entry() && function.region_of(block) == Some(function.body()) => {
                let index = function.params(block).iter().position(|&param| param == pointer)?;
                let predecessors = self.get_analysis::<PredecessorAnalysis>(());
                let edges = Some(predecessors.of(block)).filter(|edges| !edges.is_empty())?;
                Some(edges.iter().map(|edge| function.argument(edge.terminator, edge.index as usize, index)).collect())
            }
            Def::Result(op) if function.opcode(op) == plan_ops().phi => {
                Some([function.operand(op, 0), self.get_backedge_value(pointer)?].into())
            }
            Def::Result(op) if function.opcode(op) == ops().if_else => {
                let index = function.results(op).position(|result| result == pointer)?;
                let blocks = function.regions(op).flat_map(|region| function.blocks(region));
                blocks.map(|block| Some(function.operand(function.terminator(block)?, index))).collect()
            }
            Def::Result(op) if self.is_pointer_offset(op) => Some([function.operand(op, 0)].into()),
            _ => Some(
                self.match_scalar_op(pointer).filter(|matched| matched.kind == ElementwiseOp::Select)?.operands[1..]
                    .into(),
            ),
        }
    }

    fn classify_object(&self, object: Value) -> ObjectKind {
        if let Some(global) = self.get_global(object) {
            return ObjectKind::Global { is_constant: global.is_constant };
        }
        let call = self.function.defining_op(object).and_then(|op| self.get_call_site(op));
        if self.get_defining_op_of_type(object, ops().alloca).is_some()
            || self.get_param_attribute(object, "noalias").is_some()
            || call.is_some_and(|call| call.attributes.contains("noalias"))
        {
            ObjectKind::FunctionLocal
        } else if self.function.def(object) == Def::Param(self.function.entry()) {
            ObjectKind::Parameter
        } else if self.get_defining_op_of_type(object, ops().load).is_some() || call.is_some() {
            ObjectKind::EscapeSource
        } else {
            ObjectKind::Unknown
        }
    }

    /// Whether no pointer into `object` is ever stored or passed to a call.
    fn is_non_escaping(&self, object: Value) -> bool {
        let function = self.function;
        let (mut visited, mut worklist, mut use_count) = (HashSet::<Value>::from([object]), vec![object], 0);
        while let Some(pointer) = worklist.pop() {
            for user in function.users(pointer) {
                use_count += 1;
                let Some(derived) = self.get_derived_values(pointer, user) else { return false };
                let is_pointer = |&value: &Value| function.ty(value).element().is(TypeClasses::PTR);
                worklist.extend(derived.into_iter().filter(is_pointer).filter(|&value| visited.insert(value)));
                if use_count > MAX_POINTER_USES || visited.len() > MAX_VISITED_VALUES {
                    return false;
                }
            }
        }
        true
    }

    /// The values that `user` derives from `pointer`; `None` if it captures the pointer.
    fn get_derived_values(&self, pointer: Value, user: Op) -> Option<Values> {
        let (function, opcode, plan) = (self.function, self.function.opcode(user), plan_ops());
        let kind =
            function.results(user).next().and_then(|result| self.match_scalar_op(result)).map(|matched| matched.kind);
        let is_non_capturing_call = || {
            self.get_call_site(user)
                .is_some_and(|call| call.callee.starts_with("llvm.lifetime.") || call.callee.starts_with("llvm.mem"))
        };
        if self.get_access(user).is_some_and(|access| access.data != pointer)
            || kind == Some(ElementwiseOp::Icmp)
            || is_non_capturing_call()
        {
            Some(Values::new())
        } else if opcode == ops().region_end {
            Some(function.parent(user).into_iter().flat_map(|parent| function.results(parent)).collect())
        } else if opcode == plan.set_backedge_value {
            Some([function.operand(user, 0)].into())
        } else if [plan.plan_loop, plan.phi].contains(&opcode)
            || self.is_pointer_offset(user)
            || kind == Some(ElementwiseOp::Select)
        {
            Some(function.results(user).collect())
        } else if function.successors(user).len() > 0 && function.operands(user).all(|operand| operand != pointer) {
            let edges = function.successors(user).enumerate();
            let bindings = edges.flat_map(|(index, block)| function.arguments(user, index).zip(function.params(block)));
            Some(bindings.filter(|&(argument, _)| argument == pointer).map(|(_, &param)| param).collect())
        } else {
            None
        }
    }
}
