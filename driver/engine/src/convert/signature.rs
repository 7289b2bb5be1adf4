//! Type conversion across the boundaries of functions and regions: signatures, returns, calls and region arguments.

use std::sync::Arc;

use lanefold_builtin::ops;
use lanefold_ir::{
    Attr, Diagnostic, Function, InsertionPoint, Op, OpDescriptor, OpTyper, RegionTypes, Result, Symbol, Traits, Type,
    Types, Typing, Values,
};
use lanefold_lang::{Conversion, Legality};

use super::Converter;

type Conversions = Vec<Option<Arc<Conversion>>>;

/// Which types are split.
#[derive(Clone, Copy, PartialEq)]
enum Boundary {
    /// Only declared types, since other code depends on how built-in ones are passed.
    Function,
    Region,
}

fn split_types(types: &[Type], conversions: &[Option<Arc<Conversion>>]) -> Types {
    let get_parts = |(&ty, conversion): (&Type, &Option<Arc<Conversion>>)| {
        conversion.as_ref().map_or([ty].into(), |it| it.parts.clone())
    };
    types.iter().zip(conversions).flat_map(get_parts).collect()
}

fn has_any(conversions: &Conversions) -> bool {
    conversions.iter().any(Option::is_some)
}

impl Converter<'_> {
    fn list_conversions(&self, function: &Function, types: &[Type], boundary: Boundary) -> Result<Conversions> {
        let convert = |&ty: &Type| {
            if boundary == Boundary::Region || ty.is_declared() { self.get_conversion(function, ty) } else { Ok(None) }
        };
        types.iter().map(convert).collect()
    }

    /// Replaces `terminator` by one whose operands are split.
    fn split_terminator(&self, function: &mut Function, terminator: Op, boundary: Boundary) -> Result<()> {
        let conversions = self.list_conversions(function, &function.types(function.operands(terminator)), boundary)?;
        let values = Self::split_values(function, terminator, function.collect_operands(terminator), &conversions);
        function.add_op(
            InsertionPoint::Before(terminator),
            function.descriptor(terminator),
            &values,
            &[],
            function.origin(terminator),
        );
        function.erase(terminator);
        Ok(())
    }

    /// Splits the parameters and the results of `function`. Returns `true` if there were any to split.
    pub(super) fn convert_signature(&mut self, function: &mut Function) -> Result<bool> {
        let param_types = function.types(function.params(function.entry()).iter().copied());
        let params = self.list_conversions(function, &param_types, Boundary::Function)?;
        let results = self.list_conversions(function, &function.results, Boundary::Function)?;
        if has_any(&params) {
            Self::split_block(function, function.entry(), &params);
        }
        if has_any(&results) {
            function.results = split_types(&function.results, &results);
            for terminator in Vec::from_iter(function.live_ops().filter(|&op| function.opcode(op) == ops().ret)) {
                self.split_terminator(function, terminator, Boundary::Function)?;
            }
        }
        Ok(has_any(&params) || has_any(&results))
    }

    /// Splits the operands and results of calls, and of the legal ops with regions. Returns `true` if it changed any.
    pub(super) fn convert_calls_and_regions(&mut self, function: &mut Function) -> Result<bool> {
        let mut has_changed = false;
        for op in function.walk(function.body()) {
            let (opcode, def) = (function.opcode(op), function.opcode(op).def());
            if function.block_of(op).is_none() {
                continue;
            }
            if opcode == ops().call {
                has_changed |= self.split_op(function, op, function.descriptor(op), Boundary::Function)?;
            } else if [ops().variadic_call, ops().indirect_call].contains(&opcode)
                || opcode.is(Traits::CALL)
                || def.is_foreign_call.is_some_and(|is_call| is_call(function, op))
            {
                has_changed |= self.convert_opaque_call(function, op)?;
            } else if def.regions > 0
                && def.flatten.is_none()
                && matches!(self.check_legality(function, op)?, Legality::Legal(_))
            {
                has_changed |= self.split_op(function, op, function.descriptor(op), Boundary::Region)?;
            }
        }
        Ok(has_changed)
    }

    /// Returns a converted type that `ty` is, or that the signature of the function type `ty` has.
    fn find_converted_type(&self, function: &Function, ty: Type) -> Result<Option<Type>> {
        let signature = ty.get_parameters().filter(|entry| entry.0 == "function").map_or(&[][..], |entry| entry.1);
        let types: Types = signature.iter().flat_map(Attr::children).filter_map(Attr::ty).chain([ty]).collect();
        let conversions = self.list_conversions(function, &types, Boundary::Function)?;
        Ok(conversions.iter().position(Option::is_some).map(|index| types[index]))
    }

    /// The callee's signature is converted, so a call that cannot be converted with it is an error.
    fn convert_opaque_call(&mut self, function: &mut Function, op: Op) -> Result<bool> {
        for ty in function.types(function.operands(op).chain(function.results(op))) {
            let Some(converted) = self.find_converted_type(function, ty)? else { continue };
            let module = self.environment.module.as_ref().filter(|_| !function.opcode(op).is(Traits::TERMINATOR));
            let callee = module.and_then(|module| {
                let site = module
                    .get_call_site(function, op)
                    .filter(|site| !site.has_bundles && module.defines_function(site.callee))?;
                Some(Attr::Symbol(Symbol::new(site.callee)))
            });
            let callee = callee.ok_or_else(|| {
                Diagnostic::at(
                    function.span(op),
                    format!("cannot convert a call or a return that passes `{converted}`"),
                )
                .with_note(
                    "the target converts this type in function signatures, and this op is not a plain, direct call",
                )
                .with_help("inline the callee, or pass the parts of the value")
            })?;
            let attachments = function.bare_origin(op).attachments;
            function.set_attachments(op, attachments);
            return self.split_op(function, op, OpDescriptor::new(ops().call, &[callee]), Boundary::Function);
        }
        Ok(false)
    }

    /// Replaces `op` by an op of `descriptor` on the parts of its values, if its declaration admits that.
    fn split_op(
        &mut self,
        function: &mut Function,
        op: Op,
        descriptor: OpDescriptor,
        boundary: Boundary,
    ) -> Result<bool> {
        let (operand_types, result_types) =
            (function.types(function.operands(op)), function.types(function.results(op)));
        let operand_conversions = self.list_conversions(function, &operand_types, boundary)?;
        let result_conversions = self.list_conversions(function, &result_types, boundary)?;
        let (mut regions, mut has_converted_type) =
            (Vec::new(), has_any(&operand_conversions) || has_any(&result_conversions));
        for RegionTypes { parameters, yields } in function.collect_region_types(op, Some(ops().region_end)) {
            let mut split = |types: Types| {
                let conversions = self.list_conversions(function, &types, boundary)?;
                has_converted_type |= has_any(&conversions);
                Ok(split_types(&types, &conversions))
            };
            regions.push(RegionTypes {
                parameters: split(parameters)?,
                yields: yields.into_iter().map(split).collect::<Result<_>>()?,
            });
        }
        let ranges = descriptor.get_operand_ranges(operand_types.len()).unwrap_or_default().into_iter();
        let descriptor = descriptor.with_segment_sizes(
            ranges.map(|range| split_types(&operand_types[range.clone()], &operand_conversions[range]).len()),
        );
        let (operands, results) =
            (split_types(&operand_types, &operand_conversions), split_types(&result_types, &result_conversions));
        if !has_converted_type
            || self.library.check_op(Typing { descriptor, operands: &operands, results: &results }, &regions).is_err()
        {
            return Ok(false);
        }
        let operands = Self::split_values(function, op, function.collect_operands(op), &operand_conversions);
        let new_op = function.add_op(InsertionPoint::Before(op), descriptor, &operands, &results, function.origin(op));
        for (old_region, new_region) in function.regions(op).zip(function.regions(new_op)) {
            for (index, block) in Vec::from_iter(function.blocks(old_region)).into_iter().enumerate() {
                function.append_block(block, new_region);
                let param_types = function.types(function.params(block).iter().copied().filter(|_| index == 0));
                let conversions = self.list_conversions(function, &param_types, boundary)?;
                if has_any(&conversions) {
                    Self::split_block(function, block, &conversions);
                }
                let exit =
                    function.terminator(block).filter(|&terminator| function.opcode(terminator) == ops().region_end);
                exit.map_or(Ok(()), |terminator| self.split_terminator(function, terminator, boundary))?;
            }
        }
        let (mut parts, origin, mut values) = (function.results(new_op), function.bare_origin(op), Values::new());
        for (&ty, conversion) in result_types.iter().zip(&result_conversions) {
            let own_parts: Values =
                parts.by_ref().take(conversion.as_ref().map_or(1, |conversion| conversion.parts.len())).collect();
            let pack = conversion.as_ref().map(|conversion| {
                function.add_op(InsertionPoint::Before(op), conversion.pack.into(), &own_parts, &[ty], origin)
            });
            values.push(pack.map_or_else(|| own_parts[0], |pack| function.result(pack)));
        }
        function.replace_op(op, &values);
        Ok(true)
    }
}
