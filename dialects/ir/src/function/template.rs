//! Templates: the ops of a block in compact tables, so that a copy only appends the tables and relocates their ids.

use cranelift_entity::EntityRef;
use cranelift_entity::packed_option::{PackedOption, ReservedValue};

use super::{
    Block, BlockData, CONSTANT, Def, Function, InsertionPoint, Op, OpData, OpMetadata, RegionData, Run, Use, UseData,
    Value, ValueData, Values,
};

/// Stands for an external operand in a template. As a constant, it has no use list and is not relocated.
const PLACEHOLDER: Value = Value(CONSTANT | 1);

/// An operand of an op in a template.
#[derive(Clone, Copy)]
enum Operand {
    /// A constant, or a value that the template defines.
    Internal(Value),
    /// The parameter of the source block at this index.
    Argument(usize),
    /// A value that the source function defines outside the block.
    Captured(Value),
}

/// A snapshot of the ops of one block, which may hold ops with regions.
pub struct Template {
    /// Its entry block holds the ops. Their [`OpMetadata`] refers to the tables of the source function.
    storage: Function,
    external_uses: Vec<(Use, Operand)>,
    /// The operands of the block's terminator, which is not copied.
    results: Vec<Operand>,
}

struct TemplateBuilder<'a> {
    source: &'a Function,
    template: Template,
    /// By source value index minus `first_value_index`.
    mapping: Vec<Option<Operand>>,
    first_value_index: usize,
}

impl TemplateBuilder<'_> {
    fn map_operand(&self, value: Value) -> Operand {
        if value.as_const().is_some() {
            return Operand::Internal(value);
        }
        let mapped = value.index().checked_sub(self.first_value_index).and_then(|index| self.mapping[index]);
        mapped.unwrap_or(Operand::Captured(value))
    }

    fn define(&mut self, value: Value, operand: Operand) {
        self.mapping[value.index() - self.first_value_index] = Some(operand);
    }

    fn copy_op(&mut self, op: Op, block: Block) {
        let (source, mut operands) = (self.source, Values::new());
        for value in source.operands(op) {
            let position = Use::new(self.template.storage.uses.len() + operands.len());
            match self.map_operand(value) {
                Operand::Internal(copy) => operands.push(copy),
                external => {
                    self.template.external_uses.push((position, external));
                    operands.push(PLACEHOLDER);
                }
            }
        }
        let (descriptor, types) = (source.descriptor(op), source.types(source.results(op)));
        let copy =
            self.template.storage.add_op(InsertionPoint::End(block), descriptor, &operands, &types, source.origin(op));
        for (old, new) in source.results(op).zip(self.template.storage.results(copy)) {
            self.define(old, Operand::Internal(new));
        }
        for (old_region, new_region) in source.regions(op).zip(self.template.storage.regions(copy)) {
            for old_block in source.blocks(old_region) {
                let new_block = self.template.storage.add_block(new_region);
                for &param in source.params(old_block) {
                    let new_param = self.template.storage.add_param(new_block, source.ty(param));
                    self.define(param, Operand::Internal(new_param));
                }
                for nested in source.ops(old_block) {
                    self.copy_op(nested, new_block);
                }
            }
        }
    }
}

/// What a copy adds to each kind of id.
#[derive(Clone, Copy)]
struct Offsets {
    op: usize,
    value: usize,
    operand: usize,
    block: usize,
    region: usize,
}

impl Offsets {
    #[inline(always)]
    fn relocate_value(self, value: Value) -> Value {
        if value.0 >= CONSTANT { value } else { shift(value, self.value) }
    }

    #[inline(always)]
    fn resolve(self, operand: Operand, arguments: &[Value]) -> Value {
        match operand {
            Operand::Internal(value) => self.relocate_value(value),
            Operand::Argument(index) => arguments[index],
            Operand::Captured(value) => value,
        }
    }
}

#[inline(always)]
fn shift<T: EntityRef>(id: T, offset: usize) -> T {
    T::new(id.index() + offset)
}

#[inline(always)]
fn shift_link<T: EntityRef + ReservedValue>(link: PackedOption<T>, offset: usize) -> PackedOption<T> {
    if link.is_none() { link } else { link.map(|id| shift(id, offset)).into() }
}

#[inline(always)]
fn shift_range(range: Run, offset: usize) -> Run {
    Run { start: range.start + offset as u32, len: range.len }
}

impl Template {
    /// Takes a snapshot of `block`. Every value that it defines must have an index of at least `first_value_index`.
    pub fn new(source: &Function, block: Block, first_value_index: usize) -> Template {
        let template = Template { storage: Function::new(""), external_uses: Vec::new(), results: Vec::new() };
        let mapping = vec![None; source.value_bound() - first_value_index];
        let mut builder = TemplateBuilder { source, template, mapping, first_value_index };
        for (index, &param) in source.params(block).iter().enumerate() {
            builder.define(param, Operand::Argument(index));
        }
        for op in source.ops(block) {
            if source.next_op(op).is_some() {
                builder.copy_op(op, builder.template.storage.entry());
            } else {
                builder.template.results = source.operands(op).map(|value| builder.map_operand(value)).collect();
            }
        }
        builder.template
    }

    /// Copies the ops to `at`, with `arguments` for the block's parameters, and returns the operands of its terminator.
    ///
    /// `map_origin` converts the origin of each source op. A template that uses values from outside its block can only
    /// be copied into its source function.
    #[inline]
    pub fn instantiate(
        &self,
        function: &mut Function,
        at: InsertionPoint,
        arguments: &[Value],
        mut map_origin: impl FnMut(&mut Function, OpMetadata) -> OpMetadata,
    ) -> Values {
        // The entry block and the body of `storage` are not copied.
        let offsets = Offsets {
            op: function.ops.len(),
            value: function.values.len(),
            operand: function.uses.len(),
            block: function.blocks.len() - 1,
            region: function.regions.len() - 1,
        };
        let (storage, entry) = (&self.storage, self.storage.entry());
        let target_block = match at {
            InsertionPoint::End(block) => block.into(),
            InsertionPoint::Before(next) => function.ops[next].block,
        };
        for data in storage.ops.values() {
            let origin = map_origin(function, data.origin);
            function.ops.push(OpData {
                origin,
                operands: shift_range(data.operands, offsets.operand),
                results: shift_range(data.results, offsets.value),
                children: shift_range(data.children, if data.is_terminator { 0 } else { offsets.region }),
                block: if data.block == entry.into() { target_block } else { shift_link(data.block, offsets.block) },
                previous: shift_link(data.previous, offsets.op),
                next: shift_link(data.next, offsets.op),
                ..*data
            });
        }
        self.append_values(function, offsets, arguments);
        if storage.regions.len() > 1 {
            self.append_regions(function, offsets);
        }
        if let Some((first, last)) = storage.blocks[entry].first.expand().zip(storage.terminator(entry)) {
            function.link_op_range(shift(first, offsets.op), shift(last, offsets.op), at);
        }
        let mut results = Values::new();
        for &result in &self.results {
            results.push(offsets.resolve(result, arguments));
        }
        results
    }

    fn append_values(&self, function: &mut Function, offsets: Offsets, arguments: &[Value]) {
        for data in self.storage.values.values() {
            let def = match data.def {
                Def::Result(op) => Def::Result(shift(op, offsets.op)),
                Def::Param(block) => Def::Param(shift(block, offsets.block)),
                other => other,
            };
            function.values.push(ValueData { def, first_use: shift_link(data.first_use, offsets.operand), ..*data });
        }
        for data in self.storage.uses.values() {
            function.uses.push(UseData {
                value: offsets.relocate_value(data.value),
                user: shift(data.user, offsets.op),
                previous: shift_link(data.previous, offsets.operand),
                next: shift_link(data.next, offsets.operand),
            });
        }
        for &(position, operand) in &self.external_uses {
            let (position, value) = (shift(position, offsets.operand), offsets.resolve(operand, arguments));
            let next = function.link_use(position, value);
            let data = &mut function.uses[position];
            (data.value, data.next) = (value, next.into());
        }
    }

    fn append_regions(&self, function: &mut Function, offsets: Offsets) {
        for data in self.storage.blocks.values().skip(1) {
            function.blocks.push(BlockData {
                params: data.params.iter().map(|&param| shift(param, offsets.value)).collect(),
                first: shift_link(data.first, offsets.op),
                last: shift_link(data.last, offsets.op),
                region: shift_link(data.region, offsets.region),
                previous: shift_link(data.previous, offsets.block),
                next: shift_link(data.next, offsets.block),
                name: data.name,
            });
        }
        for data in self.storage.regions.values().skip(1) {
            function.regions.push(RegionData {
                first: shift_link(data.first, offsets.block),
                last: shift_link(data.last, offsets.block),
                owner: shift_link(data.owner, offsets.op),
            });
        }
    }
}
