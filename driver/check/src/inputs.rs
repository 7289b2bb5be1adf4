//! The inputs of a refinement check: symbolic values, or edge-case and random values.

use fastrand::Rng;
use lanefold_ir::semantics::{Operator, ScalarValue, ScalarValues, Symbols, Term};
use lanefold_ir::{Function, Layout, OperandKind, Type, TypeClasses, TypeKind, Value};

use crate::logic::VariableKind;
use crate::tracing_memory::{InitialMemory, NondetSource};

/// The provenance id of the first pointer argument.
const FIRST_PROVENANCE: usize = ScalarValue::STACK_PROVENANCE as usize + 1;
/// The maximum number of scalars of a parameter, and of parameters.
const SCALARS_PER_PARAMETER: usize = 1 << 12;

/// The memory assumptions that the inputs satisfy.
#[derive(Clone, Debug, Default)]
pub struct MemoryAssumptions {
    /// The 64-bit address and the size of each dereferenceable object.
    pub readable: Vec<(Term, u64)>,
    /// Whether short gaps between accesses are also dereferenceable.
    pub has_readable_gaps: bool,
    /// The provenance ids of the objects that alias no other.
    pub private_regions: Vec<u16>,
}

/// All inputs of an execution.
#[derive(Clone, Debug)]
pub struct Inputs {
    pub arguments: Vec<ScalarValues>,
    pub initial_memory: InitialMemory,
    /// The nondeterministic values of the target.
    pub nondet_source: NondetSource,
    pub vscale: u32,
    pub assumptions: MemoryAssumptions,
    pub symbols: Symbols,
}

/// Returns the types of the scalars of a parameter of type `ty`, or `None` if it has no semantics.
fn get_scalar_types(layout: &Layout, ty: Type, vscale: u32) -> Option<lanefold_ir::Types> {
    layout.scalars(ty, vscale, SCALARS_PER_PARAMETER as u64)
}

/// Returns an arbitrary value of type `ty` for the parameter at `index`. Each pointer in it has its own provenance.
pub fn create_symbolic_argument(
    layout: &Layout,
    ty: Type,
    vscale: u32,
    index: usize,
    kind: VariableKind,
) -> Option<ScalarValues> {
    let create_scalar = |(position, ty): (usize, Type)| {
        let id = position * SCALARS_PER_PARAMETER + index;
        let value = ScalarValue::new(
            kind.create_variable(id, layout.bits(ty)? as u32),
            VariableKind::Definedness.create_variable(id, 1),
        );
        Some(if ty.is(TypeClasses::PTR) {
            value.with_provenance((FIRST_PROVENANCE + index + 64 * position) as u16)
        } else {
            value
        })
    };
    get_scalar_types(layout, ty, vscale)?.into_iter().enumerate().map(create_scalar).collect()
}

/// Builds an argument for each parameter from `scalar`, respecting the parameter's assumed operand kind.
fn build_arguments(
    function: &Function,
    layout: &Layout,
    vscale: u32,
    mut scalar: impl FnMut(Value, Type, u32) -> ScalarValue,
) -> Option<Vec<ScalarValues>> {
    let build_argument = |&param: &Value| {
        let types = get_scalar_types(layout, function.ty(param), vscale)?;
        let mut scalar_value = |ty: Type| Some(scalar(param, ty, layout.bits(ty)? as u32));
        match function.class(param) {
            OperandKind::Scaled(factor) => {
                Some(vec![scalar_value(types[0])?.bits.constant_like(factor * vscale).into()])
            }
            OperandKind::Splat => Some(vec![scalar_value(types[0])?; types.len()]),
            _ => types.into_iter().map(scalar_value).collect(),
        }
    };
    function.params(function.entry()).iter().map(build_argument).collect()
}

impl Inputs {
    /// Returns inputs with `arguments`, and with symbolic memory and target choices.
    pub fn from_symbolic_arguments(arguments: Vec<ScalarValues>, vscale: u32) -> Inputs {
        Inputs {
            arguments,
            initial_memory: InitialMemory::Symbolic,
            nondet_source: NondetSource::Symbolic(VariableKind::TargetChoice),
            vscale,
            assumptions: MemoryAssumptions::default(),
            symbols: Symbols::default(),
        }
    }

    /// Returns random concrete inputs, biased to avoid undefined behaviour.
    pub fn random(function: &Function, layout: &Layout, vscale: u32, rng: &mut Rng) -> Option<Inputs> {
        let lanes = function
            .distinct_types()
            .iter()
            .filter_map(|ty| ty.lanes())
            .map(|lanes| lanes.min * if lanes.scalable { vscale } else { 1 })
            .min();
        let (has_poison, avoids_edge_cases, mask_bias) = (rng.u8(..3) == 0, rng.u8(..3) == 0, rng.u8(..4));
        // Equal operands are an edge case too.
        let (repeats_operands, mut previous): (_, Option<(Type, Term)>) = (rng.u8(..6) == 0, None);
        let arguments = build_arguments(function, layout, vscale, |param, ty, width| {
            let is_vector = function.ty(param).lanes().is_some();
            let is_evl = function.value_name(param).contains("evl") && !is_vector;
            let bits = match ty.kind() {
                _ if has_poison && !is_evl && rng.u8(..if is_vector { 4 } else { 12 }) == 0 => {
                    return ScalarValue::poison(width);
                }
                TypeKind::Ptr(_) if is_vector => Term::new(
                    width,
                    0x10000
                        + rng.u64(..4) * 32
                        + if avoids_edge_cases { 0 } else { choose_element(rng, &[0, 0, 0, 0, 0, 0, 1, 4, 8]) },
                ),
                TypeKind::Ptr(_) => Term::new(
                    width,
                    rng.u64(1..=3) * 0x10000
                        + if avoids_edge_cases { 0 } else { choose_element(rng, &[0, 0, 0, 1, 2, 4, 8, 16, 32]) },
                ),
                TypeKind::Float(kind) => Term::new(width, generate_float(rng, *kind, avoids_edge_cases)),
                TypeKind::Int(1) => {
                    Term::bool(if mask_bias < 2 { (rng.u8(..8) == 0) == (mask_bias == 0) } else { rng.bool() })
                }
                _ if is_evl || !is_vector && (avoids_edge_cases || rng.bool()) => {
                    Term::new(width, rng.u32(..=lanes.unwrap_or(20)))
                }
                _ => generate_integer(rng, width, avoids_edge_cases),
            };
            let repeated =
                previous.take().filter(|(previous_type, _)| repeats_operands && !is_evl && *previous_type == ty);
            previous.insert(repeated.unwrap_or((ty, bits))).1.clone().into()
        })?;
        Some(Inputs {
            arguments,
            initial_memory: InitialMemory::Random { seed: rng.u64(..), has_poison },
            nondet_source: NondetSource::Random { rng: rng.fork(), varies_floats: has_poison },
            ..Inputs::from_symbolic_arguments(Vec::new(), vscale)
        })
    }
}

fn choose_element<T: Copy>(rng: &mut Rng, items: &[T]) -> T {
    items[rng.usize(..items.len())]
}

pub fn generate_integer(rng: &mut Rng, width: u32, avoids_edge_cases: bool) -> Term {
    let signed_min = Term::new(width, 1u8).binary(Operator::Shl, &Term::new(width, width - 1));
    match rng.u8(..10) {
        _ if avoids_edge_cases => Term::new(width, rng.u8(1..8)),
        0 => signed_min,
        1 => !signed_min,
        2..6 => Term::signed(width, choose_element(rng, &[0, 0, 1, -1, -1, 2, -2, 3, 7])),
        6 => Term::new(width, rng.u32(..=width)),
        7 => Term::signed(width, rng.i128(..) >> rng.u32(..128)),
        _ => Term::signed(width, rng.i128(..)),
    }
}

fn generate_float(rng: &mut Rng, kind: lanefold_ir::FloatKind, avoids_edge_cases: bool) -> u128 {
    match rng.u8(..10) {
        0..3 if !avoids_edge_cases => {
            kind.encode(choose_element(rng, &[0.0, -0.0, 0.0, -0.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN])).0
        }
        3 if !avoids_edge_cases => choose_element(rng, &[kind.largest(false), kind.largest(true), 1]),
        4 if !avoids_edge_cases => rng.u128(..),
        5 | 6 if !avoids_edge_cases => kind.encode((rng.f64() - 0.25) * f64::from(rng.u8(..130)).exp2()).0,
        _ => kind.encode(f64::from(rng.i16(-999..999)) / choose_element(rng, &[1.0, 2.0, 7.0])).0,
    }
}
