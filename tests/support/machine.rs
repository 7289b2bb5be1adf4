//! A small interpreter for legalized integer code, with poison and a log of memory accesses. It shares no arithmetic
//! with lanefold, so that a bug in one cannot mask the same bug in the other.

use std::collections::HashMap;

use lanefold::ir::{ConstKind, Flags, Function, Layout, Op, Type, Value};
use lanefold::{Format, Program, Source};

/// The lanes of a value; a scalar has one. `None` is poison.
pub type LaneValues = Vec<Option<u64>>;

/// The lane that [`lanes`] turns into poison.
pub const POISON: u64 = 0xDEAD_DEAD_DEAD;

/// The address of the only `alloca`, a scratch slot. It holds poison, and accesses to it are not logged.
const SLOT: u64 = 1 << 20;
const SLOT_BYTES: u64 = 64;

pub fn lanes(numbers: &[u64]) -> LaneValues {
    numbers.iter().map(|&number| (number != POISON).then_some(number)).collect()
}

/// The result and memory effects of a call. An access is its address, size and declared alignment.
#[derive(Default, Debug)]
pub struct Outcome {
    pub result: LaneValues,
    pub memory: Vec<u8>,
    pub reads: Vec<(u64, u64, u64)>,
    pub writes: Vec<(u64, u64, u64)>,
}

/// Calls `@f` of the `.lf` text, on 256 bytes of memory that each hold their own address. It panics on undefined behaviour.
pub fn call(text: &str, arguments: &[&[u64]]) -> Outcome {
    let program = Program::parse(&lanefold::library(), Source::new("legal.lf", text), Format::Lanefold).unwrap();
    let (function, layout) = (program.function("f").unwrap(), program.layout());
    let outcome = Outcome { memory: (0..=255).collect(), ..Outcome::default() };
    let mut interpreter =
        Interpreter { function, layout: &layout, values: HashMap::new(), outcome, freezes_to_ones: false };
    let (mut block, mut block_arguments): (_, Vec<LaneValues>) =
        (function.entry(), arguments.iter().map(|item| lanes(item)).collect());
    loop {
        interpreter.values.extend(function.params(block).iter().copied().zip(block_arguments));
        let end = function.terminator(block).unwrap();
        function.ops(block).filter(|&op| op != end).for_each(|op| interpreter.execute_op(op));
        let operand = function.operands(end).next().map(|value| interpreter.get(value)).unwrap_or_default();
        let edge = match function.opcode(end).name() {
            "cf.return" => return Outcome { result: operand, ..interpreter.outcome },
            "cf.br" => 0,
            "cf.cond_br" => 1 - operand[0].expect("a branch on poison") as usize,
            name => panic!("the test interpreter does not support {name}"),
        };
        block_arguments = function.arguments(end, edge).map(|value| interpreter.get(value)).collect();
        block = function.successor(end, edge);
    }
}

struct Interpreter<'a> {
    function: &'a Function,
    layout: &'a Layout,
    values: HashMap<Value, LaneValues>,
    outcome: Outcome,
    /// Whether the last frozen poison became all ones. It alternates, so that two freezes of one value differ.
    freezes_to_ones: bool,
}

fn low_bit_mask(bits: u64) -> u64 {
    u64::MAX >> (64 - bits)
}

fn sign_extend(number: u64, bits: u64) -> i64 {
    (number << (64 - bits)) as i64 >> (64 - bits)
}

fn get_lane_count(ty: Type) -> usize {
    ty.lanes().map_or(1, |lanes| lanes.min as usize)
}

impl Interpreter<'_> {
    fn get_element_bits(&self, ty: Type) -> u64 {
        self.layout.bits(ty.element()).unwrap()
    }

    fn get(&self, value: Value) -> LaneValues {
        let Some(constant) = value.as_const() else { return self.values[&value].clone() };
        match constant.kind() {
            ConstKind::Poison | ConstKind::Undef => vec![None; get_lane_count(constant.ty())],
            ConstKind::Bits(_) => vec![constant.to_u64()],
            _ => (0..get_lane_count(constant.ty())).map(|index| constant.lane(index).unwrap().to_u64()).collect(),
        }
    }

    fn execute_op(&mut self, op: Op) {
        let (function, descriptor) = (self.function, self.function.descriptor(op));
        let (name, operands) =
            (descriptor.opcode.name(), function.operands(op).map(|item| self.get(item)).collect::<Vec<_>>());
        let first = function.ty(function.operand(op, 0));
        let ty = function.results(op).next().map_or(first, |result| function.ty(result));
        let get_lane = |lanes: &LaneValues, index: usize| lanes[index.min(lanes.len() - 1)];
        let result = match name.strip_prefix("scalar.").or(name.strip_prefix("vector.")).expect(name) {
            "alloca" => vec![Some(SLOT)],
            "opaque" => operands[0].clone(),
            "pack" => operands.concat(),
            "unpack" => {
                return self.values.extend(function.results(op).zip(operands[0].iter().map(|&lane| vec![lane])));
            }
            "extract" => vec![operands[1][0].and_then(|index| *operands[0].get(index as usize)?)],
            "insert" => (0..)
                .zip(&operands[0])
                .map(|(i, &old)| if operands[2][0]? == i { operands[1][0] } else { old })
                .collect(),
            "shuffle" => {
                let concatenated = operands.concat();
                descriptor
                    .attr("lanes")
                    .unwrap()
                    .ints()
                    .iter()
                    .map(|&source_index| *concatenated.get(source_index as usize)?)
                    .collect()
            }
            "freeze" => operands[0].iter().map(|lane| lane.or_else(|| Some(self.freeze_poison(ty)))).collect(),
            "select" | "unpredictable" => {
                (0..get_lane_count(ty)).map(|i| operands[2 - get_lane(&operands[0], i)? as usize][i]).collect()
            }
            "lane_mask" => {
                (0..get_lane_count(ty) as u64).map(|i| Some((operands[0][0]? + i < operands[1][0]?).into())).collect()
            }
            "bitcast" => self.bitcast_lanes(&operands[0], self.get_element_bits(first), self.get_element_bits(ty)),
            "load" => self.access_memory(op, ty, &operands[0], None),
            "store" => return drop(self.access_memory(op, ty, &operands[1], Some(&operands[0]))),
            "sdiv" | "udiv" | "srem" | "urem" if operands[1].contains(&None) => panic!("a division by poison"),
            name => match name.strip_prefix("reduce.") {
                Some(name) => vec![
                    operands[0][1..].iter().fold(operands[0][0], |a, &b| Some(self.evaluate_lane(op, name, a?, b?))),
                ],
                None => (0..get_lane_count(ty))
                    .map(|i| {
                        Some(self.evaluate_lane(
                            op,
                            name,
                            get_lane(&operands[0], i)?,
                            get_lane(&operands[operands.len() - 1], i)?,
                        ))
                    })
                    .collect(),
            },
        };
        let lane_mask = low_bit_mask(self.get_element_bits(ty));
        self.values.insert(function.result(op), result.into_iter().map(|lane| Some(lane? & lane_mask)).collect());
    }

    fn freeze_poison(&mut self, ty: Type) -> u64 {
        self.freezes_to_ones = !self.freezes_to_ones;
        if self.freezes_to_ones { low_bit_mask(self.get_element_bits(ty)) } else { 0 }
    }

    fn evaluate_lane(&self, op: Op, name: &str, a: u64, b: u64) -> u64 {
        let (descriptor, last) = (self.function.descriptor(op), self.function.operands(op).last().unwrap());
        let bits = self.get_element_bits(self.function.ty(last));
        let (signed_a, signed_b) = (sign_extend(a, bits), sign_extend(b, bits));
        match descriptor.attr("predicate").map_or(name, |predicate| predicate.word()) {
            "add" => a.wrapping_add(b),
            "sub" => a.wrapping_sub(b),
            "mul" => a.wrapping_mul(b),
            "sdiv" | "srem" if signed_b == -1 && a == 1 << (bits - 1) => panic!("a division overflows"),
            "sdiv" => (signed_a / signed_b) as u64,
            "srem" => (signed_a % signed_b) as u64,
            "udiv" => a / b,
            "urem" => a % b,
            "and" => a & b,
            "or" => a | b,
            "xor" => a ^ b,
            "shl" => a << b,
            "lshr" => a >> b,
            "umin" => a.min(b),
            "umax" => a.max(b),
            "uadd_sat" => a.saturating_add(b).min(low_bit_mask(bits)),
            "ctpop" => a.count_ones().into(),
            "ctlz" => u64::from(a.leading_zeros()) + bits - 64,
            "cttz" => u64::from(a.trailing_zeros()).min(bits),
            "zext" | "trunc" | "ptrtoint" | "inttoptr" => a,
            "sext" => signed_a as u64,
            "eq" => (a == b).into(),
            "ne" => (a != b).into(),
            "ult" => (a < b).into(),
            "ugt" => (a > b).into(),
            "slt" => (signed_a < signed_b).into(),
            "gep" => {
                let element = descriptor.attr("element").unwrap().ty().unwrap();
                let size =
                    self.get_element_bits(element).div_ceil(8).next_multiple_of(self.layout.align(element).unwrap());
                assert!(a < 256 || descriptor.flags == Flags::empty(), "an address claims that its base is in bounds");
                a.wrapping_add((signed_b as u64).wrapping_mul(size))
            }
            name => panic!("the test interpreter does not support {name}"),
        }
    }

    /// Reinterprets `lanes` of `from` bits as lanes of `to` bits.
    fn bitcast_lanes(&self, lanes: &LaneValues, from: u64, to: u64) -> LaneValues {
        let get_bit_offset = |index: u64, width: u64| if self.layout.big_endian { width - 1 - index } else { index };
        let split_into_bits = |lane: &Option<u64>| {
            (0..from).map(|i| Some((*lane)? >> get_bit_offset(i, from) & 1)).collect::<LaneValues>()
        };
        let bits: LaneValues = lanes.iter().flat_map(split_into_bits).collect();
        bits.chunks(to as usize)
            .map(|bits| (0..).zip(bits).map(|(i, bit)| Some((*bit)? << get_bit_offset(i, to))).sum())
            .collect()
    }

    fn access_memory(&mut self, op: Op, ty: Type, address: &LaneValues, stored: Option<&LaneValues>) -> LaneValues {
        let (address, size) = (address[0].expect("an access through poison"), self.layout.bits(ty).unwrap() / 8);
        let align = self.function.descriptor(op).attr("align").unwrap().int().unwrap() as u64;
        assert_eq!(address % align, 0, "an access claims more alignment than it has");
        if (SLOT..SLOT + SLOT_BYTES).contains(&address) {
            return vec![None; get_lane_count(ty)];
        }
        let (range, bits) = (address as usize..(address + size) as usize, self.get_element_bits(ty));
        if let Some(stored) = stored {
            let bytes: Vec<_> =
                self.bitcast_lanes(stored, bits, 8).iter().map(|item| item.expect("poison stored") as u8).collect();
            self.outcome.memory[range.clone()].copy_from_slice(&bytes);
        }
        if stored.is_some() { &mut self.outcome.writes } else { &mut self.outcome.reads }.push((address, size, align));
        self.bitcast_lanes(&self.outcome.memory[range].iter().map(|&byte| Some(byte.into())).collect(), 8, bits)
    }
}
