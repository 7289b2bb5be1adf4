//! The semantics of the built-in ops, with poison, undefined behaviour and byte-addressed memory.
//!
//! Where the LangRef is ambiguous, an op gets the more defined reading, so that a rule proved to refine it is correct
//! under both.

mod float;
mod integer;
mod memory;
mod vector;

use std::sync::LazyLock;

use lanefold_ir::semantics::{Choice, ChoiceKind, ExecutionState, OpInvocation, ScalarValue, ScalarValues, Term};
use lanefold_ir::{Flags, OpDescriptor, Opcode, Type, TypeClasses};
use smallvec::SmallVec;

use crate::{ElementwiseOp, registry};

type Evaluated<T = ScalarValues> = Result<T, String>;

/// How an op uses its elementwise op.
#[derive(Clone, Copy)]
enum Usage {
    Elementwise,
    Predicated,
    Reduction,
    Histogram,
}

#[inline]
fn classify_opcode(opcode: Opcode) -> Option<(Usage, ElementwiseOp)> {
    static TABLE: LazyLock<Vec<Option<(Usage, ElementwiseOp)>>> = LazyLock::new(|| {
        let mut table = vec![None; registry().ops().iter().map(|op| op.index() + 1).max().unwrap_or(0)];
        for op in registry().ops().iter().filter(|op| op.name() != "vp.select") {
            let (prefix, suffix) = op.name().rsplit_once('.').unwrap_or_default();
            let usage = match prefix {
                "scalar" | "vector" => Usage::Elementwise,
                "vp" => Usage::Predicated,
                "masked.histogram" => Usage::Histogram,
                _ => Usage::Reduction,
            };
            table[op.index()] = suffix.parse().ok().map(|lane| (usage, lane));
        }
        table
    });
    TABLE.get(opcode.index()).copied().flatten()
}

/// Returns the elementwise op that a `scalar` or `vector` opcode applies.
#[inline]
pub fn get_elementwise_op(opcode: Opcode) -> Option<ElementwiseOp> {
    if let (Usage::Elementwise, lane) = classify_opcode(opcode)? { Some(lane) } else { None }
}

/// Evaluates any built-in op other than control flow.
pub fn evaluate(state: &mut ExecutionState, op: OpInvocation) -> Evaluated {
    match classify_opcode(op.descriptor.opcode) {
        Some((Usage::Elementwise, lane)) => evaluate_elementwise(state, op, lane, None),
        Some((Usage::Predicated, lane)) => {
            let enabled = compute_enabled_lanes(state, op);
            let operands = &op.operands[..op.operands.len() - 2];
            evaluate_elementwise(state, OpInvocation { operands, ..op }, lane, Some(enabled))
        }
        Some((Usage::Reduction, lane)) => evaluate_reduction(state, op, lane),
        Some((Usage::Histogram, lane)) => memory::evaluate_histogram(state, op, lane),
        None if op.descriptor.opcode.def().attr_index("align").is_some() => memory::evaluate_access(state, op),
        None => vector::evaluate_vector_op(state, op),
    }
}

/// Returns the operand of `op` named `name`.
fn get_operand<'a>(op: OpInvocation<'a>, name: &str) -> Option<&'a [ScalarValue]> {
    op.descriptor
        .opcode
        .def()
        .signature
        .operands
        .iter()
        .position(|operand| operand.name == name)
        .map(|index| op.operands[index])
}

/// Returns the EVL in `scalar_value`, and records undefined behaviour if it exceeds `lanes`.
fn check_evl(state: &mut ExecutionState, scalar_value: &ScalarValue, lanes: usize) -> Term {
    let evl = state.require_non_poison(scalar_value, "the evl");
    state.record_ub_if(&evl.constant_like(lanes).less(&evl, false), || {
        format!("the evl is above the {lanes} lanes of the vector")
    });
    evl
}

/// Returns whether each lane is enabled by the op's mask and EVL. Mask lanes at or above the EVL are ignored, even if
/// poison.
fn compute_enabled_lanes(state: &mut ExecutionState, op: OpInvocation) -> ScalarValues {
    let mask = get_operand(op, "mask").unwrap_or_default();
    let Some(evl) = get_operand(op, "evl") else { return mask.to_vec() };
    let evl = if op.descriptor.opcode.name() == "vp.merge" {
        state.require_non_poison(&evl[0], "the evl")
    } else {
        check_evl(state, &evl[0], mask.len())
    };
    mask.iter()
        .enumerate()
        .map(|(lane, is_enabled)| {
            ScalarValue::select(&evl.constant_like(lane).less(&evl, false), is_enabled, &Term::bool(false).into())
        })
        .collect()
}

/// One application of an elementwise op.
#[derive(Clone, Copy)]
struct ElementwiseInvocation {
    lane: ElementwiseOp,
    descriptor: OpDescriptor,
    /// The type of the first operand, and of the result.
    from: Type,
    to: Type,
}

impl ElementwiseInvocation {
    fn has_flag(self, flag: Flags) -> Term {
        Term::bool(self.descriptor.flags.contains(flag))
    }

    fn apply(self, state: &mut ExecutionState, operands: &[&ScalarValue]) -> Evaluated<ScalarValue> {
        let result = match self.lane {
            ElementwiseOp::Freeze => {
                return Ok(ScalarValue {
                    provenance: operands[0].provenance.clone(),
                    ..state.freeze(operands[0]).into()
                });
            }
            ElementwiseOp::Select => {
                let selected = ScalarValue::select(&operands[0].bits, operands[1], operands[2]);
                let bits = float::choose_zero_sign(state, self.descriptor.flags, self.to, selected.bits);
                ScalarValue { bits, ..selected }.poison_if(&operands[0].poison)
            }
            _ if self.from.is(TypeClasses::FLOAT) || self.to.is(TypeClasses::FLOAT) => {
                float::apply(state, self, operands)?
            }
            ElementwiseOp::Addrspacecast => {
                ScalarValue { provenance: operands[0].provenance.clone(), ..integer::apply(state, self, operands)? }
            }
            _ => integer::apply(state, self, operands)?,
        };
        Ok(self.propagate_poison(operands, result))
    }

    fn propagate_poison(self, operands: &[&ScalarValue], result: ScalarValue) -> ScalarValue {
        // A select propagates poison and flag violations only from the selected operand.
        let inputs = if self.lane == ElementwiseOp::Select { &[] } else { operands };
        let flag_violations = inputs.iter().map(|scalar_value| {
            &scalar_value.poison | float::violates_fast_math_flags(self.descriptor.flags, self.from, &scalar_value.bits)
        });
        let poison =
            Term::any(flag_violations) | float::violates_fast_math_flags(self.descriptor.flags, self.to, &result.bits);
        result.poison_if(&poison)
    }
}

fn evaluate_elementwise(
    state: &mut ExecutionState,
    op: OpInvocation,
    lane: ElementwiseOp,
    enabled: Option<ScalarValues>,
) -> Evaluated {
    let scalars = state.scalars(op.results[0])?;
    let apply = |(index, to): (usize, Type)| {
        let operands: SmallVec<&ScalarValue, 3> =
            op.operands.iter().map(|scalar_values| &scalar_values[index.min(scalar_values.len() - 1)]).collect();
        let invocation = ElementwiseInvocation { lane, descriptor: op.descriptor, from: op.types[0].element(), to };
        let Some(is_enabled) = enabled.as_ref().map(|enabled| &enabled[index]) else {
            return invocation.apply(state, &operands);
        };
        let may_trap = op.descriptor.opcode.def().effect > lanefold_ir::Effect::Pure;
        let is_enabled = if may_trap { state.freeze(is_enabled) } else { &is_enabled.bits & !&is_enabled.poison };
        Ok(state.with_guard(&is_enabled, |state| invocation.apply(state, &operands))?.poison_if(&!&is_enabled))
    };
    scalars.into_iter().enumerate().map(apply).collect()
}

fn evaluate_reduction(state: &mut ExecutionState, op: OpInvocation, lane: ElementwiseOp) -> Evaluated {
    let invocation = ElementwiseInvocation { lane, descriptor: op.descriptor, from: op.results[0], to: op.results[0] };
    let (enabled, lanes) = (compute_enabled_lanes(state, op), get_operand(op, "a").unwrap_or_default());
    let mut scalar_values = get_operand(op, "start")
        .unwrap_or_default()
        .iter()
        .map(|start| (start, None))
        .chain(lanes.iter().enumerate().map(|(index, scalar_value)| (scalar_value, enabled.get(index))));
    let first = scalar_values.next().ok_or("a reduction needs a lane")?.0;
    let mut accumulator =
        first.clone().poison_if(&float::violates_fast_math_flags(op.descriptor.flags, op.results[0], &first.bits));
    let mut may_signal = float::is_signaling_nan(invocation.to, &first.bits);
    for (scalar_value, is_enabled) in scalar_values {
        let operands = [&accumulator, scalar_value];
        let next = if invocation.to.is(TypeClasses::FLOAT) {
            let result = float::compute_result(state, invocation, &operands.map(|operand| &operand.bits))?;
            let is_signaling = float::is_signaling_nan(invocation.to, &scalar_value.bits);
            may_signal = may_signal | is_enabled.map_or(is_signaling.clone(), |lane| &lane.bits & is_signaling);
            invocation.propagate_poison(&operands, result)
        } else {
            invocation.apply(state, &operands)?
        };
        accumulator = is_enabled.map_or(next.clone(), |is_enabled| {
            ScalarValue::select(&is_enabled.bits, &next, &accumulator).poison_if(&is_enabled.poison)
        });
    }
    let mut bits = float::choose_result(state, invocation, accumulator.bits, || may_signal.clone());
    if matches!(lane, ElementwiseOp::Minnum | ElementwiseOp::Maxnum) {
        // After a signaling NaN the result depends on the order of the lanes, which is unspecified.
        let difference = state.choose_bits(Choice::replacing(&bits, ChoiceKind::Float, may_signal.clone()));
        bits = may_signal.select(&(&bits ^ difference), &bits);
    }
    Ok(vec![ScalarValue::new(bits, accumulator.poison)])
}
