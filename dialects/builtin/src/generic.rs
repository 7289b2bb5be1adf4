//! The `builtin` dialect: ops on values of any type, and addresses of globals.

use lanefold_ir::semantics::{ExecutionState, OpInvocation, ScalarValues};
use lanefold_ir::signature::Element;
use lanefold_ir::{
    Attr, AttrKind, Const, Effect, Function, OpDef, OpDescriptor, Registry, Role, Traits, Type, TypeClasses, Value,
    Values,
};

use crate::ops;
use crate::patterns::{ANY, bit, require};

pub fn register(registry: &mut Registry) {
    let (pointer, same) = (Element::Exact(Type::ptr(0)).scalar(), Element::Variable(0, TypeClasses::all()).scalar());
    let pack = OpDef::new("builtin.pack", &[], &[ANY]).with_more_operands("parts", ANY);
    let unpack =
        OpDef::new("builtin.unpack", &[("whole", ANY)], &[]).with_more_results(ANY).with_traits(Traits::CONSTRAINED);
    for (role, def) in [
        (Role::Pack, OpDef { fold: Some(fold_index), ..pack }),
        (Role::Unpack, OpDef { fold: Some(fold_unpack), ..unpack }),
    ] {
        let opcode = registry.add(def.with_semantics(regroup_scalars));
        registry.set_role(role, opcode);
    }
    registry.add(
        OpDef::new("builtin.poison_unless", &[("condition", bit().scalar()), ("value", same)], &[same]).with_semantics(
            |_, op| {
                let is_violated = &op.operands[0][0].poison | !&op.operands[0][0].bits;
                Ok(op.operands[1].iter().map(|scalar| scalar.clone().poison_if(&is_violated)).collect())
            },
        ),
    );
    registry.add(OpDef::new("builtin.address", &[], &[pointer]).with_attr("symbol", AttrKind::Symbol));
    registry.add(OpDef::new("builtin.data", &[], &[pointer]).with_attr("value", AttrKind::Any).with_check(|op| {
        require(
            get_data_elements(&op.descriptor.attrs.values()[0]).is_some(),
            "needs a string, or dense integers or floats",
        )
    }));
    let global = OpDef::new("builtin.global", &[], &[])
        .with_attr("symbol", AttrKind::Symbol)
        .with_attr("value", AttrKind::Any)
        .with_attr("linkage", AttrKind::Word(&["private", "public", "external"]))
        .with_attr("is_constant", AttrKind::Bool)
        .with_attr("align", AttrKind::Align);
    registry.add(global.with_effect(Effect::Writes).with_check(|op| {
        require(get_dense_elements(&op.descriptor.attrs.values()[1]).is_some(), "needs dense integers or floats")
    }));
}

/// Whether `function` is a list of a module's own ops that holds only `builtin.global` ops.
pub fn is_global_list(function: &Function) -> bool {
    let is_global = |op| function.opcode(op) == ops().global;
    function.ops(function.entry()).next().is_some_and(is_global)
        && function.live_ops().all(|op| {
            is_global(op) || function.opcode(op).is(Traits::FOREIGN) && function.opcode(op).is(Traits::TERMINATOR)
        })
}

/// The maximum number of elements of a `builtin.data`.
const MAX_DATA_ELEMENTS: usize = 1 << 24;

/// Returns the element type and the elements of the `value` of a `builtin.data`. A string ends in a zero byte.
pub fn get_data_elements(value: &Attr) -> Option<(Type, Vec<Const>)> {
    if let Attr::String(text) = value {
        return Some((
            Type::int(8),
            text.as_str().bytes().chain([0]).map(|byte| Const::from_bits(Type::int(8), byte)).collect(),
        ));
    }
    let (element, count, constants) = get_dense_elements(value).filter(|dense| dense.1 <= MAX_DATA_ELEMENTS)?;
    Some((element, constants.into_iter().cycle().take(count).collect()))
}

/// Returns the element type, the element count and the elements of the dense attribute `value`. A splat has one element.
pub fn get_dense_elements(value: &Attr) -> Option<(Type, usize, Vec<Const>)> {
    let [Attr::Type(ty), Attr::Array(elements)] = value.children() else { return None };
    let (count, element) = match ty.get_shape() {
        Some((shape, element)) => {
            (shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size.try_into().ok()?))?, element)
        }
        None => (ty.lanes().filter(|lanes| !lanes.scalable)?.min as usize, ty.element()),
    };
    let convert = |value: &Attr| match *value {
        Attr::Int(number) if element.is(TypeClasses::INT) => Some(Const::int(element, number)),
        Attr::Bool(value) if element == Type::bool() => Some(Const::bool(value)),
        Attr::Int(number) => Const::float(element, number as f64),
        Attr::Float(bits) => Const::float(element, f64::from_bits(bits)),
        _ => None,
    };
    let constants = elements.values().iter().map(convert).collect::<Option<Vec<_>>>()?;
    (element.is(TypeClasses::INT | TypeClasses::FLOAT) && [1, count].contains(&constants.len()))
        .then_some((element, count, constants))
}

/// The semantics of an op whose results have the scalars of its operands.
pub fn regroup_scalars(state: &mut ExecutionState, op: OpInvocation) -> Result<ScalarValues, String> {
    let list_widths = |types: &[Type]| {
        let scalars = types.iter().map(|&ty| state.scalars(ty)).collect::<Result<Vec<_>, _>>()?;
        scalars.into_iter().flatten().map(|ty| state.width(ty)).collect::<Result<Vec<_>, _>>()
    };
    require(
        list_widths(op.types)? == list_widths(op.results)?,
        "its operands and results have different representations",
    )?;
    Ok(op.operands.concat())
}

/// Converts a constant between `index` and `i64`.
fn fold_index(_: &Function, _: OpDescriptor, operands: &[Value], results: &[Type]) -> Option<Values> {
    let (&[operand], &[result]) = (operands, results) else { return None };
    let is_index_sized = |ty: Type| ty.is(TypeClasses::INDEX) || ty == Type::int(64);
    let constant = operand.as_const().filter(|constant| is_index_sized(constant.ty()) && is_index_sized(result))?;
    Some([Const::from_bits(result, constant.to_u64()?).into()].into())
}

fn fold_unpack(function: &Function, descriptor: OpDescriptor, operands: &[Value], results: &[Type]) -> Option<Values> {
    match function.defining_op(operands[0]) {
        Some(op) if function.opcode(op) == ops().generic_pack => {
            (function.types(function.operands(op))[..] == *results).then(|| function.collect_operands(op))
        }
        _ if operands[0] == Const::poison(function.ty(operands[0])).into() => {
            Some(results.iter().map(|&ty| Const::poison(ty).into()).collect())
        }
        _ => fold_index(function, descriptor, operands, results),
    }
}
