//! Scalar evolution: integers and pointers as add recurrences of a loop.
//!
//! A value may also be poison where it differs from its recurrence. So `nsw` on an addition is enough to distribute an
//! extension over it, whether or not the poison is ever used.

use std::mem::take;
use std::sync::{Arc, Mutex, PoisonError};

use hashbrown::HashMap;
use lanefold_builtin::{ElementwiseOp, ops};
use lanefold_ir::{Flags, Op, TypeClasses, TypeKind, Value};
use lanefold_plan::plan_ops;

use crate::add_rec::NoWrapPredicate;
use crate::context::{ScalarOpMatch, get_constant_int};
use crate::linear_expr::Atom;
use crate::{AddRec, Analysis, AnalysisContext, LinearExpr};

/// The maximum recursion depth of one query.
const MAX_DEPTH: u32 = 48;
/// The maximum number of nodes in the start and step of a recurrence.
const MAX_NODE_COUNT: usize = 64;
/// The maximum number of phis that are being resolved at once.
const MAX_PENDING_PHIS: usize = 3;
/// Enough memo entries for a typical loop.
const INITIAL_MEMO_CAPACITY: usize = 28;

/// The bit width to which a value is truncated or extended, and the kind of extension.
#[derive(Clone, Copy, PartialEq, Eq)]
struct ExtensionKind {
    bit_width: u32,
    is_signed: bool,
}

/// A phi that is treated as opaque while its step is computed.
struct PendingPhi {
    phi: Value,
    extension: ExtensionKind,
    /// The narrower type through which the phi's cycle passes, if any.
    narrow_type: Option<ExtensionKind>,
}

/// The recurrences that have been computed in one loop.
#[derive(Default)]
struct Memo {
    /// An index into `add_recs`, by value and extension.
    indices: HashMap<u64, Option<u32>>,
    add_recs: Vec<AddRec>,
}

/// Caches the memo of a loop, which queries fill on demand.
struct MemoAnalysis;

impl Analysis for MemoAnalysis {
    type Key = Op;
    type Output = Mutex<Memo>;

    fn compute(_: &AnalysisContext, _: Op) -> Mutex<Memo> {
        Mutex::default()
    }
}

/// Computes the recurrences of one `plan.loop`, `plan.lanes` or `plan.repeat`. In any other op every value is invariant.
pub(crate) struct ScalarEvolution<'a> {
    pub context: AnalysisContext<'a>,
    scope: Op,
    /// Each value that is assumed to equal another.
    substitutions: Vec<(Value, Value)>,
    memo: Memo,
    /// Where `memo` returns to on drop. `None` with substitutions, whose results hold for no other query.
    cache_slot: Option<Arc<Mutex<Memo>>>,
    pending_phis: Vec<PendingPhi>,
    depth: u32,
}

impl Drop for ScalarEvolution<'_> {
    fn drop(&mut self) {
        // After a panic the memo may hold results that assume a pending phi.
        if let Some(slot) = self.cache_slot.as_ref().filter(|_| self.pending_phis.is_empty()) {
            std::mem::swap(&mut *slot.lock().unwrap_or_else(PoisonError::into_inner), &mut self.memo);
        }
    }
}

impl AnalysisContext<'_> {
    /// The recurrence of an integer or pointer in the loop `scope`, if it needs no run-time check.
    pub fn get_add_rec(&self, value: Value, scope: Op) -> Option<AddRec> {
        ScalarEvolution::new(*self, scope).get_unconditional(value)
    }

    /// Matches a truncation followed by an extension, spelled as a mask or as two shifts. Returns the source and the
    /// narrow type.
    fn match_in_register_extension(&self, matched: ScalarOpMatch) -> Option<(Value, ExtensionKind)> {
        let [lhs, rhs, _] = matched.operands;
        let (source, bit_width, is_signed) = match matched.kind {
            ElementwiseOp::And => {
                let mask =
                    get_constant_int(rhs).filter(|&mask| mask >= 0xff && mask.wrapping_add(1).is_power_of_two())?;
                (lhs, mask.count_ones(), false)
            }
            ElementwiseOp::Ashr => {
                let shift = self
                    .match_scalar_op(lhs)
                    .filter(|shift| shift.kind == ElementwiseOp::Shl && shift.operands[1] == rhs)?;
                (
                    shift.operands[0],
                    self.get_bit_width(lhs)?.checked_sub(get_constant_int(rhs)?.try_into().ok()?)?,
                    true,
                )
            }
            _ => return None,
        };
        (1..self.get_bit_width(lhs)?).contains(&bit_width).then_some((source, ExtensionKind { bit_width, is_signed }))
    }
}

impl<'a> ScalarEvolution<'a> {
    pub fn new(context: AnalysisContext<'a>, scope: Op) -> Self {
        let (mut evolution, slot) = (
            ScalarEvolution::with_substitutions(context, scope, Vec::new()),
            context.get_analysis::<MemoAnalysis>(scope),
        );
        evolution.memo = take(&mut *slot.lock().unwrap_or_else(PoisonError::into_inner));
        evolution.cache_slot = Some(slot);
        evolution
    }

    /// An uncached instance that replaces the first value of each pair by the second.
    pub fn with_substitutions(context: AnalysisContext<'a>, scope: Op, substitutions: Vec<(Value, Value)>) -> Self {
        ScalarEvolution {
            context,
            scope,
            substitutions,
            memo: Memo::default(),
            cache_slot: None,
            pending_phis: Vec::new(),
            depth: 0,
        }
    }

    /// The recurrence of an integer or pointer, which may depend on no-wrap predicates.
    #[inline]
    pub fn get_predicated(&mut self, value: Value) -> Option<AddRec> {
        let bit_width = self.context.get_bit_width(value)?;
        self.get_with_width(value, bit_width, ExtensionKind { bit_width, is_signed: false })
    }

    /// The recurrence of `value`, if it needs no predicate.
    pub fn get_unconditional(&mut self, value: Value) -> Option<AddRec> {
        self.get_predicated(value).filter(|add_rec| add_rec.predicates.is_empty())
    }

    /// The recurrence of `expr`, whose atoms may vary in this loop.
    pub fn evaluate_expr(&mut self, expr: &LinearExpr) -> Option<AddRec> {
        let mut sum = AddRec::from(expr.create_constant(expr.constant));
        for (atom, coefficient) in expr.terms() {
            let term = if let Atom::Value(value) = *atom {
                self.get_unconditional(value)?.into_integer()
            } else {
                let opaque = LinearExpr::from_atom(expr.bit_width, atom.clone());
                (!opaque.uses_any_value(&|value| self.is_variant(value))).then(|| opaque.into())?
            };
            sum = sum.add_recurrence(term.map(|part| part * *coefficient));
        }
        Some(sum)
    }

    /// Whether `value` is an induction whose increment has flags that exclude wrapping.
    pub fn has_no_wrap_flags(&self, value: Value, is_signed: bool) -> bool {
        let (context, function) = (self.context, self.context.function);
        let is_no_wrap_increment = |increment: Value, phi: Value| {
            let Some(op) = function.defining_op(increment) else { return false };
            let (flags, operands) = (function.descriptor(op).flags, function.operands(op));
            let is_add = context.match_scalar_op(increment).is_some_and(|matched| matched.kind == ElementwiseOp::Add);
            operands.clone().all(|operand| operand == phi || !self.is_variant(operand))
                && match is_signed {
                    true => is_add && flags.contains(Flags::NSW),
                    false if is_add => {
                        flags.contains(Flags::NUW) && operands.filter_map(get_constant_int).any(|step| step < 1 << 7)
                    }
                    false => function.opcode(op) == ops().gep && flags.intersects(Flags::INBOUNDS | Flags::NUSW),
                }
        };
        context
            .get_children(self.scope, plan_ops().set_backedge_value)
            .map(|setter| (function.operand(setter, 0), function.operand(setter, 1)))
            .any(|(phi, increment)| [phi, increment].contains(&value) && is_no_wrap_increment(increment, phi))
    }

    /// If `value` extends low bits that are affine but may wrap: their recurrence, and whether the extension is signed.
    pub fn get_wrapping(&mut self, value: Value) -> Option<(AddRec, bool)> {
        let (source, narrow_type) = self.context.match_in_register_extension(self.context.match_scalar_op(value)?)?;
        let narrow = self.get_resized(source, narrow_type.bit_width, false)?;
        (narrow.predicates.is_empty() && !narrow.is_invariant() && narrow_type.bit_width >= 8)
            .then_some((narrow, narrow_type.is_signed))
    }

    fn is_variant(&self, value: Value) -> bool {
        self.context.function.is_defined_inside(self.scope, value)
    }

    /// The recurrence of `value` truncated or extended to `bit_width` bits.
    #[inline]
    fn get_resized(&mut self, value: Value, bit_width: u32, is_signed: bool) -> Option<AddRec> {
        let value_width = self.context.get_bit_width(value)?;
        self.get_with_width(value, value_width, ExtensionKind { bit_width, is_signed })
    }

    fn get_with_width(&mut self, value: Value, value_width: u32, extension: ExtensionKind) -> Option<AddRec> {
        let ExtensionKind { bit_width, is_signed } = extension;
        if let Some(&(_, substitute)) = self.substitutions.iter().find(|pair| pair.0 == value) {
            return self.get_resized(substitute, bit_width, is_signed);
        }
        if let Some(constant) = get_constant_int(value) {
            return Some(LinearExpr::from_constant(value_width, constant as i64).resize(bit_width, is_signed).into());
        }
        let extension = ExtensionKind { bit_width, is_signed: is_signed && bit_width > value_width };
        if let Some(pending) =
            self.pending_phis.iter().find(|pending| pending.phi == value).map(|pending| pending.extension)
        {
            return match pending == extension || bit_width < pending.bit_width && pending.bit_width <= value_width {
                true => Some(self.create_opaque(value, pending.bit_width).map(|expr| expr.resize(bit_width, false))),
                false => (pending.bit_width == value_width).then(|| self.extend_value(value, extension)).flatten(),
            };
        }
        let key = u64::from(value.as_u32()) << 32 | u64::from(bit_width) << 1 | u64::from(extension.is_signed);
        if let Some(index) = self.memo.indices.get(&key) {
            return index.map(|index| self.memo.add_recs[index as usize].clone());
        }
        let add_rec = self.compute(value, value_width, extension);
        if self.memo.indices.is_empty() {
            self.memo.indices.reserve(INITIAL_MEMO_CAPACITY);
            self.memo.add_recs.reserve(INITIAL_MEMO_CAPACITY);
        }
        self.memo.indices.insert(key, add_rec.as_ref().map(|_| self.memo.add_recs.len() as u32));
        if let Some(add_rec) = &add_rec {
            self.memo.add_recs.push(add_rec.clone());
        }
        add_rec
    }

    fn compute(&mut self, value: Value, value_width: u32, extension: ExtensionKind) -> Option<AddRec> {
        let bit_width = extension.bit_width;
        self.depth += 1;
        let mut add_rec = None;
        if bit_width < value_width {
            add_rec = self.get_predicated(value).map(|wide| wide.map(|expr| expr.resize(bit_width, false)));
        }
        if add_rec.as_ref().is_none_or(|truncated| !truncated.predicates.is_empty())
            && self.depth < MAX_DEPTH
            && let Some(computed) = self.compute_from_definition(value, value_width, extension)
        {
            add_rec = Some(computed);
        }
        self.depth -= 1;
        match add_rec {
            Some(add_rec) if add_rec.start.count_nodes() + add_rec.step.count_nodes() <= MAX_NODE_COUNT => {
                Some(add_rec)
            }
            _ if bit_width > value_width => self.extend_value(value, extension),
            _ if self.is_variant(value) => None,
            _ if bit_width == value_width => Some(self.create_opaque(value, value_width)),
            _ => Some(self.create_opaque(value, value_width).map(|expr| expr.resize(bit_width, false))),
        }
    }

    fn create_opaque(&self, value: Value, bit_width: u32) -> AddRec {
        match self.context.function.ty(value).is(TypeClasses::PTR) {
            true => AddRec { base: Some(value), ..LinearExpr::from_constant(bit_width, 0).into() },
            false => LinearExpr::from_atom(bit_width, Atom::Value(value)).into(),
        }
    }

    fn extend_value(&mut self, value: Value, extension: ExtensionKind) -> Option<AddRec> {
        let narrow = self.get_predicated(value)?;
        self.extend_add_rec(narrow, extension)
    }

    /// Extends `narrow` under the predicate that it does not wrap.
    fn extend_add_rec(
        &mut self,
        narrow: AddRec,
        ExtensionKind { bit_width, is_signed }: ExtensionKind,
    ) -> Option<AddRec> {
        let narrow_width = narrow.start.bit_width;
        if let Some(pending) = self.pending_phis.last_mut()
            && pending.extension.bit_width == bit_width
            && pending.narrow_type.is_none()
        {
            let phi = LinearExpr::from_atom(bit_width, Atom::Value(pending.phi));
            if narrow.is_invariant() && narrow.start == phi.resize(narrow_width, false) {
                pending.narrow_type = Some(ExtensionKind { bit_width: narrow_width, is_signed });
                return Some(phi.into());
            }
        }
        let (start, step) = (narrow.start.resize(bit_width, is_signed), narrow.step.as_constant()?);
        let predicate =
            (step != 0).then(|| NoWrapPredicate { start: start.clone(), step, bit_width: narrow_width, is_signed });
        Some(AddRec { step: start.create_constant(step), start, ..narrow }.with_predicates(predicate.as_slice()))
    }

    fn compute_from_definition(&mut self, value: Value, value_width: u32, extension: ExtensionKind) -> Option<AddRec> {
        let (function, op) = (self.context.function, self.context.function.defining_op(value)?);
        let (opcode, plan) = (function.opcode(op), plan_ops());
        if opcode == plan.phi {
            self.compute_phi(op, extension)
        } else if opcode == ops().gep {
            self.compute_gep(op, value_width)
        } else if opcode == plan.induction
            && extension.bit_width == value_width
            && function.is_proper_ancestor(self.scope, op)
        {
            let step = self.get_resized(function.operand(op, 1), value_width, true)?.start;
            Some(AddRec { step, ..self.get_predicated(function.operand(op, 0))? })
        } else {
            self.compute_arithmetic(self.context.match_scalar_op(value)?, value_width, extension)
        }
    }

    fn compute_arithmetic(
        &mut self,
        matched: ScalarOpMatch,
        value_width: u32,
        extension: ExtensionKind,
    ) -> Option<AddRec> {
        let (ScalarOpMatch { kind, flags, operands: [lhs, rhs, _], .. }, context) = (matched, self.context);
        let ExtensionKind { bit_width, is_signed } = extension;
        let is_distributive =
            bit_width <= value_width || flags.contains(if is_signed { Flags::NSW } else { Flags::NUW });
        let preserves_sign = bit_width <= value_width || is_signed;
        let are_disjoint = || {
            let known = || context.compute_bit_info(lhs).zip(context.compute_bit_info(rhs));
            flags.contains(Flags::DISJOINT)
                || known().is_some_and(|(lhs, rhs)| lhs.possible_ones & rhs.possible_ones == 0)
        };
        let mut get_operand = |value| self.get_resized(value, bit_width, is_signed);
        match kind {
            ElementwiseOp::Add if is_distributive => Some(get_operand(lhs)?.add_recurrence(get_operand(rhs)?)),
            ElementwiseOp::Sub if is_distributive => {
                Some(get_operand(lhs)?.add_recurrence(get_operand(rhs)?.map(|expr| -expr)))
            }
            ElementwiseOp::Mul if is_distributive => get_operand(lhs)?.multiply_recurrence(get_operand(rhs)?),
            ElementwiseOp::Shl if is_distributive => {
                let amount = get_constant_int(rhs).filter(|&amount| amount < value_width.into())?;
                Some(get_operand(lhs)?.map(|expr| expr * (1 << amount)))
            }
            ElementwiseOp::Trunc if is_distributive => get_operand(lhs),
            ElementwiseOp::Xor if preserves_sign && rhs.as_const().is_some_and(|constant| constant.is_ones()) => Some(
                get_operand(lhs)?.map(|expr| -expr).add_recurrence(LinearExpr::from_constant(bit_width, -1).into()),
            ),
            ElementwiseOp::Or if are_disjoint() => Some(get_operand(lhs)?.add_recurrence(get_operand(rhs)?)),
            ElementwiseOp::Sext if preserves_sign => self.get_resized(lhs, bit_width, true),
            ElementwiseOp::Zext => {
                let unsigned = self.get_resized(lhs, bit_width, false);
                let prefers_signed = flags.contains(Flags::NNEG)
                    && unsigned.as_ref().is_none_or(|add_rec| !add_rec.predicates.is_empty());
                prefers_signed.then(|| self.get_resized(lhs, bit_width, true)).flatten().or(unsigned)
            }
            ElementwiseOp::Ptrtoint | ElementwiseOp::Ptrtoaddr => {
                let is_lossless = bit_width == value_width && context.get_bit_width(lhs) == Some(value_width);
                (is_lossless && !context.layout.is_non_integral(context.function.ty(lhs))).then_some(())?;
                self.get_predicated(lhs).map(AddRec::into_integer)
            }
            ElementwiseOp::Select if self.is_variant(context.function.result(matched.op)) => {
                let [first, second] =
                    [1, 2].map(|index| self.get_resized(matched.operands[index], bit_width, is_signed));
                let (first, second) = first.zip(second).filter(|(first, second)| first.is_equivalent(second))?;
                Some(first.with_predicates(&second.predicates))
            }
            _ => {
                let (source, narrow_type) = context.match_in_register_extension(matched)?;
                (self.is_variant(source) && (!narrow_type.is_signed || preserves_sign)).then_some(())?;
                let narrow = self.get_resized(source, narrow_type.bit_width.min(bit_width), false)?;
                match bit_width <= narrow_type.bit_width {
                    true => Some(narrow),
                    false => self.extend_add_rec(narrow, ExtensionKind { bit_width, ..narrow_type }),
                }
            }
        }
    }

    fn compute_gep(&mut self, gep: Op, bit_width: u32) -> Option<AddRec> {
        let (function, layout) = (self.context.function, self.context.layout);
        let mut address = self.get_predicated(function.operand(gep, 0))?;
        let mut ty = function.descriptor(gep).attrs.values()[0].ty()?;
        for (level, index) in function.operands(gep).skip(1).enumerate() {
            match layout.body(ty).kind() {
                _ if layout.body(ty).is_scalable() || !layout.has_known_size(ty) => return None,
                _ if level == 0 => {}
                TypeKind::Array(_, element) => ty = *element,
                TypeKind::Struct { fields, .. } => {
                    let field_index = get_constant_int(index)? as usize;
                    address.start = &address.start + *layout.offsets(ty, 1)?.get(field_index)? as i64;
                    ty = fields[field_index];
                    continue;
                }
                _ => return None,
            }
            let element_size = layout.size(ty, 1).filter(|_| layout.has_known_size(ty))? as i64;
            address = address.add_recurrence(self.get_resized(index, bit_width, true)?.map(|expr| expr * element_size));
        }
        Some(address)
    }

    /// A phi is an induction if its back-edge value is the phi plus an invariant.
    fn compute_phi(&mut self, op: Op, extension: ExtensionKind) -> Option<AddRec> {
        let (function, phi) = (self.context.function, self.context.function.result(op));
        let is_header_phi =
            function.parent(op) == Some(self.scope) && function.opcode(self.scope) != plan_ops().replicate;
        (is_header_phi && self.pending_phis.len() < MAX_PENDING_PHIS).then_some(())?;
        let backedge_value = self.context.get_backedge_value(phi)?;
        let start = self.get_resized(function.operand(op, 0), extension.bit_width, extension.is_signed)?;
        // Results that treat the phi as opaque must not stay in the memo.
        let (outer_indices, outer_count) = (take(&mut self.memo.indices), self.memo.add_recs.len());
        self.pending_phis.push(PendingPhi { phi, extension, narrow_type: None });
        let next = self.get_resized(backedge_value, extension.bit_width, extension.is_signed);
        self.memo.indices = outer_indices;
        self.memo.add_recs.truncate(outer_count);
        let (pending, mut next) = (self.pending_phis.pop()?, next?);
        if next.base != Some(phi) && !next.start.uses_value(phi) && !next.step.uses_value(phi) {
            // The phi is another induction delayed by one iteration, which is affine if it starts one step earlier.
            let is_affine = next.base == start.base && &start.start + &next.step == next.start;
            return is_affine.then_some(AddRec { start: start.start, ..next });
        }
        let opaque_phi = self.create_opaque(phi, extension.bit_width);
        let step = &next.start - &opaque_phi.start;
        let is_step_variant = step.uses_value(phi) || self.pending_phis.iter().any(|outer| step.uses_value(outer.phi));
        (next.base == opaque_phi.base && next.is_invariant() && !is_step_variant).then_some(())?;
        if let Some(ExtensionKind { bit_width, is_signed }) = pending.narrow_type {
            let step = step.as_constant().filter(|&step| step != 0)?;
            next.predicates.push(NoWrapPredicate { start: start.start.clone(), step, bit_width, is_signed });
        }
        let are_predicates_invariant = next.predicates.iter().all(|predicate| !predicate.start.uses_value(phi));
        are_predicates_invariant.then(|| AddRec { step, ..start }.with_predicates(&next.predicates))
    }
}
