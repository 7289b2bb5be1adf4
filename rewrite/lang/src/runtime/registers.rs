//! The register file, and the views of it that instructions and native functions read.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};

use lanefold_ir::Symbol;

use super::bytecode::Operand;
use crate::RuleValue;
use crate::code::MEMBER;

/// The registers of the active calls. They are pooled and never cleared, since every register is written before it is read.
#[derive(Clone, Debug, Default)]
pub(crate) struct Registers(Vec<RuleValue>);

/// A clone is not taken from the pool but is returned to it, so the pool needs a bound.
const MAX_POOL_SIZE: usize = 64;

thread_local!(static POOL: RefCell<Vec<Vec<RuleValue>>> = const { RefCell::new(Vec::new()) });

impl Registers {
    /// At least `count` registers, with the member of the rule's family bound.
    #[inline]
    pub fn new(count: usize, member: Option<Symbol>) -> Registers {
        let mut registers = Registers(POOL.with_borrow_mut(Vec::pop).unwrap_or_default());
        registers.bind_member(count, member);
        registers
    }

    /// Prepares the registers for another rule, which has `count` variables.
    #[inline]
    pub fn bind_member(&mut self, count: usize, member: Option<Symbol>) {
        self.reserve(count);
        if let Some(member) = member {
            self[MEMBER].assign(RuleValue::Symbol(member));
        }
    }

    #[inline(always)]
    pub fn reserve(&mut self, count: usize) {
        if self.0.len() < count {
            self.grow(count);
        }
    }

    #[cold]
    fn grow(&mut self, count: usize) {
        self.0.resize(count.next_power_of_two(), RuleValue::Poison);
    }
}

impl Drop for Registers {
    #[inline]
    fn drop(&mut self) {
        if !self.0.is_empty() {
            _ = POOL.try_with(|pool| {
                let mut pool = pool.borrow_mut();
                if pool.len() < MAX_POOL_SIZE {
                    pool.push(std::mem::take(&mut self.0));
                }
            });
        }
    }
}

impl Deref for Registers {
    type Target = [RuleValue];

    #[inline(always)]
    fn deref(&self) -> &[RuleValue] {
        &self.0
    }
}

impl DerefMut for Registers {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [RuleValue] {
        &mut self.0
    }
}

/// The registers and the constants of one call.
#[derive(Clone, Copy)]
pub(super) struct FrameView<'a> {
    pub registers: &'a [RuleValue],
    pub constants: &'a [RuleValue],
}

impl<'a> FrameView<'a> {
    #[inline(always)]
    pub fn read(self, operand: Operand) -> &'a RuleValue {
        match operand.get_constant_index() {
            Some(index) => &self.constants[index],
            None => &self.registers[operand.get_register()],
        }
    }
}

/// The arguments of a native function, which it reads without copying them.
pub struct Arguments<'a> {
    frame: FrameView<'a>,
    /// `None` if the registers of `frame` are the arguments.
    operands: Option<&'a [Operand]>,
}

impl<'a> Arguments<'a> {
    #[inline(always)]
    pub(super) fn from_operands(frame: FrameView<'a>, operands: &'a [Operand]) -> Self {
        Arguments { frame, operands: Some(operands) }
    }

    pub(crate) fn from_slice(values: &'a [RuleValue]) -> Self {
        Arguments { frame: FrameView { registers: values, constants: &[] }, operands: None }
    }

    pub(crate) fn len(&self) -> usize {
        self.operands.map_or(self.frame.registers.len(), <[_]>::len)
    }

    #[inline(always)]
    pub(crate) fn get(&self, index: usize) -> &'a RuleValue {
        match self.operands {
            Some(operands) => self.frame.read(operands[index]),
            None => &self.frame.registers[index],
        }
    }
}
