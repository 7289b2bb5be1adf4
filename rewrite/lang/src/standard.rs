//! The native functions that every library has.

use lanefold_ir::{
    Attr, AttrKind, Const, ConstKind, Diagnostic, Effect, ElementCount, Flags, Function, InsertionPoint,
    METADATA_POLICIES, MetadataPolicy, MetadataSubject, Op, OpDescriptor, OpMetadata, Opcode, OperandKind, Symbol,
    Transforms, Type, TypeClasses, TypeKind, Typing, Value, Values,
};
use num_bigint::BigInt;

use crate::convert::{AnyInt, AnyList, MetadataKinds};
use crate::{Fact, Legality, MatchContext, Reach, RegionBlock, RuleValue, TypeOf, Variadic, native_functions};

/// The functions that read only their arguments and return a value that is costly to construct. A call with literal
/// arguments is evaluated when the rule is resolved.
pub(crate) const CONSTANT_FOLDED: [&str; 4] = ["constant", "metadata", "metadata_about", "speculated_metadata"];

pub(crate) fn collect_standard_functions() -> impl Iterator<Item = Fact> {
    collect_type_queries().chain(collect_utilities()).chain(collect_constant_queries()).chain(collect_context_queries())
}

fn collect_type_queries() -> impl Iterator<Item = Fact> {
    native_functions!(Reach::Shape, |context| {
        /// the type of a value
        fn r#type(x: TypeOf) -> Type {
            x.0
        }
        /// the element type of a vector; a scalar type is its own
        fn element(t: TypeOf) -> Type {
            t.0.element()
        }
        /// the lane count; 1 for a scalar
        fn lanes(t: TypeOf) -> ElementCount {
            t.0.lanes().unwrap_or(ElementCount::fixed(1))
        }
        /// a lane count with `vscale` taken as 1
        fn min_lanes(n: ElementCount) -> u32 {
            n.min
        }
        /// whether a lane count, a type or the type of a value depends on `vscale`
        fn scalable(t: RuleValue) -> bool {
            match t {
                RuleValue::Int(_) | RuleValue::Symbolic(_) => false,
                RuleValue::Scalable(_) => true,
                _ => context.layout().body(context.type_of(&t)?).is_scalable(),
            }
        }
        /// the width of a scalar or vector, with `vscale` taken as 1
        fn bits(t: TypeOf) -> u64 {
            context.layout().bits(t.0).ok_or_else(|| describe_unsized(t.0))?
        }
        /// the ABI alignment of a scalar or vector, in bytes
        fn abi_align(t: TypeOf) -> u64 {
            context.layout().align(t.0).ok_or_else(|| describe_unsized(t.0))?
        }
        /// the address space of a pointer, or of a vector of pointers
        fn address_space(t: TypeOf) -> u32 {
            if let TypeKind::Ptr(space) = t.0.element().kind() {
                *space
            } else {
                RuleValue::Type(t.0).report_mismatch("a pointer")?
            }
        }
        /// the integer type of that width
        fn int(bits: u32) -> Type {
            if !(1..=Type::MAX_INT_BITS).contains(&bits) {
                return Err(format!("there is no integer type of {bits} bits"));
            }
            Type::int(bits)
        }
        /// the struct type with those fields
        fn r#struct(types: Variadic<Type>) -> Type {
            Type::record(&types.0)
        }
        /// the array type of `n` elements
        fn array(n: u64, t: Type) -> Type {
            Type::new(&TypeKind::Array(n, t))
        }
        /// the declared or MLIR type of that name, with those parameters
        fn declared_type(name: Symbol, parameters: Variadic<RuleValue>) -> Type {
            let declaration = context.library().registry.find_type_declaration(name.as_str());
            let declaration = declaration.ok_or_else(|| format!("there is no declared type `{name}`"))?;
            let ty = declaration.instantiate(&crate::attribute::convert_parameters(declaration, &parameters.0)?)?;
            context.library().check_type(ty).map(|()| ty)?
        }
        /// the name of a declared or MLIR type, such as "tensor"; empty for any other type
        fn type_name(t: TypeOf) -> Symbol {
            match t.0.kind() {
                TypeKind::Declared(declaration, _) => declaration.name(),
                kind => Symbol::new(if *kind == TypeKind::Index { "index" } else { "" }),
            }
        }
        /// the offset and then the strides of a memref with a `strided` layout, each if it is static; else `None`
        fn strided_layout(t: TypeOf) -> Option<Vec<Option<i64>>> {
            t.0.get_strided_layout()
        }
        /// the parameters of a declared or MLIR type
        fn type_parameters(t: TypeOf) -> Vec<RuleValue> {
            t.0.get_parameters().map_or(&[][..], |entry| entry.1).iter().map(RuleValue::from).collect()
        }
        /// the types of the parts that a declared or MLIR type is made of
        fn representation(t: TypeOf) -> Vec<Type> {
            context.library().get_representation(t.0)?.to_vec()
        }
        /// the type of a struct's field
        fn field(t: TypeOf, index: u64) -> Type {
            context.layout().body(t.0).field(index).ok_or("there is no such field")?
        }
        /// whether it is a vector type, or a value of one
        fn is_vector(t: RuleValue) -> bool {
            matches!(t, RuleValue::Type(_) | RuleValue::Value(_)) && context.type_of(&t)?.is(TypeClasses::VECTOR)
        }
        /// whether it is an integer, or a vector of integers
        fn is_int(t: TypeOf) -> bool {
            t.0.element().is(TypeClasses::INT)
        }
        /// whether it is a float, or a vector of floats
        fn is_float(t: TypeOf) -> bool {
            t.0.element().is(TypeClasses::FLOAT)
        }
        /// whether it is a pointer, or a vector of pointers
        fn is_ptr(t: TypeOf) -> bool {
            t.0.element().is(TypeClasses::PTR)
        }
        /// whether the module's byte order is big-endian
        fn big_endian() -> bool {
            context.layout().big_endian
        }
        /// the address space of the module's stack
        fn stack_space() -> u32 {
            context.layout().stack_space
        }
        /// whether a value is a constant with every bit clear
        fn is_zero(x: Value) -> bool {
            context.function().class(x) == OperandKind::Zero
        }
        /// whether a value is a constant with every bit set
        fn is_ones(x: Value) -> bool {
            context.function().class(x) == OperandKind::Ones
        }
        /// whether a value is a constant
        fn is_constant(x: Value) -> bool {
            context.function().class(x).is_constant()
        }
        /// whether a vector's lanes are known to be equal
        fn is_splat(x: Value) -> bool {
            context.function().class(x).is_splat()
        }
        /// whether an explicit vector length is known to cover `n` lanes
        fn is_full(evl: Value, n: ElementCount) -> bool {
            match evl.as_const().and_then(Const::to_u64) {
                Some(count) => !n.scalable && count == u64::from(n.min),
                None => n.scalable && context.function().class(evl) == OperandKind::Scaled(n.min),
            }
        }
        /// whether the target accepts some form of the op, or a rule of yours matches it
        fn has_support(op: Opcode) -> bool {
            context.library().has_support(context.environment(), op)
        }
        /// whether the run has a target
        fn has_target() -> bool {
            context.environment().target.is_some()
        }
        /// the types that the target splits a type into; empty if it keeps the type
        fn parts(t: TypeOf) -> Vec<Type> {
            let conversion = context.library().conversion(context.environment(), t.0);
            conversion
                .map_err(|error| Diagnostic::from(error).to_string())?
                .map_or_else(Vec::new, |it| it.parts.to_vec())
        }
    })
    .into_iter()
}

fn collect_utilities() -> impl Iterator<Item = Fact> {
    native_functions!(Reach::Shape, |context| {
        /// whether it is an `Int` rather than a value of the program
        fn is_number(x: RuleValue) -> bool {
            x.is_number()
        }
        /// the constant of a type from a literal, or from a list of lanes
        fn constant(t: Type, x: RuleValue) -> Value {
            x.to_constant(t)?.into()
        }
        /// whether an op is unsafe to speculate
        fn traps(op: Opcode) -> bool {
            op.def().effect > Effect::Pure
        }
        /// the operand of an op that leaves the other operand unchanged
        fn neutral(op: Opcode, t: Type, flags: Flags) -> Value {
            let get_neutral = op.def().neutral.ok_or_else(|| format!("`{op}` has no neutral element"))?;
            if t.lane_bits().is_some() {
                get_neutral(t, flags).into()
            } else {
                RuleValue::Type(t).report_mismatch("a type of numbers")?
            }
        }
        /// those kinds of the matched op's metadata, to carry over; with none, all
        fn metadata(kinds: Variadic<Symbol>) -> MetadataKinds {
            let keys = kinds.0.iter().map(|kind| Symbol::new(&["!", kind.as_str()].concat()));
            MetadataKinds((!kinds.0.is_empty()).then(|| keys.collect()))
        }
        /// the kinds of metadata that describe an "access", a "result" or an "op"
        fn metadata_about(subject: Symbol) -> MetadataKinds {
            match subject.as_str().parse::<MetadataSubject>() {
                Ok(subject) => select_metadata(|policy| policy.subject == subject),
                Err(_) => RuleValue::Symbol(subject).report_mismatch("\"access\", \"result\" or \"op\"")?,
            }
        }
        /// the kinds of metadata that stay valid where the matched op did not execute
        fn speculated_metadata() -> MetadataKinds {
            select_metadata(|policy| policy.survives.contains(Transforms::SPECULATE))
        }
        /// whether it is a list or a tuple
        fn is_list(x: RuleValue) -> bool {
            matches!(x, RuleValue::List(_))
        }
        /// the concatenation of those strings, numbers and types
        fn text(parts: Variadic<RuleValue>) -> Symbol {
            Symbol::new(&concatenate(&parts.0))
        }
        /// the op whose name is the concatenation of those strings
        fn op_named(parts: Variadic<RuleValue>) -> Opcode {
            let name = concatenate(&parts.0);
            context.library().registry.get(&name).ok_or_else(|| format!("there is no op `{name}`"))?
        }
        /// whether the text of `string` starts with that of `start`
        fn starts_with(string: RuleValue, start: RuleValue) -> bool {
            match (&string, &start) {
                (RuleValue::Symbol(string), RuleValue::Symbol(start)) => string.as_str().starts_with(start.as_str()),
                _ => concatenate(&[string]).starts_with(&concatenate(&[start])),
            }
        }
        /// the argument, whose uses are then checked only when a rule is applied
        fn untyped(x: RuleValue) -> RuleValue {
            x
        }
        /// whether it is a string
        fn is_string(x: RuleValue) -> bool {
            matches!(x, RuleValue::Symbol(_))
        }
        /// the number of items
        fn len(list: AnyList) -> usize {
            list.0.len()
        }
        /// whether some item is true
        fn any(list: Vec<bool>) -> bool {
            list.contains(&true)
        }
        /// whether every item is true
        fn all(list: Vec<bool>) -> bool {
            !list.contains(&false)
        }
        /// the lesser number
        fn min(a: AnyInt, b: AnyInt) -> AnyInt {
            if is_less(&b.0, &a.0)? { b } else { a }
        }
        /// the greater number
        fn max(a: AnyInt, b: AnyInt) -> AnyInt {
            if is_less(&a.0, &b.0)? { b } else { a }
        }
        /// the index of the highest set bit of a positive number
        fn log2(n: BigInt) -> u64 {
            n.bits().saturating_sub(1)
        }
    })
    .into_iter()
}

fn collect_constant_queries() -> impl Iterator<Item = Fact> {
    native_functions!(Reach::Constants, |context| {
        /// the number in an integer constant or splat
        fn unsigned(c: Value) -> BigInt {
            require_integer(c)?.bits().cloned().map(BigInt::from).unwrap_or_default()
        }
        /// the same, in two's complement
        fn signed(c: Value) -> BigInt {
            require_integer(c)?.signed().unwrap_or_default()
        }
        /// whether it is an integer constant or splat, and not poison
        fn is_number_constant(x: RuleValue) -> bool {
            x.as_value().and_then(get_integer_constant).is_some()
        }
        /// whether the matched op has only constant operands, and folds to a constant
        fn folds() -> bool {
            context.root().is_some_and(|op| can_constant_fold(context.function(), op))
        }
        /// whether the target accepts the op on operands of those types
        fn accepts(op: Opcode, types: Variadic<Type>) -> bool {
            is_legal(context, op, &types.0)?
        }
        /// whether a value is the constant poison
        fn is_poison(x: Value) -> bool {
            x.as_const().is_some_and(|constant| *constant.kind() == ConstKind::Poison)
        }
    })
    .into_iter()
}

fn collect_context_queries() -> impl Iterator<Item = Fact> {
    native_functions!(Reach::Context, |context| {
        /// whether a value has exactly one use
        fn one_use(x: Value) -> bool {
            context.function().users(x).take(2).count() == 1 || !context.environment().counts_uses
        }
        /// the innermost op with that opcode that contains the matched op
        fn enclosing(op: Opcode) -> Op {
            find_ancestor(context, op).ok_or_else(|| format!("the matched op is in no `{op}`"))?
        }
        /// whether an op with that opcode contains the matched op
        fn is_in(op: Opcode) -> bool {
            find_ancestor(context, op).is_some()
        }
        /// the matched op
        fn matched() -> Op {
            context.root().ok_or("no op is matched here")?
        }
        /// the operands of an op, or of the op that defines a value
        fn operands(x: Op) -> Vec<Value> {
            context.function().operands(x).collect()
        }
        /// its results
        fn results(x: Op) -> Vec<Value> {
            context.function().results(x).collect()
        }
        /// one of its operands
        fn operand(x: Op, index: usize) -> Value {
            let function = context.function();
            if index >= function.operands(x).len() {
                return Err(format!("`{}` has no operand {index} here", function.opcode(x)));
            }
            function.operand(x, index)
        }
        /// its first result
        fn result(x: Op) -> Value {
            context.function().results(x).next().ok_or("this op has no result")?
        }
        /// its flags
        fn flags_of(x: Op) -> Flags {
            context.function().descriptor(x).flags
        }
        /// whether an op, or the op that defines a value, has that opcode
        fn is_a(x: RuleValue, op: Opcode) -> bool {
            let function = context.function();
            let candidate =
                if let RuleValue::Value(value) = x { function.defining_op(value) } else { Some(x.to_op(function)?) };
            candidate.is_some_and(|candidate| function.opcode(candidate) == op)
        }
        /// the parent op, whose region contains an op
        fn owner(x: Op) -> Op {
            context.function().parent(x).ok_or("this op has no parent op")?
        }
        /// whether an op has a parent op
        fn has_owner(x: Op) -> bool {
            context.function().parent(x).is_some()
        }
        /// the ops with that opcode directly in the regions of an op
        fn children(owner: Op, op: Opcode) -> Vec<Op> {
            let (function, mut children) = (context.function(), Vec::new());
            for block in function.regions(owner).flat_map(|region| function.blocks(region)) {
                children.extend(function.ops(block).filter(|&child| function.opcode(child) == op));
            }
            children
        }
        /// the next op in the same block
        fn op_after(x: Op) -> Op {
            context.function().next_op(x).ok_or("no op follows")?
        }
        /// the first op of a region
        fn first_of(region: RegionBlock) -> Op {
            context.function().ops(region.0).next().ok_or("the region is empty")?
        }
        /// whether a value is defined in a region of an op
        fn is_inside(x: Value, owner: Op) -> bool {
            context.function().is_defined_inside(owner, x)
        }
        /// whether an op, or one nested in it, writes memory or may not terminate
        fn has_effect(x: Op) -> bool {
            context.function().effect(x) == Effect::Writes
        }
        /// the ops that use a value
        fn users(x: Value) -> Vec<Op> {
            context.function().users(x).collect()
        }
        /// an attribute of an op
        fn attribute(x: Op, name: Symbol) -> RuleValue {
            let (descriptor, def) = (context.function().descriptor(x), context.function().opcode(x).def());
            let index =
                def.attr_index(name.as_str()).ok_or_else(|| format!("`{}` has no attribute `{name}`", def.name))?;
            RuleValue::from_attr(&descriptor.attrs.values()[index], def.attrs[index].kind)
        }
        /// the previous op in the same block
        fn op_before(x: Op) -> Option<Op> {
            context.function().previous_op(x)
        }
        /// whether every path to the second op passes the first
        fn dominates(first: Op, second: Op) -> bool {
            context.function().dominates(first, second)
        }
        /// whether a value can be used just before an op
        fn is_available(x: Value, position: Op) -> bool {
            context.function().is_available(x, position)
        }
        /// the name of an op; for an undeclared op of MLIR, its name there
        fn op_name(x: Op) -> Symbol {
            Symbol::new(context.function().get_foreign_name(x).unwrap_or(context.function().opcode(x).name()))
        }
        /// the regions of an op
        fn regions_of(x: Op) -> Vec<RegionBlock> {
            context
                .function()
                .regions(x)
                .filter_map(|region| context.function().blocks(region).next())
                .map(RegionBlock)
                .collect()
        }
        /// the parameters of a region
        fn parameters_of(region: RegionBlock) -> Vec<Value> {
            context.function().params(region.0).to_vec()
        }
        /// the ops in the regions of an op, at any depth
        fn nested_ops(x: Op) -> Vec<Op> {
            context.function().collect_nested_ops(x)
        }
        /// whether an op, and every op nested in it, only computes its results
        fn is_pure(x: Op) -> bool {
            context.function().effect(x) == Effect::Pure
        }
        /// the name of the function that is being rewritten
        fn current_function() -> Symbol {
            Symbol::new(&context.function().name)
        }
        /// whether two values are identical
        fn same(x: Value, y: Value) -> bool {
            x == y
        }
    })
    .into_iter()
}

fn describe_unsized(ty: Type) -> String {
    format!("`{ty}` is not a scalar or a vector")
}

fn select_metadata(is_selected: impl Fn(&MetadataPolicy) -> bool) -> MetadataKinds {
    let policies = METADATA_POLICIES.iter().filter(|policy| is_selected(policy));
    MetadataKinds(Some(policies.map(|policy| Symbol::new(policy.key)).collect()))
}

fn concatenate(parts: &[RuleValue]) -> String {
    let format_part = |part: &RuleValue| match part {
        RuleValue::Symbol(text) => text.to_string(),
        RuleValue::Symbolic(_) if let Ok(number) = part.number() => number.to_string(),
        _ => part.to_string(),
    };
    parts.iter().map(format_part).collect()
}

fn is_less(left: &RuleValue, right: &RuleValue) -> Result<bool, String> {
    if let (RuleValue::Int(left), RuleValue::Int(right)) = (left, right) {
        Ok(left < right)
    } else {
        Ok(left.number()? < right.number()?)
    }
}

fn get_integer_constant(value: Value) -> Option<Const> {
    value.as_const().filter(|constant| {
        constant.ty().element().is(TypeClasses::INT | TypeClasses::INDEX) && constant.bits().is_some()
    })
}

fn require_integer(value: Value) -> Result<Const, String> {
    let expected = "an integer constant (test it with `is_number_constant`)";
    get_integer_constant(value).map_or_else(|| RuleValue::Value(value).report_mismatch(expected), Ok)
}

fn can_constant_fold(function: &Function, op: Op) -> bool {
    let (operands, results): (Values, _) = (function.operands(op).collect(), function.types(function.results(op)));
    let fold = function.opcode(op).def().fold.filter(|_| operands.iter().all(|operand| operand.as_const().is_some()));
    fold.is_some_and(|fold| fold(function, function.descriptor(op), &operands, &results).is_some())
}

fn is_legal(context: &MatchContext, opcode: Opcode, operand_types: &[Type]) -> Result<bool, String> {
    let attrs = opcode.def().attrs.iter().map(|attr| (attr.kind == AttrKind::Align).then_some(Attr::Int(1)));
    let descriptor = OpDescriptor { attrs: opcode.def().complete_attrs(attrs)?, ..opcode.into() };
    let (mut function, results) = (Function::new(""), descriptor.infer(operand_types)?);
    Typing { descriptor, operands: operand_types, results: &results }.check()?;
    let entry = function.entry();
    let operands: Values = operand_types.iter().map(|&ty| function.add_param(entry, ty)).collect();
    let op = function.add_op(InsertionPoint::End(entry), descriptor, &operands, &results, OpMetadata::default());
    let legality = context.library().check_legality(context.environment(), &mut function, op);
    Ok(matches!(legality.map_err(|error| Diagnostic::from(error).to_string())?, Legality::Legal(_)))
}

fn find_ancestor(context: &MatchContext, opcode: Opcode) -> Option<Op> {
    let function = context.function();
    function.ancestors(context.root()?).find(|&op| function.opcode(op) == opcode)
}
