//! Connects the interpreter to the semantics of the `plan` dialect.

use lanefold_ir::semantics::{ExecutionState, ScalarValue, ScalarValues};
use lanefold_ir::{Function, Op, Value};
use lanefold_plan::{PlanInterpreter, PlanState};

use crate::interpreter::{Frame, InterpError};

impl<'f> PlanInterpreter<'f> for Frame<'f, '_> {
    type Error = InterpError;

    fn function(&self) -> &'f Function {
        self.function
    }

    fn plan_state(&mut self) -> &mut PlanState {
        &mut self.progress
    }

    fn execute_region(&mut self, machine: &mut ExecutionState, op: Op) -> Result<Vec<ScalarValues>, InterpError> {
        self.run_region(machine, self.function.regions(op).next(), Vec::new())
    }

    fn evaluate_condition(
        &self,
        machine: &mut ExecutionState,
        op: Op,
        condition: &ScalarValue,
    ) -> Result<bool, InterpError> {
        self.evaluate_condition(machine, op, condition)
    }

    fn read_value(&self, machine: &mut ExecutionState, op: Op, value: Value) -> Result<ScalarValues, InterpError> {
        Ok(self.get_values(machine, op, std::iter::once(value))?.swap_remove(0))
    }

    fn write_value(&mut self, value: Value, contents: ScalarValues) {
        self.assign(std::iter::once(value), vec![contents]);
    }

    fn report_unsupported(&self, op: Op, reason: &str) -> InterpError {
        self.build_unsupported_error(op, reason)
    }
}
