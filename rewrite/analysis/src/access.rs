//! The scalar loads and stores of a plan.

use std::sync::Arc;

use lanefold_builtin::ops;
use lanefold_ir::{Const, Op, Value};
use lanefold_plan::plan_ops;

use crate::{Analysis, AnalysisContext};

/// The maximum number of offsets that are stripped from an address.
const MAX_OFFSET_DEPTH: usize = 64;

/// A scalar load or store.
#[derive(Clone, Copy)]
pub struct Access {
    /// The op.
    pub op: Op,
    /// Its pointer operand.
    pub address: Value,
    /// The loaded or stored value.
    pub data: Value,
    /// Its size in bytes.
    pub size: u64,
    /// Whether it is a store.
    pub is_write: bool,
}

struct AccessAnalysis;

impl Analysis for AccessAnalysis {
    type Key = Op;
    type Output = Vec<Access>;

    fn compute(context: &AnalysisContext, parent: Op) -> Vec<Access> {
        let mut accesses = Vec::with_capacity(8);
        context.function.visit_nested(parent, &mut |op| {
            if let Some(access) = context.get_access(op) {
                accesses.push(access);
            }
        });
        accesses
    }
}

impl AnalysisContext<'_> {
    /// The access that `op` is, if it is one.
    #[inline(always)]
    pub fn get_access(&self, op: Op) -> Option<Access> {
        let (opcode, ops) = (self.function.opcode(op), ops());
        if opcode == ops.store || opcode == ops.load { self.describe_access(op, opcode == ops.store) } else { None }
    }

    fn describe_access(&self, op: Op, is_write: bool) -> Option<Access> {
        let function = self.function;
        let data = if is_write { function.operand(op, 0) } else { function.result(op) };
        let size = self.layout.bits(function.ty(data))?.div_ceil(8);
        Some(Access { op, address: function.operand(op, is_write.into()), data, size, is_write })
    }

    /// The accesses in the regions of `parent`, in program order.
    pub fn get_accesses(&self, parent: Op) -> Arc<Vec<Access>> {
        self.get_analysis::<AccessAnalysis>(parent)
    }

    /// The accesses among `ops` and in their regions.
    pub(crate) fn collect_accesses(&self, ops: impl IntoIterator<Item = Op>) -> Vec<Access> {
        let mut accesses = Vec::new();
        let mut add_access = |op| {
            if let Some(access) = self.get_access(op) {
                accesses.push(access);
            }
        };
        for op in ops {
            add_access(op);
            if self.function.regions(op).len() > 0 {
                self.function.visit_nested(op, &mut add_access);
            }
        }
        accesses
    }

    /// The `align` attribute of `access`.
    pub fn get_alignment(&self, access: &Access) -> u64 {
        self.function.descriptor(access.op).attrs.values()[0].int().unwrap_or(1) as u64
    }

    /// The pointer from which `address` is derived by offsets alone.
    pub(crate) fn strip_offsets(&self, address: Value) -> Value {
        let get_base = |&pointer: &Value| {
            let op = self.function.defining_op(pointer)?;
            [ops().gep, plan_ops().induction].contains(&self.function.opcode(op)).then(|| self.function.operand(op, 0))
        };
        std::iter::successors(Some(address), get_base).take(MAX_OFFSET_DEPTH).last().unwrap_or(address)
    }

    /// The `plan.loop` that runs `op` at most once per iteration, and the condition under which it does.
    pub(crate) fn get_plan_and_condition(&self, op: Op) -> Option<(Op, Value)> {
        let (function, parent) = (self.function, self.function.parent(op)?);
        let is_conditional = function.opcode(parent) == plan_ops().if_then;
        let plan = if is_conditional { function.parent(parent)? } else { parent };
        (function.opcode(plan) == plan_ops().plan_loop).then_some(())?;
        Some((plan, if is_conditional { function.operand(parent, 0) } else { Const::bool(true).into() }))
    }
}
