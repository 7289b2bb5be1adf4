//! Type conversion: values of a type that the target splits pass through packs and unpacks, which then cancel.

use std::sync::Arc;

use hashbrown::HashMap;
use lanefold_ir::{
    Block, Diagnostic, Function, InsertionPoint, Op, Predecessors, Result, Traits, Type, Types, Value, Values,
};
use lanefold_lang::Conversion;

use super::{Converter, PendingCleanup};
use crate::builtin_passes;

/// How many times the parts of a type may be split again.
const MAX_SPLITS: usize = 32;

impl Converter<'_> {
    pub(super) fn get_conversion(&self, function: &Function, ty: Type) -> Result<Option<Arc<Conversion>>> {
        let start = lanefold_ir::Span::line_from(function.origin.offset);
        self.library.conversion(&self.environment, ty).map_err(|error| Diagnostic::from(error).or_at(start))
    }

    /// Replaces `op` by the parts that it unpacks, if they were just packed or are constants. Returns `true` if it did.
    pub(super) fn cancel_unpack(&self, function: &mut Function, op: Op) -> bool {
        let opcode = function.opcode(op);
        let mut pairs =
            self.library.packing_ops(self.environment.target).filter(|&(_, unpack)| unpack == opcode).peekable();
        if function.block_of(op).is_none() || pairs.peek().is_none() {
            return false;
        }
        let results = function.types(function.results(op));
        let is_inverse = |&pack: &Op| {
            pairs.any(|pair| pair.0 == function.opcode(pack)) && function.types(function.operands(pack)) == results
        };
        match function.defining_op(function.operand(op, 0)).filter(is_inverse) {
            Some(pack) => function.replace_op(op, &function.operands(pack).collect::<Values>()),
            None => return builtin_passes::try_fold(function, op),
        }
        true
    }

    /// Splits block parameters and cancels what can be. Returns `true` if the function changed.
    pub(super) fn convert_types(&mut self, function: &mut Function, cleanup: &mut PendingCleanup) -> Result<bool> {
        let mut has_changed = false;
        for op in std::mem::take(&mut cleanup.maybe_folding) {
            cleanup.maybe_dead.extend(function.operands(op).filter_map(|operand| function.defining_op(operand)));
            has_changed |= builtin_passes::try_fold(function, op);
        }
        if !self.has_converted_values(function)? {
            return Ok(has_changed);
        }
        // The loop-carried values of structured ops become block parameters, which are converted below.
        lanefold_builtin::flatten(function);
        for _ in 0..MAX_SPLITS {
            if !(self.convert_signature(function)?
                | self.convert_calls_and_regions(function)?
                | self.split_params(function)?)
            {
                break;
            }
            has_changed = true;
        }
        let mut worklist: Vec<_> = function.live_ops().collect();
        worklist.reverse();
        let unpacks: Vec<_> = self.library.packing_ops(self.environment.target).map(|(_, unpack)| unpack).collect();
        let mut unpacks_by_operand: HashMap<(Value, Types), Op> = HashMap::new();
        while let Some(op) = worklist.pop() {
            if function.block_of(op).is_none() || !unpacks.contains(&function.opcode(op)) {
                continue;
            }
            let (packed, users): (_, Vec<_>) =
                (function.operand(op, 0), function.results(op).flat_map(|part| function.users(part)).collect());
            cleanup.maybe_dead.extend([Some(op), function.defining_op(packed)].into_iter().flatten());
            if self.cancel_unpack(function, op) || share_unpack(function, op, &mut unpacks_by_operand) {
                worklist.extend(users);
                has_changed = true;
            }
        }
        let packs: Vec<_> = self.library.packing_ops(self.environment.target).map(|(pack, _)| pack).collect();
        cleanup.maybe_dead.extend(function.live_ops().filter(|&op| packs.contains(&function.opcode(op))));
        Ok(has_changed)
    }

    fn has_converted_values(&mut self, function: &mut Function) -> Result<bool> {
        let packs = Vec::from_iter(self.library.packing_ops(self.environment.target).map(|(pack, _)| pack));
        let mut types = if packs.is_empty() { Vec::new() } else { function.distinct_types() };
        // A call or a branch may pass a constant of a declared type that no value has.
        if packs.iter().any(|&pack| pack.def().signature.results.iter().all(|it| it.lanes.is_none())) {
            let constants = function.live_ops().flat_map(|op| function.inputs(op)).filter_map(Value::as_const);
            types.extend(constants.map(lanefold_ir::Const::ty).filter(|ty| ty.is_declared()));
            types.dedup();
        }
        for ty in types {
            if self.get_conversion(function, ty)?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Replaces each parameter of `block` that has a conversion by its parts, packed at the top of the block.
    pub(super) fn split_block(function: &mut Function, block: Block, conversions: &[Option<Arc<Conversion>>]) {
        let Some(first) = function.ops(block).next() else { return };
        let (origin, mut params) = (function.bare_origin(first), Values::new());
        for (param, conversion) in function.params(block).to_vec().into_iter().zip(conversions) {
            let Some(conversion) = conversion else {
                params.push(param);
                continue;
            };
            let parts: Values = conversion.parts.iter().map(|&ty| function.add_param(block, ty)).collect();
            let pack = function.add_op(
                InsertionPoint::Before(first),
                conversion.pack.into(),
                &parts,
                &[function.ty(param)],
                origin,
            );
            function.replace_value(param, function.result(pack));
            params.extend(parts);
        }
        function.set_params(block, &params);
    }

    /// `values` with each that has a conversion replaced by its parts, unpacked just before `before`.
    pub(super) fn split_values(
        function: &mut Function,
        before: Op,
        values: Values,
        conversions: &[Option<Arc<Conversion>>],
    ) -> Values {
        let (origin, mut split) = (function.bare_origin(before), Values::new());
        for (value, conversion) in values.into_iter().zip(conversions) {
            match conversion {
                Some(conversion) => {
                    let unpack = function.add_op(
                        InsertionPoint::Before(before),
                        conversion.unpack.into(),
                        &[value],
                        &conversion.parts,
                        origin,
                    );
                    split.extend(function.results(unpack));
                }
                None => split.push(value),
            }
        }
        split
    }

    fn split_params(&mut self, function: &mut Function) -> Result<bool> {
        let (predecessors, mut has_split) = (Predecessors::new(function), false);
        for block in function.blocks(function.body()).skip(1).collect::<Vec<_>>() {
            let types = function.types(function.params(block).iter().copied());
            let conversions =
                types.into_iter().map(|ty| self.get_conversion(function, ty)).collect::<Result<Vec<_>>>()?;
            // Nothing can be put on the edge of an opaque terminator, so what it passes keeps its type.
            let edges = predecessors.of(block);
            if conversions.iter().all(Option::is_none)
                || edges.iter().any(|edge| function.opcode(edge.terminator).is(Traits::OPAQUE))
            {
                continue;
            }
            // An unreachable block may be a landing pad, which nothing may precede.
            if edges.is_empty() {
                function.params(block).to_vec().into_iter().for_each(|param| {
                    function.replace_uses(param, lanefold_ir::Const::poison(function.ty(param)).into())
                });
                function.set_params(block, &[]);
                has_split = true;
                continue;
            }
            Self::split_block(function, block, &conversions);
            for edge in edges {
                let arguments = function.arguments(edge.terminator, edge.index as usize).collect();
                let arguments = Self::split_values(function, edge.terminator, arguments, &conversions);
                function.set_successor(edge.terminator, edge.index as usize, block, &arguments);
            }
            has_split = true;
        }
        Ok(has_split)
    }
}

/// Replaces `op` by an equal unpack, which moves to the definition of their operand. Returns `true` if `op` was replaced.
fn share_unpack(function: &mut Function, op: Op, unpacks_by_operand: &mut HashMap<(Value, Types), Op>) -> bool {
    let packed = function.operand(op, 0);
    let first = *unpacks_by_operand.entry((packed, function.types(function.results(op)))).or_insert(op);
    let insertion_point = match function.def(packed) {
        lanefold_ir::Def::Param(block) if block == function.entry() => function.ops(block).next(),
        lanefold_ir::Def::Result(def) => function.next_op(def),
        _ => None,
    };
    let Some(insertion_point) = insertion_point
        .filter(|_| first != op && function.block_of(first).is_some() && function.operand(first, 0) == packed)
    else {
        return false;
    };
    if insertion_point != first {
        function.move_op(first, InsertionPoint::Before(insertion_point));
    }
    function.replace_op(op, &function.results(first).collect::<Values>());
    true
}
