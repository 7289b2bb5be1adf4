//! Expressions and patterns with every name resolved.

use std::fmt;
use std::sync::{Arc, OnceLock};

use hashbrown::HashMap;
use lanefold_ir::{Arity, Declaration, Flags, Opcode, Symbol};
pub use lanefold_syntax::ast::{Operator, Side};

use crate::demand::Variable;
use crate::runtime::{Edit, Routine};
use crate::{Location, Reach, RuleValue};

/// The index of a variable in a frame.
pub type Slot = usize;
/// A rule that ranges over a family keeps the member here.
pub const MEMBER: Slot = 0;

/// An expression, with its source location.
#[derive(Clone, Debug)]
pub struct Code {
    pub expr: Expr,
    pub location: Location,
}

/// An expression that is executed on its own, with its bytecode once it has been compiled.
#[derive(Clone, Debug)]
pub struct Body {
    pub code: Code,
    pub routine: OnceLock<Box<Routine>>,
}

impl From<Code> for Body {
    fn from(code: Code) -> Body {
        Body { code, routine: OnceLock::new() }
    }
}

/// The opcode for each member of a rule's family.
pub type MemberTable = Arc<HashMap<Symbol, Opcode>>;

impl Code {
    /// The location of the subexpression that gives its value.
    pub fn get_result_location(&self) -> Location {
        match &self.expr {
            Expr::Block(statements) if let Some((None, last)) = statements.last() => last.get_result_location(),
            _ => self.location,
        }
    }

    pub fn literal(&self) -> Option<&RuleValue> {
        if let Expr::Literal(rule_value) = &self.expr { Some(rule_value) } else { None }
    }
}

#[derive(Clone, Debug)]
pub enum OpRef {
    Fixed(Opcode),
    Member(MemberTable),
}

impl OpRef {
    pub fn opcode(&self, member: Option<Symbol>) -> Option<Opcode> {
        match self {
            OpRef::Fixed(opcode) => Some(*opcode),
            OpRef::Member(table) => table.get(&member?).copied(),
        }
    }

    /// Every op that this may be, in a fixed order.
    pub fn opcodes(&self) -> Vec<Opcode> {
        let mut opcodes = match self {
            OpRef::Fixed(opcode) => vec![*opcode],
            OpRef::Member(table) => table.values().copied().collect(),
        };
        opcodes.sort();
        opcodes
    }
}

#[derive(Clone, Debug)]
pub struct Argument {
    pub value: Code,
    pub is_spread: bool,
}

#[derive(Clone, Debug)]
pub enum Binder {
    One(Slot),
    Each(Vec<Slot>),
}

impl Binder {
    pub fn get_slots(&self) -> &[Slot] {
        match self {
            Binder::One(slot) => std::slice::from_ref(slot),
            Binder::Each(slots) => slots,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Constructor {
    Some,
    None,
    /// A record, or `Enum.Variant`.
    Named(Symbol),
}

impl fmt::Display for Constructor {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if let Constructor::Named(name) = self { write!(formatter, "{name}") } else { write!(formatter, "{self:?}") }
    }
}

#[derive(Clone, Debug)]
pub struct VariantPattern {
    pub constructor: Constructor,
    pub fields: Vec<Binder>,
}

/// A field name, with its index in each record that has it.
#[derive(Clone, Debug)]
pub struct FieldRef {
    pub name: Symbol,
    pub indices: Arc<[(Symbol, usize)]>,
}

#[derive(Clone, Debug)]
pub struct Build {
    pub op: OpRef,
    pub attrs: Vec<(&'static str, Code)>,
    pub flags: Flags,
    /// Flags, properties and metadata to carry over.
    pub carried: Vec<Code>,
    pub results: Box<[Argument]>,
    pub operands: Box<[Argument]>,
    /// For an op of `any`, the list of the mask and the evl.
    pub predicate: Option<Slot>,
}

#[derive(Debug)]
pub struct Lambda {
    /// The variables of the enclosing scope that it reads.
    pub captures: Vec<Slot>,
    pub first_param: Slot,
    pub params: usize,
    /// Whether the last parameter is the list of the remaining arguments.
    pub is_variadic: bool,
    pub body: Body,
}

#[derive(Clone, Debug)]
pub struct If {
    pub condition: Code,
    pub likely: Option<Code>,
    /// The `then` arm and the `else` arm.
    pub arms: [Option<Code>; 2],
}

#[derive(Clone, Debug)]
pub struct Repeat {
    pub over: Option<(Binder, Code)>,
    /// The variables of the carries, and what they start as: a list, unless there is just one.
    pub carries: Option<(Binder, Code)>,
    pub body: Code,
}

#[derive(Clone, Debug)]
pub enum Expr {
    Local(Slot),
    Literal(RuleValue),
    Deferred(Box<crate::resolve::Deferred>),
    Setting(usize),
    /// An operand or attribute, by name, of the op that a target judges.
    JudgedField(&'static str),
    Field(Box<Code>, FieldRef),
    Construct(Constructor, Box<[Code]>),
    /// A condition that binds the variables of its pattern if it is true.
    Let(VariantPattern, Box<Code>),
    /// An arm without a pattern is the wildcard.
    Match(Box<Code>, Box<[(Option<VariantPattern>, Code)]>),
    Op(OpRef),
    List(Box<[Argument]>),
    Vector(Box<[Code; 2]>),
    Pointer(Box<Code>),
    Fact(usize, Box<[Argument]>),
    Def(usize, Box<[Argument]>),
    Edit(Edit, Box<[Argument]>),
    /// A call of the lambda, op or region in a variable.
    Apply(Slot, Box<[Argument]>),
    Build(Box<Build>),
    Index(Box<[Code; 2]>),
    Not(Box<Code>),
    Negate(Box<Code>),
    Binary(Operator, Box<[Code; 2]>),
    Lambda(Arc<Lambda>),
    Block(Box<[(Option<Binder>, Code)]>),
    Beside(Side, Box<[Code; 2]>),
    If(Box<If>),
    Repeat(Box<Repeat>),
    /// `any` of a `for` if the Boolean is `true`, and otherwise `all`. It stops at the first item with that value.
    Search(bool, Box<Repeat>),
}

/// A pattern for a type, a lane count or an attribute.
#[derive(Clone, Debug)]
pub enum ValuePattern {
    Any,
    Bind(Slot),
    Same(Slot),
    Equals(RuleValue),
    Vector(Box<[ValuePattern; 2]>),
    Pointer(Box<ValuePattern>),
    /// A type of this declaration, with a pattern for each parameter.
    Declared(Declaration, Box<[ValuePattern]>),
    /// The first items of a list, and the list of the others if it may have more.
    List(Box<[ValuePattern]>, Option<Box<ValuePattern>>),
    /// A structured attribute with this constructor.
    Record(Symbol, Box<[ValuePattern]>),
}

/// The pattern for one operand group of an op that has segment sizes.
#[derive(Clone, Copy, Debug)]
pub enum GroupPattern {
    /// The operand pattern at this index.
    Operand(usize),
    /// The variable for a list, or for an `Option`.
    Bind(Slot, Arity),
}

/// What the only block of a region yields.
#[derive(Clone, Debug)]
pub enum Yielded {
    /// All results of its last op.
    Op(Box<OpPattern>),
    Values(Vec<Pattern>),
}

/// A pattern for all the ops of a region.
#[derive(Clone, Debug)]
pub struct RegionPattern {
    /// The index of the region in its op.
    pub index: usize,
    pub params: Vec<Slot>,
    /// The variable for the remaining parameters.
    pub rest: Option<Slot>,
    pub yielded: Yielded,
    pub location: Location,
}

/// A pattern for a value of the program.
#[derive(Clone, Debug)]
pub struct Pattern {
    pub form: Form,
    pub bind: Option<Slot>,
    pub ty: ValuePattern,
    pub location: Location,
}

#[derive(Clone, Debug)]
pub enum Form {
    Any,
    Same(Slot),
    /// A scalar constant, or a vector of it.
    Literal(RuleValue),
    Op(Box<OpPattern>),
}

#[derive(Clone, Debug)]
pub struct OpPattern {
    pub op: OpRef,
    pub flags: Flags,
    pub attrs: Vec<(&'static str, ValuePattern)>,
    pub bind_flags: Option<Slot>,
    pub bind_properties: Option<Slot>,
    pub results: Vec<ValuePattern>,
    /// Binds the list of result types.
    pub bind_results: Option<Slot>,
    pub operands: Vec<Pattern>,
    /// The index in `operands` of the variadic pattern, and its variable.
    pub rest: Option<(usize, Slot)>,
    /// For an op of `any`, the list of the mask and the evl. The root binds it.
    pub predicate: Option<Slot>,
    /// The variables for its regions, which follow its operands.
    pub regions: Vec<Slot>,
    pub contents: Vec<RegionPattern>,
    /// The variables for its successors, which follow its operands. Any number of successors are one list.
    pub successors: Vec<Slot>,
    /// For an op with segment sizes, each operand group.
    pub groups: Vec<GroupPattern>,
    /// The further roots of a rule, each with the variable that it shares with an earlier root.
    pub siblings: Vec<(Slot, OpPattern)>,
    /// The bit, in a match's set of swaps, that exchanges the first two operands.
    pub swap: u32,
    pub location: Location,
}

impl OpPattern {
    /// The operand that the pattern at `index` matches, in an op with `count` operands.
    pub fn operand_index(&self, index: usize, count: usize, swaps: u32) -> usize {
        match self.rest {
            Some((at, _)) if index >= at => index + count - self.operands.len(),
            _ if index < 2 && swaps & self.swap != 0 => 1 - index,
            _ => index,
        }
    }

    /// Whether it names an op whose semantics depend on its context, so that no test instance can be generated.
    pub fn is_placed(&self) -> bool {
        self.op.opcodes().into_iter().any(|opcode| opcode.def().is_placed()) || self.nested().any(OpPattern::is_placed)
    }

    /// Whether the ops of this member of the family can have the flags that it names.
    pub fn admits(&self, member: Option<Symbol>) -> bool {
        self.op.opcode(member).is_some_and(|opcode| opcode.def().flags.contains(self.flags))
            && self.nested().all(|inner| inner.admits(member))
    }

    /// The indices of the operands that `variables` name, as far as they count from the first.
    pub fn find_operand_indices<'p>(
        &'p self,
        variables: &'p [Variable],
        swaps: u32,
    ) -> impl Iterator<Item = usize> + 'p {
        let count = self.rest.map_or(self.operands.len(), |(start, _)| start);
        variables.iter().filter_map(move |&(slot, item)| match item {
            Some(item) => self.rest.filter(|rest| rest.1 == slot).map(|(start, _)| start + item),
            None => {
                let index = self.operands[..count].iter().position(|operand| operand.bind == Some(slot))?;
                Some(self.operand_index(index, count, swaps))
            }
        })
    }

    /// The patterns of the ops among its operands, in its regions, and at the further roots.
    pub fn nested(&self) -> impl Iterator<Item = &OpPattern> {
        let yielded_values = self
            .contents
            .iter()
            .flat_map(|region| if let Yielded::Values(values) = &region.yielded { &values[..] } else { &[] });
        let yielding_ops = self
            .contents
            .iter()
            .filter_map(|region| if let Yielded::Op(op) = &region.yielded { Some(&**op) } else { None });
        let definitions = (self.operands.iter().chain(yielded_values))
            .filter_map(|operand| if let Form::Op(inner) = &operand.form { Some(&**inner) } else { None });
        definitions.chain(yielding_ops).chain(self.siblings.iter().map(|sibling| &sibling.1))
    }

    /// Whether `predicate` holds for this pattern or for one nested in it.
    pub fn contains(&self, predicate: &impl Fn(&OpPattern) -> bool) -> bool {
        predicate(self) || self.nested().any(|inner| inner.contains(predicate))
    }
}

#[derive(Clone, Debug)]
pub struct Def {
    pub name: Symbol,
    /// The parameters take the first slots. `None` for a definition that is a plain value.
    pub params: Option<Vec<ValuePattern>>,
    /// Whether any parameter has a type to match.
    pub has_types: bool,
    /// `None` until the definitions of its file have all been declared.
    pub body: Option<Body>,
    /// The number of parameters and of the variables in their type patterns.
    pub slots: usize,
    /// The location of its name.
    pub location: Location,
    pub reach: Reach,
}
