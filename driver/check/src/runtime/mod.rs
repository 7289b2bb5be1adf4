//! What a concrete run has beside its functions: globals, a few functions of the C library, and MLIR's runtime libraries.

mod print;

use std::borrow::Cow;
use std::collections::HashMap;

use lanefold_builtin::{get_data_elements, get_dense_elements, ops};
use lanefold_ir::semantics::{ExecutionState, OpInvocation, ScalarValue, ScalarValues, Term};
use lanefold_ir::{Attr, Const, Function, OpDescriptor, Opcode, Symbol, Type, TypeKind};

type MathFunction = fn(f64, f64) -> f64;

/// The functions of `math.h` by the names of LLVM's intrinsics, or else by their names for `double`.
const MATH_FUNCTIONS: &[(&str, MathFunction)] = &[
    ("exp", |x, _| x.exp()),
    ("exp2", |x, _| x.exp2()),
    ("expm1", |x, _| x.exp_m1()),
    ("log", |x, _| x.ln()),
    ("log2", |x, _| x.log2()),
    ("log10", |x, _| x.log10()),
    ("log1p", |x, _| x.ln_1p()),
    ("sin", |x, _| x.sin()),
    ("cos", |x, _| x.cos()),
    ("tan", |x, _| x.tan()),
    ("asin", |x, _| x.asin()),
    ("acos", |x, _| x.acos()),
    ("atan", |x, _| x.atan()),
    ("sinh", |x, _| x.sinh()),
    ("cosh", |x, _| x.cosh()),
    ("tanh", |x, _| x.tanh()),
    ("asinh", |x, _| x.asinh()),
    ("acosh", |x, _| x.acosh()),
    ("atanh", |x, _| x.atanh()),
    ("cbrt", |x, _| x.cbrt()),
    ("erf", |x, _| libm::erf(x)),
    ("erfc", |x, _| libm::erfc(x)),
    ("pow", f64::powf),
    ("atan2", f64::atan2),
];

#[derive(Default)]
pub struct Runtime {
    /// The address of each symbol and of each `builtin.data` constant that the run has used.
    addresses: HashMap<Attr, u64>,
    pub output: String,
}

fn create_word(number: u64) -> ScalarValues {
    vec![ScalarValue::from(Term::new(64, number))]
}

/// Returns the bits of `value`, which must not be poison.
fn get_bits(state: &mut ExecutionState, value: &[ScalarValue]) -> Result<u64, String> {
    let bits = value.first().and_then(|scalar| state.require_non_poison(scalar, "an argument").to_u64());
    Ok(bits.ok_or("an argument is not a number of at most 64 bits")?)
}

fn apply_access(state: &mut ExecutionState, opcode: Opcode, op: OpInvocation) -> Result<ScalarValues, String> {
    let descriptor = OpDescriptor::new(opcode, &[Attr::Int(1)]);
    opcode.def().semantics.ok_or("an access has no semantics")?(state, OpInvocation { descriptor, ..op })
}

fn load(state: &mut ExecutionState, ty: Type, address: u64) -> Result<ScalarValues, String> {
    let (descriptor, operands) = (ops().load.into(), [&create_word(address)[..]]);
    apply_access(
        state,
        ops().load,
        OpInvocation { descriptor, operands: &operands, types: &[Type::ptr(0)], results: &[ty] },
    )
}

fn store(state: &mut ExecutionState, ty: Type, value: &[ScalarValue], address: u64) -> Result<(), String> {
    let (descriptor, operands) = (ops().store.into(), [value, &create_word(address)]);
    let op = OpInvocation { descriptor, operands: &operands, types: &[ty, Type::ptr(0)], results: &[] };
    apply_access(state, ops().store, op).map(|_| ())
}

fn load_bits(state: &mut ExecutionState, ty: Type, address: u64) -> Result<u64, String> {
    load(state, ty, address).and_then(|value| get_bits(state, &value))
}

fn allocate(state: &mut ExecutionState, size: u64) -> Result<u64, String> {
    Ok(state.memory.allocate(size, 64).ok_or("the run is out of memory")?)
}

fn copy_bytes(state: &mut ExecutionState, [destination, source, size]: [u64; 3]) -> Result<(), String> {
    let (byte, mut bytes) = (Type::int(8), Vec::new());
    while (bytes.len() as u64) < size && state.reason.is_none() {
        bytes.push(load(state, byte, source.wrapping_add(bytes.len() as u64))?);
    }
    (0..).zip(bytes).try_for_each(|(offset, value)| store(state, byte, &value, destination.wrapping_add(offset)))
}

/// Returns the element type, the element count and the repeating elements of the symbol `name`. A function has none.
fn find_contents(name: Symbol, functions: &[Cow<Function>]) -> Option<(Type, usize, Vec<Const>)> {
    functions.iter().find_map(|function| match function.get_initializer() {
        _ if function.name != name.as_str() => {
            let globals = function.ops(function.entry()).filter(|&op| function.opcode(op) == ops().global);
            let attrs = globals
                .map(|op| function.descriptor(op).attrs.values())
                .find(|attrs| attrs[0].symbol() == Some(name))?;
            get_dense_elements(&attrs[1]).filter(|_| attrs[2].word() != "external")
        }
        Some(constant) => Some((constant.ty(), 1, vec![constant])),
        None => Some((Type::int(8), 0, Vec::new())),
    })
}

/// Applies the function of `math.h` that `name` stands for to each lane.
fn apply_math_function(name: &str, operands: &[ScalarValues], ty: Type) -> Option<ScalarValues> {
    let name = name.strip_prefix("llvm.").and_then(|name| name.split('.').next()).unwrap_or(name);
    let find = |name| MATH_FUNCTIONS.iter().find(|entry| entry.0 == name);
    let (TypeKind::Float(kind), (_, function)) =
        (ty.element().kind(), find(name).or_else(|| find(name.strip_suffix('f')?))?)
    else {
        return None;
    };
    let apply = |(first, second): (&ScalarValue, &ScalarValue)| {
        let [x, y] = [first, second].map(|value| kind.decode(value.bits.to_u64()?.into()));
        Some(ScalarValue::new(Term::new(kind.bits(), kind.encode(function(x?, y?)).0), &first.poison | &second.poison))
    };
    operands.first()?.iter().zip(operands.last()?).map(apply).collect()
}

impl Runtime {
    /// Returns the address of the symbol or the constant `attr`, which is allocated and initialized on first use.
    pub fn get_address(
        &mut self,
        state: &mut ExecutionState,
        attr: &Attr,
        functions: &[Cow<Function>],
    ) -> Result<ScalarValues, String> {
        if let Some(&address) = self.addresses.get(attr) {
            return Ok(create_word(address));
        }
        let (element, count, constants) = match attr {
            Attr::Symbol(name) => {
                find_contents(*name, functions).ok_or_else(|| format!("the module defines no global `@{name}`"))?
            }
            _ => get_data_elements(attr).map(|(ty, items)| (ty, items.len(), items)).ok_or("its value is invalid")?,
        };
        let size = state.layout.size(element, state.vscale).ok_or("its type has no size")?;
        let start = allocate(state, size.saturating_mul(count as u64))?;
        for (index, &constant) in (0..count as u64).zip(constants.iter().cycle()) {
            state.constant(constant).and_then(|value| store(state, element, &value, start + index * size))?;
        }
        self.addresses.insert(attr.clone(), start);
        Ok(create_word(start))
    }

    /// Returns the name of the symbol at `address`.
    pub fn find_symbol(&self, address: &[ScalarValue]) -> Result<&'static str, String> {
        let is_match = |entry: &(&Attr, &u64)| address == create_word(*entry.1);
        let symbol = self.addresses.iter().find(is_match).and_then(|entry| entry.0.symbol());
        Ok(symbol.ok_or("its callee is not the address of a function")?.as_str())
    }

    /// Runs the external function `name`, and returns its result. Returns `None` if it is unknown.
    pub fn call(
        &mut self,
        state: &mut ExecutionState,
        name: &str,
        operands: &[ScalarValues],
        result_type: Option<Type>,
    ) -> Result<Option<ScalarValues>, String> {
        if let Some(result) = result_type.and_then(|ty| apply_math_function(name, operands, ty)) {
            return Ok(Some(result));
        }
        let mut get_arguments = || operands.iter().map(|value| get_bits(state, value)).collect::<Result<Vec<_>, _>>();
        let result = match (name, operands.len()) {
            ("malloc", 1) => get_arguments().and_then(|arguments| allocate(state, arguments[0]))?,
            ("llvm.memmove.p0.p0.i64" | "llvm.memcpy.p0.p0.i64", 4) => {
                get_arguments().and_then(|words| copy_bytes(state, [words[0], words[1], words[2]])).map(|()| 0)?
            }
            ("free" | "fflush" | "llvm.stacksave.p0" | "llvm.stackrestore.p0", _) => 0,
            ("abort", _) => {
                return Err(format!(
                    "the program aborts, after it prints {:?}",
                    self.output.lines().last().unwrap_or("")
                ));
            }
            _ if name == "puts" || name.trim_start_matches(print::C_INTERFACE).starts_with("print") => {
                match get_arguments().and_then(|arguments| print::format_call(state, name, &arguments))? {
                    Some(text) => self.output += &text,
                    None => return Ok(None),
                }
                0
            }
            _ => return Ok(None),
        };
        let widths = result_type.map(|ty| state.width(ty)).transpose()?;
        Ok(Some(widths.into_iter().map(|width| Term::new(width, result).into()).collect()))
    }
}
