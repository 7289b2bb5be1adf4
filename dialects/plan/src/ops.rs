//! The op definitions.

use std::sync::LazyLock;

use lanefold_ir::signature::Element;
use lanefold_ir::{Attr, AttrDef, AttrKind, Effect, OpDef, Opcode, Registry, Symbol, Traits, Type, TypeClasses};

use crate::{flatten, verify};

/// How far the rules have transformed a `plan.loop`.
const STAGES: &[&str] = &["copied", "counted", "chosen", "checked"];
/// How the iterations that do not fill a vector are executed.
const TAIL_STYLES: &[&str] = &["scalar", "epilogue", "mask", "lane_mask", "lane_mask_control", "evl"];

/// The opcodes of the dialect.
#[derive(Clone, Copy)]
pub struct PlanOps {
    /// `plan.loop`: the loop that is being vectorized.
    pub plan_loop: Opcode,
    /// `plan.repeat`: a loop that runs at least once.
    pub do_while: Opcode,
    /// `plan.lanes`: runs its region once for each active lane.
    pub replicate: Opcode,
    /// `plan.when`: runs its region if a condition holds.
    pub if_then: Opcode,
    /// `plan.carry`: a loop-carried value.
    pub phi: Opcode,
    /// `plan.next`: sets the value of a phi in the next iteration.
    pub set_backedge_value: Opcode,
    /// `plan.again`: the condition for another iteration.
    pub condition: Opcode,
    /// `plan.linear`: `start + step * iteration`.
    pub induction: Opcode,
    /// `plan.lane`: the current lane of a vector.
    pub extract_lane: Opcode,
    /// `plan.all`: the vector of a value in every lane.
    pub build_vector: Opcode,
}

impl PlanOps {
    fn to_array(self) -> [Opcode; 10] {
        [
            self.plan_loop,
            self.do_while,
            self.replicate,
            self.if_then,
            self.phi,
            self.set_backedge_value,
            self.condition,
            self.induction,
            self.extract_lane,
            self.build_vector,
        ]
    }

    /// Whether `opcode` is one of these.
    pub fn contains(&self, opcode: Opcode) -> bool {
        self.to_array().contains(&opcode)
    }
}

/// The opcodes of the dialect.
#[inline]
pub fn plan_ops() -> &'static PlanOps {
    static OPS: LazyLock<PlanOps> = LazyLock::new(define_ops);
    &OPS
}

/// Adds the dialect to `registry`.
pub fn register(registry: &mut Registry) {
    for opcode in plan_ops().to_array() {
        registry.include(opcode);
    }
}

fn define_integer_attribute(name: &'static str, default: i64) -> AttrDef {
    AttrDef { name, kind: AttrKind::Int, default: Some(Attr::Int(default)) }
}

fn define_keyword_attribute(name: &'static str, keywords: &'static [&'static str]) -> AttrDef {
    AttrDef { name, kind: AttrKind::Word(keywords), default: Some(Attr::Word(Symbol::new(keywords[0]))) }
}

fn define_loop() -> OpDef {
    let (boolean, count) = (Element::Exact(Type::bool()).scalar(), Element::Exact(Type::int(64)).scalar());
    let any = Element::Any(TypeClasses::all()).scalar();
    let attrs = vec![
        define_keyword_attribute("stage", STAGES),
        define_integer_attribute("finishes", 0),
        define_integer_attribute("lanes", 1),
        define_integer_attribute("scalable", 0),
        define_integer_attribute("least", 0),
        define_integer_attribute("most", 0),
        define_integer_attribute("may_check", 1),
        define_keyword_attribute("tail", TAIL_STYLES),
        define_integer_attribute("after_free", 1),
        define_integer_attribute("peeled", 0),
    ];
    let signature = OpDef::new("plan.loop", &[("safe", boolean), ("backedges", count)], &[boolean]);
    OpDef { attrs, regions: 1, check_structure: Some(verify::check_loop), ..signature }
        .with_more_operands("starts", any)
        .with_more_results(any)
        .with_effect(Effect::Writes)
        .with_traits(Traits::PINNED_REGION)
}

fn define_ops() -> PlanOps {
    let (boolean, count) = (Element::Exact(Type::bool()), Element::Exact(Type::int(64)).scalar());
    let (condition, length) = (("condition", boolean.scalar()), Element::Exact(Type::int(32)).scalar());
    let (any, lane) = (Element::Variable(0, TypeClasses::all()).scalar(), Element::Variable(0, TypeClasses::LANE));
    let start = Element::Variable(0, TypeClasses::INT | TypeClasses::PTR).scalar();
    let step = Element::Variable(3, TypeClasses::INT).scalar();
    // The result of such an op depends on its position, so it is neither hoisted nor merged.
    let define_pinned = |name: &str, operands: &[_], results: &[_], check: verify::Check| {
        OpDef { check_structure: Some(check), ..OpDef::new(name, operands, results) }
            .with_effect(if results.is_empty() { Effect::Writes } else { Effect::Traps })
            .with_traits(Traits::DISTINCT)
    };
    let define_open = |name: &str, operands: &[_]| {
        OpDef { regions: 1, check_structure: Some(verify::check_open_region), ..OpDef::new(name, operands, &[]) }
            .with_traits(Traits::OPEN)
    };
    let do_while = OpDef {
        flatten: Some(flatten::flatten_do_while),
        canonicalize_region: Some(flatten::group_phis),
        ..define_open("plan.repeat", &[])
    };
    let replicate = OpDef {
        attrs: vec![define_integer_attribute("sparse", 0)],
        ..define_open("plan.lanes", &[("index", count), ("mask", boolean.vector()), ("evl", length), ("count", length)])
    };
    let if_then = OpDef { flatten: Some(flatten::flatten_if_then), ..define_open("plan.when", &[condition]) };
    let induction = define_pinned("plan.linear", &[("start", start), ("step", step)], &[start], verify::check_in_loop);
    let mut registry = Registry::default();
    let mut add = |def| registry.add(def);
    PlanOps {
        plan_loop: add(define_loop()),
        do_while: add(do_while.with_effect(Effect::Writes).with_traits(Traits::LOOP)),
        replicate: add(replicate),
        if_then: add(if_then.with_traits(Traits::CONDITIONAL)),
        phi: add(define_pinned("plan.carry", &[("start", any)], &[any], verify::check_in_loop)),
        set_backedge_value: add(define_pinned("plan.next", &[("carry", any), ("value", any)], &[], verify::check_phi)),
        condition: add(define_pinned("plan.again", &[condition], &[], verify::check_in_loop)),
        induction: add(OpDef { traits: Traits::empty(), ..induction }),
        extract_lane: add(define_pinned(
            "plan.lane",
            &[("a", lane.vector())],
            &[lane.scalar()],
            verify::check_in_replicate,
        )),
        build_vector: add(define_pinned("plan.all", &[("a", lane.scalar())], &[lane.vector()], |_, _| Ok(()))),
    }
}
