//! A sequence of ops, compiled to instructions on machine words.
//!
//! A segment handles only executions without poison inputs, nondeterministic choices or undefined behaviour. It detects
//! any other before it has an effect, so that the interpreter can run the same ops one by one.

use std::cell::RefCell;

use lanefold_ir::semantics::{
    MemoryModel, Operator, ScalarValue, ScalarValues, Term, Word, get_word_mask, sign_extend_word,
};
use lanefold_ir::{Block, Function, Op, Value};

/// An index into a segment's registers.
pub type Register = u32;

/// Applies `operator` to `arguments`, and keeps the bits of `mask`. `width` is that of the last argument.
pub struct Operation {
    pub operator: Operator,
    pub width: u32,
    pub arguments: [Register; 3],
    pub mask: Word,
    pub result: Register,
}

#[repr(u8)]
pub enum Instruction {
    /// An operation whose arguments and result have at most 64 bits.
    Narrow(Operation),
    Wide(Operation),
    /// Folds the root operator of `term` on `arguments`.
    Fold {
        term: Term,
        arguments: Vec<Register>,
        result: Register,
    },
    /// Reads `count` bytes, the first into the lowest bits.
    Read {
        guard: Register,
        address: Register,
        count: usize,
        result: Register,
    },
    IsInSameObject {
        addresses: [Register; 2],
        result: Register,
    },
    /// Abandons the execution if the register is nonzero.
    AbortIf(Register),
}

/// The registers of a [`ScalarValue`] of `width` bits.
#[derive(Clone, Copy)]
pub struct ScalarRegisters {
    pub width: u32,
    pub bits: Register,
    pub poison: Register,
}

pub struct Write {
    pub guard: Register,
    pub address: Register,
    pub bytes: Vec<ScalarRegisters>,
}

/// The values that a segment defines, each with the registers of its scalars.
pub type Assignments = Vec<(Value, Vec<ScalarRegisters>)>;

/// An edge of the branch that ends a segment.
pub struct Exit {
    pub condition: Register,
    pub successor: Block,
    pub params: Assignments,
}

#[derive(Default)]
pub struct Segment {
    /// The registers of constants keep their values. Every other register is written before it is read.
    pub registers: RefCell<Vec<Word>>,
    /// The values that are defined before the segment, each with a register for each scalar.
    pub inputs: Vec<(Value, Vec<Register>)>,
    pub instructions: Vec<Instruction>,
    /// They follow all instructions, so no op after a write may read memory.
    pub writes: Vec<Write>,
    /// The values that are used after the segment.
    pub outputs: Assignments,
    /// The first exit whose condition is true is taken. There is none unless the last op is a branch.
    pub exits: Vec<Exit>,
    /// The number of ops that it stands for, with those of inlined callees.
    pub op_count: u64,
    /// The op after the last, unless that is a branch.
    pub next_op: Option<Op>,
}

/// Returns the bits of `scalar_value`, unless it is poison or symbolic.
#[inline]
fn to_word(scalar_value: &ScalarValue) -> Option<Word> {
    scalar_value.bits.to_word().filter(|_| scalar_value.poison.to_bool() == Some(false))
}

impl ScalarRegisters {
    #[inline]
    fn read(self, registers: &[Word]) -> ScalarValue {
        let [bits, poison] = [self.bits, self.poison].map(|register| registers[register as usize]);
        ScalarValue::new(Term::from_word(self.width, bits), Term::bool(poison != 0))
    }
}

fn assign(assignments: &Assignments, registers: &[Word], values: &mut [ScalarValues]) {
    for (value, scalars) in assignments {
        let scalar_values = &mut values[value.as_u32() as usize];
        scalar_values.clear();
        for scalar in scalars {
            scalar_values.push(scalar.read(registers));
        }
    }
}

impl Write {
    fn get_destination<'m>(&self, registers: &[Word], memory: &'m mut dyn MemoryModel) -> Option<&'m mut [Option<u8>]> {
        memory.get_concrete_bytes(registers[self.address as usize] as u64, self.bytes.len())
    }
}

impl Segment {
    /// Runs the ops on `values`, which are indexed by value id. Returns the next op of `function`; or `None`, with
    /// nothing changed, if the execution is not one that a segment handles.
    pub fn run(&self, function: &Function, values: &mut [ScalarValues], memory: &mut dyn MemoryModel) -> Option<Op> {
        let registers = &mut self.registers.borrow_mut()[..];
        for (value, input_registers) in &self.inputs {
            for (index, &register) in input_registers.iter().enumerate() {
                registers[register as usize] = to_word(values[value.as_u32() as usize].get(index)?)?;
            }
        }
        execute_all(&self.instructions, registers, memory)?;
        let exit = self.exits.iter().find(|exit| registers[exit.condition as usize] != 0);
        let next_op = exit.map_or(self.next_op, |exit| function.ops(exit.successor).next())?;
        let writes = self.writes.iter().filter(|write| registers[write.guard as usize] != 0);
        // Every address is checked first, since a write could not be undone.
        for write in writes.clone().skip(1) {
            write.get_destination(registers, memory)?;
        }
        for write in writes {
            for (destination, byte) in write.get_destination(registers, memory)?.iter_mut().zip(&write.bytes) {
                *destination = (registers[byte.poison as usize] == 0).then_some(registers[byte.bits as usize] as u8);
            }
        }
        assign(&self.outputs, registers, values);
        if let Some(exit) = exit {
            assign(&exit.params, registers, values);
        }
        Some(next_op)
    }
}

#[inline(never)]
fn execute_all(instructions: &[Instruction], registers: &mut [Word], memory: &mut dyn MemoryModel) -> Option<()> {
    instructions.iter().try_for_each(|instruction| instruction.execute(registers, memory))
}

impl Operation {
    /// No argument or result has more than `MAX_WIDTH` bits, which lets the compiler omit the work on the others.
    #[inline(always)]
    fn evaluate<const MAX_WIDTH: u32>(&self, registers: &[Word]) -> Option<Word> {
        let get = |index: usize| registers[self.arguments[index] as usize] & get_word_mask(MAX_WIDTH);
        let word = match self.operator {
            Operator::Concat => get(0) << (self.width % MAX_WIDTH) | get(1),
            Operator::Extract(low) => get(0) >> (low % MAX_WIDTH),
            Operator::SignExtend => sign_extend_word(get(0), self.width).cast_unsigned(),
            Operator::Ite => get(if get(0) != 0 { 1 } else { 2 }),
            operator => operator.apply_to_words(self.width, get(0), get(1))?,
        };
        Some(word & self.mask & get_word_mask(MAX_WIDTH))
    }
}

impl Instruction {
    #[inline(always)]
    fn execute(&self, registers: &mut [Word], memory: &mut dyn MemoryModel) -> Option<()> {
        let get = |register: Register| registers[register as usize];
        let (result, word) = match *self {
            Instruction::Narrow(ref operation) => (operation.result, operation.evaluate::<64>(registers)?),
            Instruction::Wide(ref operation) => (operation.result, operation.evaluate::<{ Word::BITS }>(registers)?),
            Instruction::Fold { ref term, ref arguments, result } => (result, fold(term, arguments, registers)?),
            Instruction::Read { guard, result, .. } if get(guard) == 0 => (result, 0),
            Instruction::Read { address, count, result, .. } => {
                let bytes = memory.get_concrete_bytes(get(address) as u64, count)?;
                (result, bytes.iter().try_rfold(0, |word, &byte| Some(word << 8 | Word::from(byte?)))?)
            }
            Instruction::IsInSameObject { addresses, result } => {
                let [first, second] = addresses.map(|address| Term::from_word(64, get(address)));
                (result, memory.is_in_same_object(&first, &second).to_word()?)
            }
            Instruction::AbortIf(condition) => return (get(condition) == 0).then_some(()),
        };
        registers[result as usize] = word;
        Some(())
    }
}

#[inline(never)]
fn fold(term: &Term, arguments: &[Register], registers: &[Word]) -> Option<Word> {
    let symbolic_arguments = term.as_node()?.arguments.iter().zip(arguments);
    let concrete_arguments =
        symbolic_arguments.map(|(argument, &register)| Term::from_word(argument.width(), registers[register as usize]));
    term.with_arguments(concrete_arguments.collect()).to_word()
}
