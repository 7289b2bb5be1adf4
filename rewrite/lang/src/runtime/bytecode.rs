//! The bytecode: flat instructions over the registers and the constant pool of a routine.

use std::ops::Range;
use std::sync::Arc;

use lanefold_ir::{Flags, OpDescriptor, Opcode, Symbol};

use super::Edit;
use crate::code::{Constructor, FieldRef, Lambda, MemberTable, Operator, Side, ValuePattern};
use crate::{Location, RuleValue};

/// The index of a register in the frame of a routine.
pub type Register = u32;
/// The index of an instruction in a routine.
pub type Address = u32;

/// A register, or an entry of the constant pool.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Operand(u32);

const CONSTANT_BIT: u32 = 1 << 31;

impl Operand {
    pub fn from_register(register: Register) -> Operand {
        Operand(register)
    }

    pub fn from_constant_index(index: usize) -> Operand {
        Operand(index as u32 | CONSTANT_BIT)
    }

    #[inline(always)]
    pub fn get_constant_index(self) -> Option<usize> {
        self.0.checked_sub(CONSTANT_BIT).map(|index| index as usize)
    }

    #[inline(always)]
    pub fn get_register(self) -> usize {
        self.0 as usize
    }
}

/// An item of a list or an argument. A spread one contributes each item of its list.
#[derive(Clone, Copy, Debug)]
pub struct Item {
    pub operand: Operand,
    pub is_spread: bool,
}

pub type Items = Box<[Item]>;

/// Instructions that compute `result`, and that the instruction before them runs on demand.
#[derive(Clone, Debug)]
pub struct CodeRange {
    pub addresses: Range<Address>,
    pub result: Operand,
}

/// An `if` whose condition may be a value of the program. If it is known, execution continues at one of the `arms`.
#[derive(Clone, Debug)]
pub struct StagedIf {
    pub condition: Operand,
    pub likely: CodeRange,
    pub arms: [CodeRange; 2],
}

/// What a loop iterates over.
#[derive(Clone, Copy, Debug)]
pub enum Iteration {
    List(Operand),
    Range(Operand, Operand),
    /// Until its body yields `false`.
    Unbounded,
}

/// What a loop computes from the results of its body.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Accumulation {
    /// Their list.
    Map,
    /// The last. The destination holds the loop-carried state throughout.
    Carry,
    /// This Boolean if some result equals it, and otherwise its negation.
    Search(bool),
}

#[derive(Clone, Debug)]
pub struct Loop {
    pub iteration: Iteration,
    pub accumulation: Accumulation,
    pub item: Register,
    pub body: CodeRange,
}

/// How to compute the opcode, flags and attributes of a new op.
#[derive(Clone, Debug)]
pub enum DescriptorPlan {
    Constant(OpDescriptor),
    Computed { opcode: Operand, flags: Flags, attrs: Box<[(&'static str, Operand)]>, carried: Box<[Operand]> },
}

#[derive(Clone, Debug)]
pub struct BuildOp {
    pub descriptor: DescriptorPlan,
    /// The operands that hold metadata kinds, if the descriptor is constant.
    pub metadata: Box<[Operand]>,
    pub result_types: Items,
    pub operands: Items,
    /// For an op of `any`, the list of the mask and the evl.
    pub predicate: Option<Operand>,
    /// The contents of its open region.
    pub open_region: Option<CodeRange>,
}

/// The first field of most instructions is the destination register.
#[derive(Clone, Debug)]
pub enum Instruction {
    Move(Register, Operand),
    Jump(Address),
    /// Jumps if the Boolean operand equals `expected`.
    Branch {
        condition: Operand,
        expected: bool,
        target: Address,
    },
    /// Calls a native function, and jumps if its result equals `expected`.
    BranchOnNative {
        function: u32,
        arguments: Box<[Operand]>,
        expected: bool,
        target: Address,
    },
    /// Jumps unless the operand has `constructor`. Otherwise copies its fields to the registers from `first_field` on.
    BranchOnVariant {
        value: Operand,
        constructor: Constructor,
        first_field: Register,
        target: Address,
    },
    CallNative(Register, u32, Box<[Operand]>),
    /// Calls a native function with the items of a list.
    CallNativeSpread(Register, u32, Operand),
    CallDefinition(Register, u32, Items),
    /// Calls a closure, an opcode or a region.
    CallValue(Register, Operand, Items),
    Edit(Register, Edit, Items),
    Build(Register, Box<BuildOp>),
    Binary(Register, Operator, Operand, Operand),
    Negate(Register, Operand),
    Index(Register, Operand, Operand),
    Field(Register, Operand, FieldRef),
    MakeList(Register, Items),
    MakeRecord(Register, Constructor, Box<[Operand]>),
    MakeClosure(Register, Arc<Lambda>, Box<[Operand]>),
    MakeVectorType(Register, Operand, Operand),
    MakePointerType(Register, Operand),
    /// Copies the items of a list to `count` registers.
    Destructure {
        first: Register,
        count: u32,
        list: Operand,
    },
    /// Matches the type of a parameter against a pattern, whose slots start at `frame_offset`.
    MatchParameterType {
        frame_offset: Register,
        parameter: u32,
        definition: Symbol,
        pattern: Box<ValuePattern>,
    },
    LoadSetting(Register, u32),
    /// Loads an operand or an attribute of the op that a target clause judges.
    LoadJudgedField(Register, &'static str),
    /// Loads the opcode for the member of a family.
    LoadOpcode(Register, Operand, MemberTable),
    If(Register, Box<StagedIf>),
    Loop(Register, Box<Loop>),
    /// Runs the code range with the insertion point before or after an op.
    Beside(Register, Side, Operand, Box<CodeRange>),
}

/// A call of a definition that was inlined.
#[derive(Clone, Copy, Debug)]
pub struct InlinedCall {
    pub definition: u32,
    pub location: Location,
    /// The index of the inlined call that contains this one.
    pub parent: Option<u32>,
}

/// A compiled guard, right side, definition or lambda. Its inputs are in its first registers.
#[derive(Clone, Debug)]
pub struct Routine {
    pub(super) instructions: Vec<Instruction>,
    pub(super) constants: Vec<RuleValue>,
    pub(super) register_count: usize,
    pub(super) result: Operand,
    /// For each instruction, its source location and the index of the inlined call that contains it.
    pub(super) locations: Vec<(Location, Option<u32>)>,
    pub(super) inlined_calls: Vec<InlinedCall>,
}

impl BuildOp {
    /// Builds `opcode` on `operands`, with default attributes and inferred result types.
    pub fn with_defaults(opcode: Opcode, operands: Items) -> Option<BuildOp> {
        let attrs = opcode.def().complete_attrs(std::iter::repeat(None)).ok()?;
        let descriptor = DescriptorPlan::Constant(OpDescriptor { attrs, ..opcode.into() });
        Some(BuildOp {
            descriptor,
            metadata: Box::default(),
            result_types: Box::default(),
            operands,
            predicate: None,
            open_region: None,
        })
    }
}
