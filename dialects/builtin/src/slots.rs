//! The stack slots of `scalar.scratch` and `scalar.memo`, which only a whole function can give them.

use lanefold_ir::{
    Attachments, Attr, Const, Function, InsertionPoint, Op, OpDescriptor, OpMetadata, Opcode, Type, TypeKind, Value,
};

use crate::{Ops, ops};

/// The ops of a function that need a slot, in the order of their blocks.
#[derive(Default)]
pub struct Slotted {
    scratches: Vec<Op>,
    memos: Vec<Op>,
}

impl Slotted {
    #[inline]
    pub fn note(&mut self, op: Op, opcode: Opcode, ops: &Ops) {
        if opcode == ops.scratch {
            self.scratches.push(op);
        } else if opcode == ops.memo {
            self.memos.push(op);
        }
    }

    /// Replaces them all. The function must be flat.
    pub fn settle(self, function: &mut Function) {
        // The scratches share a slot. An optimizer that saw it would bring the branches back.
        if let Some(bytes) = most(function, &self.scratches, "bytes") {
            let content = Type::new(&TypeKind::Array(bytes as u64, Type::int(8)));
            let (slot, _) = alloca(function, content, &self.scratches);
            let hidden = add_after(function, slot, ops().opaque.into(), &[function.result(slot)], &[Type::ptr(0)]);
            self.scratches.iter().for_each(|&op| function.replace_op(op, &[function.result(hidden)]));
        }
        for memo in self.memos {
            let (slot, align) = alloca(function, Type::int(32), &[memo]);
            let (store, address) = (OpDescriptor::new(ops().store, &[align]), function.result(slot));
            add_after(function, slot, store, &[Const::zero(Type::int(32)).into(), address], &[]);
            function.replace_op(memo, &[address]);
        }
    }
}

fn most(function: &Function, ops: &[Op], attribute: &str) -> Option<i64> {
    ops.iter().filter_map(|&op| function.descriptor(op).attr(attribute)?.int()).max()
}

/// A slot at the start of the function, with the alignment that suits each of `users`.
fn alloca(function: &mut Function, content: Type, users: &[Op]) -> (Op, Attr) {
    let align = Attr::Int(most(function, users, "align").unwrap_or(1));
    let descriptor = OpDescriptor::new(ops().alloca, &[Attr::Type(content), align.clone()]);
    let at =
        function.ops(function.entry()).next().map_or(InsertionPoint::End(function.entry()), InsertionPoint::Before);
    let origin = OpMetadata { attachments: Attachments::default(), ..function.origin };
    (function.add_op(at, descriptor, &[Const::int(Type::int(32), 1).into()], &[Type::ptr(0)], origin), align)
}

fn add_after(function: &mut Function, slot: Op, descriptor: OpDescriptor, operands: &[Value], results: &[Type]) -> Op {
    let at = function.next_op(slot).map_or(InsertionPoint::End(function.entry()), InsertionPoint::Before);
    function.add_op(at, descriptor, operands, results, function.origin(slot))
}
