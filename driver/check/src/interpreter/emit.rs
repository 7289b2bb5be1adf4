//! Turns symbolic terms and memory accesses into the instructions of a [`Segment`].

use hashbrown::HashMap;
use lanefold_ir::semantics::{ByteAddress, Choice, MemoryModel, Operator, ScalarValue, Term, Word, get_word_mask};

use super::segment::{Instruction, Operation, Register, ScalarRegisters, Segment, Write};

/// The most recent read or write, which a further byte may extend.
struct OpenAccess {
    guard: Term,
    next_address: Term,
    /// For a read, the variable that holds its bytes.
    variable: Option<Term>,
}

#[derive(Default)]
pub struct Emitter {
    pub segment: Segment,
    /// The register of each term that has been compiled.
    registers: HashMap<Term, Register>,
    open_access: Option<OpenAccess>,
    /// Whether an op has used the memory model in a way that a segment cannot represent.
    pub has_failed: bool,
}

impl Emitter {
    /// Keeps the accesses of the next op apart from earlier ones, so that they can be removed again.
    pub fn begin_op(&mut self) {
        self.open_access = None;
    }

    /// Returns the open access, if the byte at `address` continues it under `guard`.
    fn take_open_access(&mut self, guard: &Term, address: &Term) -> Option<OpenAccess> {
        self.open_access.take().filter(|access| access.guard == *guard && access.next_address == *address)
    }

    fn set_open_access(&mut self, guard: &Term, address: &Term, variable: Option<Term>) {
        let next_address = address + address.constant_like(1);
        self.open_access = Some(OpenAccess { guard: guard.clone(), next_address, variable });
    }

    fn add_register(&mut self, word: Word) -> Register {
        let registers = self.segment.registers.get_mut();
        registers.push(word);
        registers.len() as Register - 1
    }

    pub fn add_variable(&mut self, width: u32) -> (Term, Register) {
        let register = self.add_register(0);
        let variable = Term::node(width, Operator::Variable(register), Vec::new());
        self.registers.insert(variable.clone(), register);
        (variable, register)
    }

    /// Fails if `condition` is always true, since the segment would never complete.
    pub fn abort_if(&mut self, condition: &Term) -> Option<()> {
        match condition.to_bool() {
            Some(is_true) => (!is_true).then_some(()),
            None => {
                let condition = self.compile_term(condition)?;
                self.segment.instructions.push(Instruction::AbortIf(condition));
                Some(())
            }
        }
    }

    pub fn compile_scalar(&mut self, ScalarValue { bits, poison, .. }: &ScalarValue) -> Option<ScalarRegisters> {
        Some(ScalarRegisters {
            width: bits.width(),
            bits: self.compile_term(bits)?,
            poison: self.compile_term(poison)?,
        })
    }

    /// Returns the register of `term`, after adding the instructions that compute it.
    pub fn compile_term(&mut self, term: &Term) -> Option<Register> {
        if let Some(&register) = self.registers.get(term) {
            return Some(register);
        }
        let result = match term.as_node() {
            _ if term.width() > Word::BITS => return None,
            None => self.add_register(term.to_word()?),
            // A zero extension leaves the word as it is.
            Some(_)
                if let Some([high_part, low_part]) = term.get_arguments_of(Operator::Concat)
                    && high_part.to_bool() == Some(false) =>
            {
                self.compile_term(low_part)?
            }
            Some(node) => {
                let arguments: Vec<Register> =
                    node.arguments.iter().map(|argument| self.compile_term(argument)).collect::<Option<_>>()?;
                let is_narrow = node.arguments.iter().chain([term]).all(|term| term.width() <= 64);
                let create_instruction = if is_narrow { Instruction::Narrow } else { Instruction::Wide };
                let result = self.add_register(0);
                self.segment.instructions.push(match node.operator {
                    Operator::Variable(_) | Operator::Function(_) => return None,
                    Operator::Float(..) => Instruction::Fold { term: term.clone(), arguments, result },
                    operator => create_instruction(Operation {
                        operator,
                        width: node.arguments.last()?.width(),
                        arguments: std::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0)),
                        mask: get_word_mask(term.width()),
                        result,
                    }),
                });
                result
            }
        };
        self.registers.insert(term.clone(), result);
        Some(result)
    }

    /// Returns the register of `term`, and records a failure if it has none.
    fn compile_or_fail(&mut self, term: &Term) -> Register {
        let register = self.compile_term(term);
        self.has_failed |= register.is_none();
        register.unwrap_or(0)
    }
}

impl MemoryModel for Emitter {
    fn read(&mut self, guard: &Term, ByteAddress { address, .. }: ByteAddress) -> Option<ScalarValue> {
        // The writes are deferred, so this read would not see them.
        self.has_failed |= !self.segment.writes.is_empty();
        let open_variable = self.take_open_access(guard, address).and_then(|access| access.variable);
        let (variable, index) = match (open_variable, self.segment.instructions.last_mut()) {
            (Some(variable), Some(Instruction::Read { count, .. })) if *count < size_of::<Word>() => {
                *count += 1;
                (variable, *count - 1)
            }
            _ => {
                let [guard, address] = [guard, address].map(|term| self.compile_or_fail(term));
                let (variable, result) = self.add_variable(Word::BITS);
                self.segment.instructions.push(Instruction::Read { guard, address, count: 1, result });
                (variable, 0)
            }
        };
        let byte = variable.extract(8 * index as u32, 8);
        self.set_open_access(guard, address, Some(variable));
        Some(byte.into())
    }

    fn write(&mut self, guard: &Term, ByteAddress { address, .. }: ByteAddress, byte: ScalarValue) -> Option<()> {
        if self.take_open_access(guard, address).is_none_or(|access| access.variable.is_some()) {
            let [guard, address] = [guard, address].map(|term| self.compile_or_fail(term));
            self.segment.writes.push(Write { guard, address, bytes: Vec::new() });
        }
        let [bits, poison] = [&byte.bits, &byte.poison].map(|term| self.compile_or_fail(term));
        self.segment.writes.last_mut()?.bytes.push(ScalarRegisters { width: 8, bits, poison });
        self.set_open_access(guard, address, None);
        Some(())
    }

    fn allocate(&mut self, _: u64, _: u64) -> Option<u64> {
        self.has_failed = true;
        None
    }

    fn is_in_same_object(&mut self, first: &Term, second: &Term) -> Term {
        let (addresses, (variable, result)) =
            ([first, second].map(|term| self.compile_or_fail(term)), self.add_variable(1));
        self.segment.instructions.push(Instruction::IsInSameObject { addresses, result });
        variable
    }

    fn choose_bits(&mut self, choice: Choice) -> Term {
        self.has_failed |= self.abort_if(&choice.condition).is_none();
        Term::new(choice.width, 0u8)
    }
}
