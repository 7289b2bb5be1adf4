//! The edits that read or change the symbols of the module.

use lanefold_ir::{Attachments, Def, Function, InsertionPoint, OpMetadata, Role, Symbol, SymbolKind, Types, Value};

use super::machine::Frame;
use super::{Edit, Execution, Machine};
use crate::{FromRuleValue, RuleValue};

impl Machine<'_> {
    pub(super) fn edit_symbols(&mut self, frame: Frame, edit: Edit, arguments: &[RuleValue]) -> Execution<RuleValue> {
        if self.builder.insertion_point.is_none() || arguments.len() != edit.arity() {
            return Err(format!(
                "`{}` takes {} argument(s), and only a right side can call it",
                <&str>::from(edit),
                edit.arity()
            )
            .into());
        }
        let (environment, mut name) =
            (self.environment, Symbol::from_rule_value(&arguments[0], self.builder.function)?);
        let mut function = match (edit, &arguments[1..]) {
            (Edit::InlineFunction, [values]) => return self.inline_function(name, values.items()?),
            (Edit::EraseSymbol, _) => {
                return Ok(environment.lock_symbols()?.erase(name).map(|()| RuleValue::unit())?);
            }
            (Edit::CreateFunction | Edit::CreatePublicFunction, [types, body]) => {
                self.create_function(frame, &types.to_types()?, body)?
            }
            (Edit::DeclareFunction, _) if environment.lock_symbols()?.get(name, self.builder.function).is_ok() => {
                return Ok(RuleValue::unit());
            }
            (Edit::DeclareFunction, [parameters, results]) => {
                let mut function = self.create_symbol(&parameters.to_types()?, results.to_types()?);
                function.set_function_attachment(Attachments::EXTERNAL, "");
                self.terminate(&mut function, Role::Unreachable, &[])?;
                function
            }
            (Edit::CreateGlobal, [value]) => {
                let constant = value
                    .as_value()
                    .and_then(Value::as_const)
                    .map_or_else(|| value.report_mismatch("a constant"), Ok)?;
                let mut function = self.create_symbol(&[], [constant.ty()].into());
                function.set_function_attachment(Attachments::GLOBAL, "");
                self.terminate(&mut function, Role::Return, &[constant.into()])?;
                function
            }
            _ => {
                let mut copy = environment.lock_symbols()?.get(name, self.builder.function)?.clone();
                if copy.get_symbol_kind() == SymbolKind::External || copy.name == self.builder.function.name {
                    return Err(format!("`@{name}` is external or is being rewritten, and cannot be cloned").into());
                }
                // A debug location belongs to one function.
                copy.drop_locations();
                name = Symbol::from_rule_value(&arguments[1], self.builder.function)?;
                copy
            }
        };
        if !matches!(edit, Edit::DeclareFunction | Edit::CreatePublicFunction) && !function.is_private() {
            function.make_private();
        }
        self.builder.consume_fuel(function.size())?;
        Ok(environment.lock_symbols()?.insert(function, name).map(|()| RuleValue::unit())?)
    }

    fn inline_function(&mut self, name: Symbol, arguments: &[RuleValue]) -> Execution<RuleValue> {
        let (symbols, placeholder) = (self.environment.lock_symbols()?, Function::new(""));
        let callee = symbols.get(name, &placeholder)?;
        if std::ptr::eq(callee, &placeholder) || symbols.is_recursive(name) {
            let span = self.builder.root.map(|root| self.builder.function.span(root)).unwrap_or_default();
            let error = lanefold_ir::Diagnostic::at(span, format!("cannot inline `@{name}`, which is recursive"));
            return Err(super::EvalError::InvalidInput(error).into());
        }
        if callee.get_symbol_kind() != SymbolKind::Definition {
            return Err(format!("cannot inline `@{name}`, which has no body").into());
        }
        self.inline_copy(Some(callee), callee.body(), arguments)
    }

    fn create_symbol(&self, parameter_types: &[lanefold_ir::Type], results: Types) -> Function {
        let mut function = Function::new("");
        parameter_types.iter().for_each(|&ty| _ = function.add_param(function.entry(), ty));
        (function.results, function.origin.offset) =
            (results, self.builder.root.map_or(0, |root| self.builder.function.origin(root).offset));
        function
    }

    fn terminate(&self, function: &mut Function, role: Role, operands: &[Value]) -> Execution {
        let origin = OpMetadata { offset: function.origin.offset, ..OpMetadata::default() };
        function.add_op(InsertionPoint::End(function.entry()), self.get_role_descriptor(role)?, operands, &[], origin);
        Ok(())
    }

    /// Builds `body` in a detached block of the current function, and moves it to a new function.
    fn create_function(
        &mut self,
        frame: Frame,
        parameter_types: &[lanefold_ir::Type],
        body: &RuleValue,
    ) -> Execution<Function> {
        let block = self.build_block(frame, body, parameter_types, None)?;
        let mut function = self.create_symbol(parameter_types, Types::new());
        let (end, params) = (InsertionPoint::End(function.entry()), function.params(function.entry()).to_vec());
        let results = function.import_block((self.builder.function, Attachments::default()), block, end, &params);
        self.builder.function.erase_block(block);
        function.results = function.types(results.iter().copied());
        self.terminate(&mut function, Role::Return, &results)?;
        if function.live_ops().any(|op| function.inputs(op).any(|value| function.def(value) == Def::Pending)) {
            return Err("the body of a new function can use only its parameters and constants".into());
        }
        Ok(function)
    }
}
