//! Calls to the module's functions, to intrinsics and to the runtime libraries.

use std::borrow::Cow;
use std::cell::RefMut;

use lanefold_ir::semantics::{ExecutionState, ScalarValues, Term};
use lanefold_ir::{Cursor, Function, Op, Result, SymbolKind, Syntax, Value};

use super::{Frame, InterpError, MAX_DEPTH};
use crate::runtime::Runtime;

/// The name prefixes of intrinsics that have no observable effect.
const NO_OP_INTRINSICS: &[&str] = &["llvm.lifetime.", "llvm.experimental.noalias.scope.decl", "llvm.donothing"];

impl Frame<'_, '_> {
    /// Runs an LLVM call to a function of the module.
    pub(super) fn run_foreign_call(
        &mut self,
        state: &mut ExecutionState,
        op: Op,
        operands: Vec<ScalarValues>,
    ) -> Result<Vec<ScalarValues>, InterpError> {
        let text = self
            .function
            .get_attachment(self.function.origin(op).attachments, "text")
            .filter(|_| self.function.opcode(op).name() == "llvm.call");
        let callee_name =
            text.and_then(|text| Cursor::over(&text[text.find('@')?..], Syntax::Llvm).parse_sigil_name(b'@').ok());
        let callee_name = callee_name
            .ok_or_else(|| self.build_unsupported_error(op, "it has no semantics outside LLVM"))?
            .to_string()
            .replace("$$", "$");
        self.run_call(state, op, &callee_name, operands)
    }

    pub(super) fn run_call(
        &mut self,
        state: &mut ExecutionState,
        op: Op,
        callee_name: &str,
        operands: Vec<ScalarValues>,
    ) -> Result<Vec<ScalarValues>, InterpError> {
        let skipped_count = self.function.operands(op).len() - operands.len();
        let is_callee = |callee: &Cow<Function>| {
            let get_types = |values: &[Value]| callee.types(values.iter().copied());
            callee.name == callee_name
                && callee.get_symbol_kind() == SymbolKind::Definition
                && get_types(callee.params(callee.entry()))
                    == self.function.types(self.function.operands(op).skip(skipped_count))
                && callee.results == self.function.types(self.function.results(op))
        };
        match self.interpreter.functions.iter().position(is_callee) {
            None if callee_name == "llvm.assume" => {
                let is_true =
                    operands.first().map(|condition| state.require_non_poison(&condition[0], "the assumption"));
                state.record_ub_if(&!Term::all(is_true), || "the assumption is false".into());
                Ok(Vec::new())
            }
            None if NO_OP_INTRINSICS.iter().any(|start| callee_name.starts_with(start)) => Ok(Vec::new()),
            None => {
                let result_type = self.function.results(op).next().map(|result| self.function.ty(result));
                let call =
                    |mut runtime: RefMut<Runtime>| runtime.call(state, callee_name, &operands, result_type).transpose();
                let results = self.get_runtime().ok().and_then(call);
                let results = results.unwrap_or_else(|| Err(format!("the module does not define `@{callee_name}`")));
                let result = results.map_err(|reason| self.build_unsupported_error(op, reason))?;
                self.check_undefined_behaviour(state, op).map(|()| Vec::from_iter(result_type.map(|_| result)))
            }
            Some(callee) => {
                // An indirect call takes its callee as an operand.
                if let Some(cache) = self.cache.filter(|_| skipped_count == 0) {
                    cache.get_op(op).callee.set(Some(callee));
                }
                self.call_function(state, op, callee, operands)
            }
        }
    }

    /// Runs the function at index `callee`.
    pub(super) fn call_function(
        &mut self,
        state: &mut ExecutionState,
        op: Op,
        callee: usize,
        operands: Vec<ScalarValues>,
    ) -> Result<Vec<ScalarValues>, InterpError> {
        if self.depth == MAX_DEPTH {
            return Err(self.build_unsupported_error(op, format_args!("calls nest more than {MAX_DEPTH} deep")));
        }
        self.interpreter.call(state, callee, operands, self.steps, self.depth + 1, None)
    }
}
