//! A rule, as loaded.

use lanefold_ir::{Opcode, Span, Symbol};

use crate::code::{Body, OpPattern, Slot};
use crate::{Expectation, FileId, Location, Reach, TargetId};

/// The id of a rule in its library. Ids rise in the order of loading.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub struct RuleId(pub(crate) u32);

impl RuleId {
    /// A small number for indexing side tables.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// When a rule applies.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum RuleKind {
    /// It is declared at the top level, and participates in every conversion.
    General,
    /// It is declared in a named set, and applies where a pipeline names that.
    Named,
    /// It is declared in this target, and participates in conversions to it.
    Target(TargetId),
    /// It is the `means` clause of an op.
    Semantics,
}

/// A test written beside a rule. Its spans are in the rule's file.
#[derive(Clone, Debug)]
pub struct RuleTest {
    /// The word `test`.
    pub span: Span,
    /// The target to apply the rule for.
    pub target: Option<(String, Span)>,
    /// Settings that override the target's: each name, its span and its value.
    pub settings: Vec<(String, Span, crate::RuleValue)>,
    /// The program to apply it to.
    pub input: Span,
    /// The expected result.
    pub expected: Expectation,
    /// The span of the expectation.
    pub expectation_span: Span,
}

/// A top-level test: it runs a pass, and expects the rules that it names to fire and to preserve semantics.
#[derive(Clone, Debug)]
pub struct PassTest {
    /// The file that contains it.
    pub file: FileId,
    /// The name of the pass.
    pub pass: String,
    /// Its target, its settings and its program.
    pub test: RuleTest,
}

/// A rewrite rule.
#[derive(Clone, Debug)]
pub struct Rule {
    /// Its name, which is unique in its file.
    pub name: Symbol,
    /// The location of its name.
    pub location: Location,
    /// Its whole text in that file, less its tests.
    pub whole: Span,
    /// The set that contains it: a named one, or else its file's stem or its target's name.
    pub set: Symbol,
    /// When it applies.
    pub kind: RuleKind,
    /// The opcode of an ancestor that the matched op must have.
    pub within: Option<Opcode>,
    /// Whether conversion takes it over any other rule, whatever the cost.
    pub is_preferred: bool,
    /// Whether it is written `<=>`.
    pub is_two_way: bool,
    /// Whether only the e-graph driver applies it.
    pub is_for_egraph: bool,
    /// Whether it matches one op and reads only that op's shape, so that conversion can use it.
    pub is_lowering: bool,
    /// Whether it is a `lowers` clause: a meaning that conversion also applies.
    pub is_lowered_meaning: bool,
    /// How much the facts that it calls read.
    pub reach: Reach,
    /// Its tests.
    pub tests: Vec<RuleTest>,
    /// The tests of whole passes that name it.
    pub pass_tests: Vec<PassTest>,
    /// Why it is tested rather than proved.
    pub only_tested: Option<String>,
    /// The members of its family; one `None` if it has no family.
    pub members: Vec<Option<Symbol>>,
    pub(crate) sides: Option<crate::resolve::Sides>,
    pub(crate) pattern: OpPattern,
    pub(crate) guards: Vec<Body>,
    pub(crate) body: Body,
    /// The names of the pattern's variables.
    pub(crate) variables: Vec<(Symbol, Slot)>,
    /// The numbers in its guards, which make good constants to try.
    pub(crate) numbers: Vec<i64>,
    pub(crate) slots: usize,
}

impl Rule {
    /// Whether it has a `where` clause.
    pub fn has_guards(&self) -> bool {
        !self.guards.is_empty()
    }

    /// The op that the rule replaces, for one member of its family.
    pub fn root(&self, member: Option<Symbol>) -> Option<Opcode> {
        self.pattern.op.opcode(member)
    }

    /// The members of its family that replace an op with `opcode`.
    pub fn members_for(&self, opcode: Opcode) -> impl Iterator<Item = Option<Symbol>> + '_ {
        self.members.iter().copied().filter(move |&member| self.root(member) == Some(opcode))
    }

    /// Whether its two sides are equal where it replaces `root`. A predicated op of `any` has lanes that are poison, so
    /// there the right side only refines the left.
    pub fn holds_both_ways(&self, root: Opcode) -> bool {
        self.is_two_way && (self.pattern.predicate.is_none() || root.def().predicate_operands == 0)
    }

    /// Whether a written test has it fire.
    pub fn has_firing_test(&self) -> bool {
        !self.pass_tests.is_empty() || self.tests.iter().any(|test| matches!(test.expected, Expectation::Becomes(_)))
    }

    /// How many ops deep its pattern is.
    pub fn depth(&self) -> usize {
        fn depth(pattern: &OpPattern) -> usize {
            1 + pattern.nested().map(depth).max().unwrap_or(0)
        }
        depth(&self.pattern)
    }
}
