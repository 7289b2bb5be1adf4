//! The effects of a call in a loop, and its vector variants.

use lanefold_ir::{CallSite, ElementCount, Op};

use crate::AnalysisContext;

/// How a call can be vectorized.
#[derive(Clone, Copy, PartialEq, Eq, Debug, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum CallKind {
    /// It is an optimization hint, which a copy of the loop may drop.
    Hint,
    /// It is pure and safe to speculate.
    Speculatable,
    /// It only computes its result.
    Pure,
    /// It may have any effect.
    Unknown,
}

const LLVM_ISA: &str = "_LLVM_";

const HINT_INTRINSICS: &[&str] = &[
    "llvm.assume",
    "llvm.lifetime.",
    "llvm.experimental.noalias.scope.decl",
    "llvm.sideeffect",
    "llvm.donothing",
    "llvm.pseudoprobe",
];

/// The attributes that forbid duplicating, merging or moving a call.
const PINNING_ATTRIBUTES: &[&str] = &["convergent", "noduplicate", "nomerge", "returns_twice", "strictfp"];

/// How a vector variant takes one argument of the scalar function.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum ParameterKind {
    /// As a vector.
    Vector,
    /// As one scalar for all lanes.
    Uniform,
    /// As its first lane, with this step between lanes.
    Linear(i64),
}

/// One entry of a call's `vector-function-abi-variant`.
#[derive(Clone, Debug)]
pub struct VectorVariant<'a> {
    /// The name of the vector function.
    pub name: &'a str,
    /// The letter of its instruction set, or `_LLVM_`.
    pub isa: &'a str,
    /// Its lane count.
    pub lanes: ElementCount,
    /// Whether it takes a mask.
    pub is_masked: bool,
    /// How it takes each argument.
    pub parameters: Vec<ParameterKind>,
}

fn split_leading_number(text: &str) -> (Option<i64>, &str) {
    let rest = text.trim_start_matches(|character: char| character.is_ascii_digit());
    (text[..text.len() - rest.len()].parse().ok(), rest)
}

impl<'a> VectorVariant<'a> {
    /// Parses `_ZGV`, the ISA, `M` or `N`, the lane count, the parameters, `_name` and an optional `(vector_name)`.
    fn parse(text: &'a str, max_element_bits: u64) -> Option<VectorVariant<'a>> {
        let name = text.split_once('(').map_or(text, |(_, name)| name.trim_end_matches(')'));
        let rest = text.strip_prefix("_ZGV")?;
        let (isa, rest) = rest.split_at_checked(if rest.starts_with(LLVM_ISA) { LLVM_ISA.len() } else { 1 })?;
        let (is_masked, rest) = (rest.starts_with('M'), rest.strip_prefix(['M', 'N'])?);
        let (lanes, mut rest) = match (rest.strip_prefix('x'), split_leading_number(rest)) {
            (Some(rest), _) => (ElementCount { min: (128 / max_element_bits) as u32, scalable: true }, rest),
            (_, (count, rest)) => (ElementCount::fixed(count?.try_into().ok()?), rest),
        };
        let mut parameters = Vec::new();
        while let Some((kind, suffix)) = rest.split_at_checked(1).filter(|(kind, _)| *kind != "_") {
            let sign = if suffix.starts_with('n') { -1 } else { 1 };
            let step;
            (step, rest) = split_leading_number(suffix.trim_start_matches('n'));
            match kind {
                "v" => parameters.push(ParameterKind::Vector),
                "u" => parameters.push(ParameterKind::Uniform),
                "l" => parameters.push(ParameterKind::Linear(sign * step.unwrap_or(1))),
                "a" => {}
                _ => return None,
            }
        }
        let is_identifier = name.chars().all(|character| character.is_ascii_alphanumeric() || "_.".contains(character));
        (is_identifier && lanes.min > 0).then_some(VectorVariant { name, isa, lanes, is_masked, parameters })
    }
}

impl<'a> AnalysisContext<'a> {
    /// The call site of `op`, if it is a direct call.
    pub fn get_call_site(&self, op: Op) -> Option<CallSite<'a>> {
        self.module()?.get_call_site(self.function, op)
    }

    /// The vector variants that the call `op` lists.
    pub fn get_vector_variants(&self, op: Op) -> Vec<VectorVariant<'a>> {
        let (function, call) =
            (self.function, self.get_call_site(op).filter(|call| !call.attributes.contains("nobuiltin")));
        let entries = call.and_then(|call| call.attributes.get("vector-function-abi-variant")).unwrap_or("");
        let bit_widths =
            function.operands(op).chain(function.results(op)).filter_map(|value| self.layout.bits(function.ty(value)));
        let max_element_bits = bit_widths.max().unwrap_or(64).max(8);
        let variants = entries.split(',').filter_map(|entry| VectorVariant::parse(entry, max_element_bits));
        variants.filter(|variant| variant.parameters.len() == function.operands(op).len()).collect()
    }

    /// The name of the C library function or the intrinsic that `op` calls. A function that the module defines, or that
    /// `-fno-builtin` covers, is not a library function.
    pub fn get_library_callee(&self, op: Op) -> Option<&'a str> {
        let (module, call) = (self.module()?, self.get_call_site(op)?);
        let is_overridden = || {
            module.defines_function(call.callee)
                || call.attributes.contains("nobuiltin") && !call.attributes.contains("builtin")
                || self.has_attribute("no-builtins")
                || self.has_attribute(&format!("no-builtin-{}", call.callee))
        };
        (call.callee.starts_with("llvm.") || !is_overridden()).then_some(call.callee)
    }

    /// Classifies the call `op`.
    pub fn get_call_kind(&self, op: Op) -> CallKind {
        let Some((module, call)) = self.module().zip(self.get_call_site(op)) else { return CallKind::Unknown };
        let attributes = call.attributes;
        let is_pure = || {
            (attributes.get("memory") == Some("none") || attributes.contains("readnone"))
                && attributes.contains("nounwind")
                && attributes.contains("willreturn")
        };
        if HINT_INTRINSICS.iter().any(|prefix| call.callee.starts_with(prefix)) {
            CallKind::Hint
        } else if call.has_bundles
            || self.function.results(op).len() != 1
            || PINNING_ATTRIBUTES.iter().any(|name| attributes.contains(name))
        {
            CallKind::Unknown
        } else if module.is_elementwise_intrinsic(call.callee) || is_pure() && attributes.contains("speculatable") {
            CallKind::Speculatable
        } else if is_pure() {
            CallKind::Pure
        } else {
            CallKind::Unknown
        }
    }
}
