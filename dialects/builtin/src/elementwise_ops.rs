//! The ops that derive from the table of elementwise ops.

use lanefold_ir::signature::{Element, TypePattern};
use lanefold_ir::{AttrKind, Effect, Flags, OpDef, Registry, Traits, TypeClasses, Typing};

use crate::elementwise::{ElementwiseOp, ElementwiseSpec, FLOAT_PREDICATES, SignatureShape, TABLE, Width};
use crate::patterns::{NOT_VECTOR, bit, evl, mask, require, t, u};
use crate::{classify, fold};

pub fn define_ops() -> impl Iterator<Item = OpDef> {
    let plain_ops = TABLE.iter().flat_map(|spec| {
        [
            define_unpredicated_op(spec, "scalar", Element::scalar),
            define_unpredicated_op(spec, "vector", Element::vector),
        ]
    });
    plain_ops
        .chain(TABLE.iter().filter_map(define_predicated_op))
        .chain(TABLE.iter().filter_map(define_reductions).flatten())
}

pub fn add_groups(registry: &mut Registry) {
    let list_names = |filter: fn(&ElementwiseSpec) -> bool| {
        TABLE.iter().filter(move |spec| filter(spec)).map(|spec| spec.lane.name())
    };
    registry.set_parallel_dialects(&["scalar", "vector", "vp"]);
    registry.add_group("lanewise", list_names(|_| true));
    registry.add_group("predicable", list_names(|spec| spec.llvm_vp != Some("")));
    registry.add_group("reductions", list_names(|spec| spec.reduction.is_some()));
}

/// Defines the op for `spec` in `dialect`, without an LLVM spelling. `to_pattern` makes its types scalars or vectors.
fn define_base_op(spec: &ElementwiseSpec, dialect: &str, to_pattern: fn(Element) -> TypePattern) -> OpDef {
    let name = [dialect, ".", spec.lane.name()].concat();
    // The scalar `select` and `freeze` also accept aggregate types.
    let widen_classes = |type_classes| if dialect == "scalar" { type_classes } else { TypeClasses::LANE };
    let mut def = match spec.form {
        SignatureShape::SameType(1, _) if spec.lane == ElementwiseOp::Freeze => {
            let value = to_pattern(t(widen_classes(NOT_VECTOR)));
            OpDef::new(name, &[("a", value)], &[value]).with_traits(Traits::DISTINCT)
        }
        SignatureShape::SameType(count, type_classes) => {
            let value = to_pattern(t(type_classes));
            OpDef::new(name, &[("a", value), ("b", value), ("c", value)][..count], &[value])
        }
        SignatureShape::Cast(from, to, _) => OpDef::new(name, &[("a", to_pattern(t(from)))], &[to_pattern(u(to))]),
        SignatureShape::Compare(type_classes, predicates) => {
            let value = to_pattern(t(type_classes));
            OpDef::new(name, &[("a", value), ("b", value)], &[to_pattern(bit())])
                .with_attr("predicate", AttrKind::Word(predicates))
        }
        SignatureShape::Classify => OpDef::new(name, &[("a", to_pattern(t(TypeClasses::FLOAT)))], &[to_pattern(bit())])
            .with_attr("classes", AttrKind::Int),
        SignatureShape::Select => {
            let value = to_pattern(t(widen_classes(TypeClasses::all())));
            OpDef::new(name, &[("condition", to_pattern(bit())), ("a", value), ("b", value)], &[value])
        }
    };
    def.check_types = match (spec.form, spec.lane) {
        (SignatureShape::Cast(.., Width::Narrower), _) => {
            Some(|op| require(get_cast_widths(op).0 > get_cast_widths(op).1, "needs a narrower result"))
        }
        (SignatureShape::Cast(.., Width::Wider), _) => {
            Some(|op| require(get_cast_widths(op).0 < get_cast_widths(op).1, "needs a wider result"))
        }
        (_, ElementwiseOp::Bswap) => {
            Some(|op| require(get_cast_widths(op).0.is_multiple_of(16), "needs an even number of bytes"))
        }
        (_, ElementwiseOp::Addrspacecast) => {
            Some(|op| require(op.operands != op.results, "needs another address space"))
        }
        (_, ElementwiseOp::IsFpclass) => Some(|op| {
            let classes = op.descriptor.attrs.values()[0].int();
            require(matches!(classes, Some(0..1024)), "needs its `classes` to be below 1024")
        }),
        _ => None,
    };
    def.neutral = spec.neutral;
    def.with_effect(if spec.may_trap { Effect::Traps } else { Effect::Pure }).with_traits(if spec.is_commutative {
        Traits::COMMUTATIVE
    } else {
        Traits::empty()
    })
}

fn get_cast_widths(op: Typing) -> (u32, u32) {
    (op.operands[0].lane_bits().unwrap_or(0), op.results[0].lane_bits().unwrap_or(0))
}

/// Returns the overload suffix and argument template of the intrinsic for `spec`.
fn get_call_suffix(spec: &ElementwiseSpec) -> &'static str {
    match spec.form {
        SignatureShape::Cast(..) => ".{r}.{0}",
        SignatureShape::Compare(..) => ".{0}(_, _, metadata $predicate)",
        SignatureShape::Classify => ".{0}(_, i32 $classes)",
        _ if spec.flags == Flags::MIN_POISON => ".{r}(_, i1 $min_poison)",
        _ if spec.flags == Flags::ZERO_POISON => ".{r}(_, i1 $zero_poison)",
        _ => ".{r}",
    }
}

fn define_unpredicated_op(spec: &ElementwiseSpec, dialect: &str, to_pattern: fn(Element) -> TypePattern) -> OpDef {
    let spelling =
        spec.llvm.strip_prefix('@').map_or(spec.llvm.into(), |name| ["@llvm.", name, get_call_suffix(spec)].concat());
    let is_scaling = dialect == "scalar"
        && matches!(spec.lane, ElementwiseOp::Mul | ElementwiseOp::Shl | ElementwiseOp::Trunc | ElementwiseOp::Zext);
    OpDef {
        fold: Some(fold::fold_elementwise),
        classify: is_scaling.then_some(classify::classify_vscale_multiple),
        ..define_base_op(spec, dialect, to_pattern)
    }
    .with_flags(spec.flags)
    .with_llvm(spelling)
}

fn define_predicated_op(spec: &ElementwiseSpec) -> Option<OpDef> {
    let name = Some(spec.llvm_vp.unwrap_or(spec.llvm.trim_start_matches('@'))).filter(|name| !name.is_empty())?;
    // A call can carry only fast-math flags on a floating-point result, and the flags that are passed as arguments.
    let fast = if spec.lane == ElementwiseOp::Fcmp { Flags::empty() } else { Flags::FAST };
    let mut def = define_base_op(spec, "vp", Element::vector)
        .with_flags(spec.flags & (fast | Flags::MIN_POISON | Flags::ZERO_POISON))
        .with_llvm(["@llvm.vp.", name, get_call_suffix(spec)].concat());
    if let (ElementwiseOp::Fcmp, [predicate]) = (spec.lane, &mut def.attrs[..]) {
        // The VP intrinsic does not support the predicates `false` and `true`.
        predicate.kind = AttrKind::Word(&FLOAT_PREDICATES[1..FLOAT_PREDICATES.len() - 1]);
    }
    def.signature.operands.extend([mask(), evl()].map(|(name, ty)| lanefold_ir::signature::Operand { name, ty }));
    Some(OpDef { predicate_operands: 2, ..def })
}

fn define_reductions(spec: &ElementwiseSpec) -> Option<[OpDef; 2]> {
    let (Some(llvm), SignatureShape::SameType(_, type_classes)) = (spec.reduction, spec.form) else { return None };
    let (start, lanes) = (("start", t(type_classes).scalar()), ("a", t(type_classes).vector()));
    let define = |dialect: &str, operands: &[_], overload: &str| {
        OpDef::new([dialect, ".reduce.", spec.lane.name()].concat(), operands, &[start.1])
            .with_flags(spec.flags & Flags::FAST)
            .with_llvm(["@llvm.", dialect, ".reduce.", llvm, overload].concat())
    };
    // An ordered reduction takes its start value as an operand.
    let is_ordered = matches!(spec.lane, ElementwiseOp::Fadd | ElementwiseOp::Fmul);
    let unpredicated =
        if is_ordered { define("vector", &[start, lanes], ".{1}") } else { define("vector", &[lanes], ".{0}") };
    Some([unpredicated, define("vp", &[start, lanes, mask(), evl()], ".{1}")])
}
