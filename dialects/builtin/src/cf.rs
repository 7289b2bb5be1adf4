//! The `cf` dialect: branches, and the structured ops that rules build.

use std::collections::HashSet;

use lanefold_ir::signature::Element;
use lanefold_ir::{Attr, AttrDef, AttrKind, Effect, Function, Op, OpDef, Registry, Role, Traits, Type, Types};

use crate::ops;
use crate::patterns::{ANY, INDEX, bit, require};

type StructureCheck = fn(&Function, Op) -> Result<(), String>;

pub fn register(registry: &mut Registry) {
    let (condition, index) = (("condition", bit().scalar()), INDEX.scalar());
    let define_terminator = |name: &str, operands: &[_], successors, check: StructureCheck| {
        OpDef { successors, check_structure: Some(check), ..OpDef::new(name, operands, &[]) }
            .with_traits(Traits::TERMINATOR)
    };
    let define_structured_op = |name: &str, operands: &[_], regions, check: StructureCheck| {
        OpDef { regions, check_structure: Some(check), ..OpDef::new(name, operands, &[]) }.with_more_results(ANY)
    };
    registry.add(define_terminator("cf.br", &[], Some(1), check_in_body).with_llvm("br"));
    registry.add(define_terminator("cf.cond_br", &[condition], Some(2), check_in_body).with_llvm("br"));
    registry.add(
        define_terminator("cf.switch", &[("value", index)], None, check_switch)
            .with_more_operands("cases", index)
            .with_llvm("switch"),
    );
    let define_call = |name: &str| {
        let call = OpDef::new(name, &[], &[]).with_more_operands("arguments", ANY).with_more_results(ANY);
        call.with_attr("callee", AttrKind::Symbol).with_effect(Effect::Writes)
    };
    registry.add(define_call("cf.call"));
    let address = ("address", Element::Exact(Type::ptr(0)).scalar());
    let indirect_call = OpDef::new("cf.indirect_call", &[address], &[]).with_more_operands("arguments", ANY);
    registry.add(indirect_call.with_more_results(ANY).with_effect(Effect::Writes));
    registry.add(define_call("cf.variadic_call").with_attr("fixed_count", AttrKind::Int).with_check(|op| {
        let is_valid =
            op.descriptor.attrs.values()[1].int().is_some_and(|count| (0..=op.operands.len() as i64).contains(&count));
        require(is_valid, "needs at least `fixed_count` arguments")
    }));

    let likely = AttrDef { name: "likely", kind: AttrKind::Int, default: Some(Attr::Int(50)) };
    let if_else =
        OpDef { attrs: vec![likely], ..define_structured_op("cf.if", &[condition], 2, check_if) }.with_check(|op| {
            require(matches!(op.descriptor.attrs.values()[0], Attr::Int(0..=100)), "needs `likely` to be a percentage")
        });
    let bounds = [("start", index), ("end", index), ("step", index)];
    let roles = [
        (
            Role::Return,
            define_terminator("cf.return", &[], Some(0), check_return)
                .with_more_operands("values", ANY)
                .with_llvm("ret"),
        ),
        (Role::Unreachable, define_terminator("cf.unreachable", &[], Some(0), check_in_body).with_llvm("unreachable")),
        (Role::If, if_else),
        // Its blocks may form a loop that does not terminate.
        (
            Role::Region,
            define_structured_op("cf.region", &[], 1, check_region)
                .with_effect(Effect::Writes)
                .with_traits(Traits::MULTI_BLOCK | Traits::CONDITIONAL),
        ),
        (
            Role::For,
            define_structured_op("cf.for", &bounds, 1, check_for)
                .with_more_operands("carries", ANY)
                .with_traits(Traits::LOOP),
        ),
        // The loop may not terminate, so it is never dead.
        (
            Role::Loop,
            define_structured_op("cf.loop", &[], 1, check_loop)
                .with_more_operands("carries", ANY)
                .with_effect(Effect::Writes)
                .with_traits(Traits::LOOP),
        ),
        (Role::Yield, define_terminator("cf.yield", &[], Some(0), check_in_region).with_more_operands("values", ANY)),
    ];
    for (role, def) in roles {
        let opcode = registry.add(def);
        registry.set_role(role, opcode);
    }
}

fn is_nested(function: &Function, op: Op) -> bool {
    function.block_of(op).and_then(|block| function.owner(block)).is_some()
}

fn check_in_body(function: &Function, op: Op) -> Result<(), String> {
    let is_in_graph = function.parent(op).is_none_or(|parent| function.opcode(parent).is(Traits::MULTI_BLOCK));
    require(is_in_graph, "cannot end an op's region: use `cf.yield`")
}

fn check_in_region(function: &Function, op: Op) -> Result<(), String> {
    require(is_nested(function, op), "can only end an op's region")
}

fn check_switch(function: &Function, op: Op) -> Result<(), String> {
    require(
        function.successors(op).len() == function.operands(op).len(),
        "needs a default, then a successor for each case",
    )?;
    let mut seen = HashSet::new();
    let is_distinct_constant =
        |case: lanefold_ir::Value| case.as_const().and_then(|case| case.bits()).is_some_and(|bits| seen.insert(bits));
    require(function.operands(op).skip(1).all(is_distinct_constant), "needs its cases to be distinct numbers")
}

fn check_same_types(description: &str, actual: &[Type], expected: &[Type]) -> Result<(), String> {
    if actual == expected { Ok(()) } else { Err(format!("{description} {actual:?}, but {expected:?} is expected")) }
}

fn check_return(function: &Function, op: Op) -> Result<(), String> {
    require(!is_nested(function, op), "cannot end an op's region: use `cf.yield`")?;
    check_same_types("returns", &function.types(function.operands(op)), &function.results)
}

/// Checks that each region takes `leading_params` followed by the loop-carried values, and yields `leading_yields`
/// followed by the op's result types. The loop-carried values are the variadic operands.
fn check_regions(function: &Function, op: Op, leading_params: &[Type], leading_yields: &[Type]) -> Result<(), String> {
    let signature = &function.opcode(op).def().signature;
    let (iter_args, results) =
        (function.types(function.operands(op).skip(signature.operands.len())), function.types(function.results(op)));
    if signature.more_operands.is_some() {
        check_same_types("has the results", &results, &iter_args)?;
    }
    let concat_types = |first: &[Type], rest: &Types| [first, rest].concat();
    for block in function.regions(op).flat_map(|region| function.blocks(region)) {
        let params = function.types(function.params(block).iter().copied());
        check_same_types("has a region that takes", &params, &concat_types(leading_params, &iter_args))?;
        let terminator =
            function.terminator(block).filter(|&terminator| function.opcode(terminator) == ops().region_end);
        let yielded = function.types(function.operands(terminator.ok_or("needs each region to end in `cf.yield`")?));
        check_same_types("has a region that yields", &yielded, &concat_types(leading_yields, &results))?;
    }
    Ok(())
}

fn check_if(function: &Function, op: Op) -> Result<(), String> {
    check_regions(function, op, &[], &[])
}

fn check_for(function: &Function, op: Op) -> Result<(), String> {
    check_regions(function, op, &[function.ty(function.operand(op, 0))], &[])
}

fn check_loop(function: &Function, op: Op) -> Result<(), String> {
    check_regions(function, op, &[], &[Type::bool()])
}

fn check_region(function: &Function, op: Op) -> Result<(), String> {
    let (region, results) =
        (function.collect_region_types(op, Some(ops().region_end)).remove(0), function.types(function.results(op)));
    check_same_types("has a region that takes", &region.parameters, &[])?;
    region.yields.iter().try_for_each(|yielded| check_same_types("has a region that yields", yielded, &results))
}
