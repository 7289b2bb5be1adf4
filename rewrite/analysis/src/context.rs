//! The inputs of every analysis, and simple queries on them.

use std::sync::Arc;

use lanefold_builtin::{ElementwiseOp, get_elementwise_op};
use lanefold_ir::{
    Flags, Function, Layout, MetadataNode, ModuleContext, Op, Opcode, Type, TypeClasses, TypeKind, Value,
};
use lanefold_plan::plan_ops;

/// A function with its layout and its module.
#[derive(Clone, Copy)]
pub struct AnalysisContext<'a> {
    /// The function.
    pub function: &'a Function,
    /// The data layout.
    pub layout: &'a Arc<Layout>,
    pub(crate) shared_module: Option<&'a Arc<dyn ModuleContext>>,
}

/// A scalar elementwise op.
#[derive(Clone, Copy)]
pub(crate) struct ScalarOpMatch {
    pub op: Op,
    pub kind: ElementwiseOp,
    pub flags: Flags,
    /// Its operands, padded with the first one.
    pub operands: [Value; 3],
}

impl<'a> AnalysisContext<'a> {
    /// The context of `function`.
    #[inline]
    pub fn new(function: &'a Function, layout: &'a Arc<Layout>, module: Option<&'a Arc<dyn ModuleContext>>) -> Self {
        AnalysisContext { function, layout, shared_module: module }
    }

    /// The attributes, globals and metadata of the function's module, if it has one.
    #[inline]
    pub fn module(&self) -> Option<&'a dyn ModuleContext> {
        self.shared_module.map(|module| &**module)
    }

    #[inline]
    pub(crate) fn match_scalar_op(&self, value: Value) -> Option<ScalarOpMatch> {
        let (function, op) = (self.function, self.function.defining_op(value)?);
        let descriptor = function.descriptor(op);
        let kind = get_elementwise_op(descriptor.opcode).filter(|_| !function.ty(value).is(TypeClasses::VECTOR))?;
        let mut operands = function.operands(op);
        let first = operands.next()?;
        let operands = [first, operands.next().unwrap_or(first), operands.next().unwrap_or(first)];
        Some(ScalarOpMatch { op, kind, flags: descriptor.flags, operands })
    }

    pub(crate) fn get_predicate(&self, compare: Op) -> &'static str {
        self.function.descriptor(compare).attrs.values()[0].word()
    }

    /// The op that defines `value`, if it has `opcode`.
    #[inline]
    pub fn get_defining_op_of_type(&self, value: Value, opcode: Opcode) -> Option<Op> {
        self.function.defining_op(value).filter(|&op| self.function.opcode(op) == opcode)
    }

    /// The innermost ancestor of `op` that has one of `opcodes`.
    #[inline]
    pub fn find_ancestor<const N: usize>(&self, op: Op, opcodes: [Opcode; N]) -> Option<Op> {
        self.function
            .ancestors(op)
            .find(|&ancestor| opcodes.iter().any(|&opcode| opcode == self.function.opcode(ancestor)))
    }

    /// The ops with `opcode` that are directly in the region of `parent`.
    pub fn get_children(&self, parent: Op, opcode: Opcode) -> impl Iterator<Item = Op> + use<'a> {
        let function = self.function;
        function.ops(function.only_block(parent)).filter(move |&op| function.opcode(op) == opcode)
    }

    /// The value of `phi` in the next iteration.
    pub(crate) fn get_backedge_value(&self, phi: Value) -> Option<Value> {
        let (function, opcode) = (self.function, plan_ops().set_backedge_value);
        let setter =
            function.users(phi).find(|&user| function.opcode(user) == opcode && function.operand(user, 0) == phi);
        setter.map(|setter| function.operand(setter, 1))
    }

    /// The width of an integer or pointer of at most 64 bits.
    #[inline]
    pub(crate) fn get_bit_width(&self, value: Value) -> Option<u32> {
        let ty = self.function.ty(value);
        let bit_width = match ty.kind() {
            TypeKind::Int(bit_width) => *bit_width,
            TypeKind::Ptr(_) if !self.layout.has_narrow_index(ty) => self.layout.bits(ty)? as u32,
            _ => return None,
        };
        (bit_width <= 64).then_some(bit_width)
    }

    /// The distance in bytes between two elements of an array of `ty`, if it is a constant.
    pub fn get_allocation_size(&self, ty: Type) -> Option<u64> {
        self.layout.size(ty, 1).filter(|_| self.layout.has_known_size(ty) && !self.layout.body(ty).is_scalable())
    }

    /// The metadata of `op` under `kind`, such as `!tbaa`.
    #[inline]
    pub fn get_metadata(&self, op: Op, kind: &str) -> Option<MetadataNode<'a>> {
        let text = self.function.get_attachment(self.function.origin(op).attachments, kind)?;
        Some(MetadataNode::new(self.module()?, self.function, text))
    }

    /// Whether the function has the attribute `name`.
    pub fn has_attribute(&self, name: &str) -> bool {
        self.module().is_some_and(|module| module.get_function_attributes(self.function).contains(name))
    }

    /// Whether a sanitizer instruments the function, so that no access may be speculated.
    pub fn is_sanitized(&self) -> bool {
        self.module().is_some_and(|module| module.get_function_attributes(self.function).contains_prefix("sanitize_"))
    }
}

/// The value of an integer constant of at most 64 bits.
#[inline]
pub(crate) fn get_constant_int(value: Value) -> Option<u64> {
    value.as_const().filter(|constant| constant.ty().is(TypeClasses::INT))?.to_u64()
}
