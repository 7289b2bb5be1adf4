//! Boolean values as truth tables, to prove that one condition implies another.

use lanefold_builtin::ElementwiseOp;
use lanefold_ir::Value;
use smallvec::SmallVec;

use crate::AnalysisContext;
use crate::context::get_constant_int;
use crate::predicate::get_inverse_predicate;

/// The table of each of six variables, over all 64 assignments.
const VARIABLE_TABLES: [u64; 6] = [
    0xaaaa_aaaa_aaaa_aaaa,
    0xcccc_cccc_cccc_cccc,
    0xf0f0_f0f0_f0f0_f0f0,
    0xff00_ff00_ff00_ff00,
    0xffff_0000_ffff_0000,
    0xffff_ffff_0000_0000,
];
/// The maximum number of values that one builder visits.
const MAX_STEPS: usize = 200;

pub(crate) const TAUTOLOGY: u64 = u64::MAX;

/// Builds truth tables over one set of variables.
pub(crate) struct TruthTableBuilder<'a> {
    context: AnalysisContext<'a>,
    variables: SmallVec<Value, 6>,
    step_count: usize,
}

impl AnalysisContext<'_> {
    /// Whether one of `conclusions` is known to be true whenever `premise` is.
    pub fn implies_any(&self, premise: Value, conclusions: &[Value]) -> bool {
        let mut builder = TruthTableBuilder::new(*self);
        let disjunction =
            conclusions.iter().try_fold(0, |table, &conclusion| Some(table | builder.build_table(conclusion)?));
        disjunction
            .is_some_and(|disjunction| builder.build_table(premise).is_some_and(|premise| premise & !disjunction == 0))
    }
}

impl<'a> TruthTableBuilder<'a> {
    pub fn new(context: AnalysisContext<'a>) -> Self {
        TruthTableBuilder { context, variables: SmallVec::new(), step_count: 0 }
    }

    /// The table of `condition`; `None` if it needs too many variables or steps.
    pub fn build_table(&mut self, condition: Value) -> Option<u64> {
        self.step_count += 1;
        (self.step_count <= MAX_STEPS).then_some(())?;
        if let Some(bit) = get_constant_int(condition) {
            return Some(0u64.wrapping_sub(bit));
        }
        Some(match self.context.match_scalar_op(condition).map(|matched| (matched.kind, matched.operands)) {
            Some((ElementwiseOp::And, [lhs, rhs, _])) => self.build_table(lhs)? & self.build_table(rhs)?,
            Some((ElementwiseOp::Or, [lhs, rhs, _])) => self.build_table(lhs)? | self.build_table(rhs)?,
            Some((ElementwiseOp::Xor, [lhs, rhs, _])) => self.build_table(lhs)? ^ self.build_table(rhs)?,
            Some((ElementwiseOp::Select, [selector, if_true, if_false])) => {
                let selector = self.build_table(selector)?;
                selector & self.build_table(if_true)? | !selector & self.build_table(if_false)?
            }
            _ => self.get_variable_table(condition)?,
        })
    }

    fn get_variable_table(&mut self, condition: Value) -> Option<u64> {
        let context = self.context;
        let match_compare =
            |value| context.match_scalar_op(value).filter(|matched| matched.kind == ElementwiseOp::Icmp);
        let is_inverse = |other: Value| {
            match_compare(condition).zip(match_compare(other)).is_some_and(|(first, second)| {
                first.operands == second.operands
                    && context.get_predicate(first.op)
                        == get_inverse_predicate(context.get_predicate(second.op), first.kind)
            })
        };
        if let Some(index) = self.variables.iter().position(|&variable| variable == condition || is_inverse(variable)) {
            return Some(if self.variables[index] == condition {
                VARIABLE_TABLES[index]
            } else {
                !VARIABLE_TABLES[index]
            });
        }
        let table = VARIABLE_TABLES.get(self.variables.len()).copied()?;
        self.variables.push(condition);
        Some(table)
    }
}
