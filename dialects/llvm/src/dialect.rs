//! The `llvm` dialect of opaque instructions, and the attachment keys that the reader produces.

use std::sync::LazyLock;

use lanefold_ir::signature::Element;
use lanefold_ir::{AttrKind, Effect, Flags, OpDef, Opcode, Registry, Traits, TypeClasses};

/// The text of an `llvm` op, with `$0` for an operand, `$^0` for a successor and `$$` for a dollar sign.
pub const TEXT: &str = "text";
/// The text before `call`, or between `define` and the return type.
pub const PREFIX: &str = "prefix";
/// The attributes after a call's arguments, a function's parameters, or a parameter's type.
pub const ATTRIBUTES: &str = "attrs";
/// The calling convention and return attributes of a call.
pub const RETURN: &str = "ret";
/// The key prefix, followed by an argument index, for that argument's attributes.
pub const ARGUMENT: &str = "arg";
/// The name of an intrinsic that the module mangles non-canonically or does not declare.
pub const CALLEE: &str = "callee";
/// Fast-math flags on a phi, or on a call whose op does not support them.
pub const FLAGS: &str = "flags";
/// Present if the source omits the alignment.
pub const IMPLICIT_ALIGN: &str = "implicit_align";
/// Present on a variadic function.
pub const VARIADIC: &str = "variadic";
/// Present on a module whose masked intrinsics take their alignment as an operand, as before LLVM 22.
pub const ALIGN_OPERAND: &str = "masked_align_operand";

/// The inline assembly callee and the attributes that `scalar.opaque` is written as.
pub const EMPTY_ASM: [&str; 2] = [r#"asm "", "=r,0""#, "nounwind willreturn memory(none)"];

/// The prefix, followed by an index, of a reference to one of the function's new metadata nodes. The writer assigns the
/// final number.
pub const NEW_NODE: &str = "!new.";

/// The ops of the `llvm` dialect.
#[derive(Clone, Copy)]
pub struct OpaqueOps {
    /// An instruction that is neither a call nor a terminator.
    pub op: Opcode,
    /// A call.
    pub call: Opcode,
    /// A call to `callee` that a rule builds. It has no side effects.
    pub pure_call: Opcode,
    /// A call that is valid only in the entry block.
    pub entry_call: Opcode,
    /// A `vp` or `masked` intrinsic that could not be modelled. No target accepts it.
    pub predicated_call: Opcode,
    /// A debug record or intrinsic.
    pub debug: Opcode,
    /// An `invoke`.
    pub invoke: Opcode,
    /// Any other terminator.
    pub terminator: Opcode,
}

static DIALECT: LazyLock<(Registry, OpaqueOps)> = LazyLock::new(|| {
    let mut registry = Registry::default();
    let any = Element::Any(TypeClasses::all()).scalar();
    let pure_call = OpDef::new("llvm.pure_call", &[], &[any]).with_more_operands("arguments", any);
    let pure_call = pure_call.with_attr("callee", AttrKind::Word(&[])).with_flags(Flags::FAST);
    let pure_call = registry.add(pure_call.with_effect(Effect::Traps));
    let mut add = |name: &str, traits, successors| {
        let def = OpDef::new(name, &[], &[]).with_more_operands("operands", any).with_more_results(any);
        registry.add(OpDef { successors, ..def }.with_effect(Effect::Writes).with_traits(Traits::OPAQUE | traits))
    };
    let ops = OpaqueOps {
        op: add("llvm.op", Traits::empty(), Some(0)),
        call: add("llvm.call", Traits::CALL, Some(0)),
        pure_call,
        entry_call: add("llvm.entry_call", Traits::ENTRY, Some(0)),
        predicated_call: add("llvm.predicated_call", Traits::empty(), Some(0)),
        debug: add("llvm.debug", Traits::WEAK, Some(0)),
        invoke: add("llvm.invoke", Traits::TERMINATOR | Traits::CALL, Some(2)),
        terminator: add("llvm.terminator", Traits::TERMINATOR, None),
    };
    (registry, ops)
});

/// The ops of the `llvm` dialect.
pub fn opaque_ops() -> &'static OpaqueOps {
    &DIALECT.1
}

/// Adds the `llvm` dialect to `registry`.
pub fn register(registry: &mut Registry) {
    DIALECT.0.ops().iter().for_each(|&opcode| registry.include(opcode));
}
