//! The legality key of an op, and a stub function that contains only an op with that key.

use lanefold_ir::signature::{Element, TypePattern};
use lanefold_ir::{Const, Function, InsertionPoint, Op, OpMetadata, OperandKind, Symbol, Value, Values};

/// The constant that `operand` is, if a lowering may read it.
#[inline]
pub fn get_known_constant(operand: Value) -> Option<Const> {
    operand.as_const().filter(|constant| constant.is_known())
}

fn get_metadata_kinds(function: &Function, op: Op) -> impl Iterator<Item = Symbol> + '_ {
    function
        .attachments(function.origin(op).attachments)
        .iter()
        .map(|&(key, _)| key)
        .filter(|key| key.as_str().starts_with('!'))
}

/// A legality key as words to hash. The buffer is reused, so a lookup does not allocate.
#[derive(Default)]
pub struct LegalityKey(Vec<u32>);

impl LegalityKey {
    #[inline]
    pub fn words(&self) -> &[u32] {
        &self.0
    }

    /// Makes this the key of everything that legality may depend on.
    #[inline]
    pub fn set_op(&mut self, function: &Function, op: Op) {
        let (descriptor, words) = (function.descriptor(op), &mut self.0);
        words.clear();
        words.extend([
            descriptor.opcode.index() as u32,
            descriptor.flags.bits(),
            descriptor.attrs.index() as u32,
            function.results(op).len() as u32,
        ]);
        function.results(op).for_each(|result| words.push(function.ty(result).index() as u32));
        for (index, operand) in function.operands(op).enumerate() {
            let (tag, detail) = match function.class(operand) {
                OperandKind::Other => (0, 0),
                OperandKind::Zero => (1, 0),
                OperandKind::Splat => (2, 0),
                OperandKind::ConstantSplat => (3, 0),
                OperandKind::Scaled(factor) => (4, factor),
                OperandKind::Ones => (5, 0),
                // Whether a length is the full one is part of its class.
                OperandKind::Constant => {
                    match descriptor.opcode.def().signature.operand(index).map(|operand| operand.ty) {
                        Some(TypePattern { lanes: None, element: Element::Exact(_) }) => (6, operand.as_u32()),
                        _ => (7, 0),
                    }
                }
            };
            words.extend([(function.ty(operand).index() as u32) << 3 | tag, detail]);
        }
    }

    /// Extends the legality key of `op` to everything that a lowering may depend on.
    #[inline]
    pub fn add_constants_and_metadata(&mut self, function: &Function, op: Op) {
        let key_length = self.0.len() as u32;
        function
            .operands(op)
            .filter(|&operand| get_known_constant(operand).is_some())
            .for_each(|operand| self.0.push(operand.as_u32()));
        get_metadata_kinds(function, op).for_each(|kind| self.0.push(kind.index() as u32));
        self.0.push(key_length);
    }
}

/// A function that holds only an op with the legality key of `op`, with a parameter for each operand that is not constant, and
/// then `end` with the op's results. Returns it and the op.
pub fn create_stub_function(function: &Function, op: Op, end: lanefold_ir::Opcode) -> (Function, Op) {
    let mut copy = Function::new("");
    let entry = copy.entry();
    let mut param = |operand: Value| {
        let param = copy.add_param(entry, function.ty(operand));
        copy.assume(param, function.class(operand));
        param
    };
    let operands: Values = function
        .operands(op)
        .map(|operand| if get_known_constant(operand).is_some() { operand } else { param(operand) })
        .collect();
    let attachments: Vec<_> = get_metadata_kinds(function, op).map(|kind| (kind, Default::default())).collect();
    let origin = OpMetadata { attachments: copy.add_attachments(&attachments), ..function.origin(op) };
    copy.results = function.types(function.results(op));
    let root =
        copy.add_op(InsertionPoint::End(entry), function.descriptor(op), &operands, &copy.results.clone(), origin);
    let results: Values = copy.results(root).collect();
    copy.add_op(InsertionPoint::End(entry), end.into(), &results, &[], OpMetadata::default());
    (copy, root)
}
