//! One call of a case: its inputs, the interpreter's results, and the comparison with compiled code.

use fastrand::Rng;
use lanefold::check::Invocation;
use lanefold::ir::text::parse_literal;
use lanefold::ir::{Cursor, Syntax, Type, TypeClasses};
use lanefold::{Library, Program};

use super::case::{Case, Port};
use super::inputs::{self, get_constant_bits, get_float_masks, is_minnum_or_maxnum, is_nan};
use super::machine::{MEMORY_SIZE, MEMORY_START, VSCALE};

/// An upper bound on the number of nondeterministic values in any case.
const NONDET_VALUE_COUNT: usize = 256;

/// The lanes of each output, followed by the bytes of memory. `None` is poison.
type Observed = Vec<Vec<Option<u128>>>;

pub struct Run {
    arguments: Vec<Vec<u128>>,
    memory: Vec<u8>,
    /// The interpreter's results with all nondeterministic bits zero, and with all of them one.
    expected: [Observed; 2],
}

impl Run {
    /// Generates a run on new inputs. Returns `None` if it has undefined behaviour or only poison results.
    pub fn generate(library: &Library, program: &Program, case: &Case, rng: &mut Rng) -> Option<Run> {
        let arguments = case.inputs.iter().map(|port| inputs::generate_argument(case, port, rng)).collect();
        let mut run = Run { arguments, memory: inputs::generate_memory(case, rng), expected: Default::default() };
        let mut invocation = run.build_invocation(case);
        for (expected, choice) in run.expected.iter_mut().zip([0, u64::MAX]) {
            invocation.choices = vec![choice; NONDET_VALUE_COUNT];
            let outcome = match program.run(library, "f", &invocation) {
                Ok(outcome) => outcome,
                Err(error) if error.to_string().contains("undefined behaviour") => return None,
                Err(error) => panic!("{error}\n{}", case.build_interpreted_function()),
            };
            expected.extend(case.outputs.iter().zip(&outcome.results).map(|(port, text)| parse_lanes(port, text)));
            let bytes = &outcome.buffers[0].1;
            expected
                .push((0..MEMORY_SIZE).map(|index| u128::from_str_radix(&bytes[2 * index..][..2], 16).ok()).collect());
        }
        let has_result = run.expected[0][..case.outputs.len()].iter().flatten().any(Option::is_some);
        (has_result || case.outputs.is_empty()).then_some(run)
    }

    fn build_invocation(&self, case: &Case) -> Invocation {
        let format_item = |(port, lanes): (&Port, &Vec<u128>)| {
            let lanes = lanes.iter().map(|lane| format!("{lane:#x}")).collect::<Vec<_>>().join(",");
            if port.ty.is(TypeClasses::VECTOR) { format!("[{lanes}]") } else { lanes }
        };
        let to_hex_digit = |nibble: u8| char::from_digit(nibble.into(), 16).unwrap();
        let bytes: String = self.memory.iter().flat_map(|byte| [byte >> 4, byte & 15]).map(to_hex_digit).collect();
        Invocation {
            arguments: case.inputs.iter().zip(&self.arguments).map(format_item).collect(),
            memory: vec![format!("{MEMORY_START:#x}={bytes}")],
            vscale: VSCALE,
            ..Invocation::default()
        }
    }

    /// Serializes the memory and the slots for the compiled code.
    pub fn bytes(&self, case: &Case) -> Vec<u8> {
        let mut bytes = self.memory.clone();
        for (port, lanes) in case.inputs.iter().zip(&self.arguments) {
            bytes.resize(MEMORY_SIZE + port.offset, 0);
            bytes.extend(lanes.iter().flat_map(|lane| lane.to_le_bytes().into_iter().take(port.lane_bytes())));
        }
        bytes.resize(MEMORY_SIZE + case.size, 0xA5);
        bytes
    }

    /// Returns the function's text and the `lanefold run` command that reproduces this run.
    pub fn format_reproducer(&self, case: &Case) -> String {
        let Invocation { arguments, memory, .. } = self.build_invocation(case);
        let arguments: String = arguments.iter().map(|argument| format!(" '{argument}'")).collect();
        let uses_memory =
            case.descriptor.opcode.def().signature.operands.iter().any(|operand| operand.name == "address");
        let memory = if uses_memory { format!(" --memory {}", memory[0]) } else { String::new() };
        format!("{}lanefold run case.lf f{arguments} --vscale {VSCALE}{memory}", case.build_interpreted_function())
    }

    /// Describes the first mismatch between the expected results and `bytes`, the memory and slots after compiled code
    /// has run.
    pub fn find_difference(&self, case: &Case, bytes: &[u8]) -> Option<String> {
        let (memory, slots) = bytes.split_at(MEMORY_SIZE);
        let outputs =
            case.outputs.iter().map(|item| (&*item.name, item.ty.element(), &slots[item.offset..], item.lane_bytes()));
        for (index, (name, ty, bytes, size)) in outputs.chain([("memory", Type::int(8), memory, 1)]).enumerate() {
            let expected = self.expected[0][index].iter().zip(&self.expected[1][index]);
            for (lane, (expected, bytes)) in expected.zip(bytes.chunks(size)).enumerate() {
                let actual = bytes.iter().rfold(0, |bits, &byte| bits << 8 | u128::from(byte));
                if let (&Some(first), &Some(second)) = expected
                    && !self.is_allowed_result(case, ty, [first, second], actual)
                {
                    let difference = format!("{name}[{lane}] is {first:#x} interpreted, and {actual:#x} compiled");
                    return Some(format!("{difference}, in\n{}", self.format_reproducer(case)));
                }
            }
        }
        None
    }

    fn is_allowed_result(&self, case: &Case, ty: Type, expected: [u128; 2], actual: u128) -> bool {
        let is_zero = |bits| get_float_masks(ty).is_some_and(|(sign, ..)| bits & !sign == 0);
        let matches = |expected| {
            expected == actual
                || is_nan(ty, expected) && is_nan(ty, actual)
                || is_minnum_or_maxnum(case) && is_zero(expected) && is_zero(actual)
        };
        match case.name() {
            // Both the fused and the unfused result are valid.
            name if name.ends_with("fmuladd") => expected.into_iter().any(matches),
            // If the remaining count exceeds one vector, the returned length may be less than a full vector.
            "vp.length" if ty == Type::int(32) && self.arguments[0][0] > expected[0] => {
                let steps = self.arguments[0][0].div_ceil(expected[0]);
                (self.arguments[0][0].div_ceil(steps)..=expected[0]).contains(&actual)
            }
            // Padding bits are nondeterministic, so they are ignored.
            _ if case.outputs.is_empty() => (actual ^ expected[0]) & !(expected[0] ^ expected[1]) == 0,
            // A nondeterministic result, such as that of an out-of-range `lrint`, may have any value.
            _ => expected[0] != expected[1] || matches(expected[0]),
        }
    }
}

fn parse_lanes(port: &Port, text: &str) -> Vec<Option<u128>> {
    let ty = if port.ty.element().is(TypeClasses::PTR) { Type::int(64) } else { port.ty.element() };
    let parse_lane = |text| match text {
        "null" => Some(0),
        _ => get_constant_bits(parse_literal(&mut Cursor::over(text, Syntax::Lanefold), ty).unwrap()),
    };
    text.trim_matches(['[', ']']).split(", ").map(parse_lane).collect()
}
