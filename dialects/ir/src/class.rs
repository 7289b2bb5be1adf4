//! Operand kinds: the properties of an operand, other than its type, that legality queries may depend on.

use crate::{Def, Function, Value};

/// A classification of a value by its definition, like TTI's `OperandValueKind`.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum OperandKind {
    /// An all-zeros constant.
    Zero,
    /// An all-ones integer constant.
    Ones,
    /// Any other splat constant.
    ConstantSplat,
    /// Any other constant with no foreign part.
    Constant,
    /// A non-constant splat vector.
    Splat,
    /// `vscale` times this constant factor.
    Scaled(u32),
    /// Any other value.
    Other,
}

impl OperandKind {
    /// Whether the value is a constant with no foreign part.
    pub fn is_constant(self) -> bool {
        matches!(self, OperandKind::Zero | OperandKind::Ones | OperandKind::ConstantSplat | OperandKind::Constant)
    }

    /// Whether a vector of this kind is a splat.
    pub fn is_splat(self) -> bool {
        matches!(self, OperandKind::Zero | OperandKind::Ones | OperandKind::ConstantSplat | OperandKind::Splat)
    }
}

/// The known bits of a non-poison integer of at most 64 bits.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct KnownBits {
    /// The bits that are known to be one.
    pub ones: u64,
    /// The bits that are not known to be zero.
    pub maybe: u64,
}

impl Function {
    /// Returns the operand kind of `value`.
    #[inline(always)]
    pub fn class(&self, value: Value) -> OperandKind {
        match self.def(value) {
            Def::Const(constant) => constant.class(),
            Def::Result(op) => self.opcode(op).def().classify.map_or(OperandKind::Other, |classify| classify(self, op)),
            Def::Param(_) | Def::Pending => self
                .assumed
                .iter()
                .find(|(assumed_param, _)| *assumed_param == value)
                .map_or(OperandKind::Other, |&(_, class)| class),
        }
    }

    /// Records the assumption that the parameter `param` has the operand kind `class`.
    pub fn assume(&mut self, param: Value, class: OperandKind) {
        self.assumed.push((param, class));
    }

    /// Records the assumption that the parameter `param` has the known bits `bits`.
    pub fn assume_bits(&mut self, param: Value, bits: KnownBits) {
        self.assumed_bits.push((param, bits));
    }

    /// Returns the known bits that [`Function::assume_bits`] recorded for `param`.
    pub fn assumed_bits(&self, param: Value) -> Option<KnownBits> {
        self.assumed_bits.iter().find(|(assumed_param, _)| *assumed_param == param).map(|&(_, bits)| bits)
    }
}
