//! Syntax trees. Patterns are read as expressions, with a few more forms.

use lanefold_ir::{Arity, Span};
use num_bigint::BigInt;
use strum::{Display, EnumCount, EnumIter, IntoStaticStr};

#[derive(Clone, Copy)]
pub struct Word<'a> {
    pub text: &'a str,
    pub span: Span,
}

pub type Tree<'a> = &'a Expr<'a>;

pub struct Expr<'a> {
    pub kind: ExprKind<'a>,
    pub span: Span,
}

/// In the order in which to try their spellings.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, Display, EnumCount, EnumIter, IntoStaticStr)]
pub enum Operator {
    #[strum(serialize = "||")]
    Or,
    #[strum(serialize = "&&")]
    And,
    #[strum(serialize = "==")]
    Equal,
    #[strum(serialize = "!=")]
    Unequal,
    #[strum(serialize = "<<")]
    ShiftLeft,
    #[strum(serialize = ">>")]
    ShiftRight,
    #[strum(serialize = "<=")]
    AtMost,
    #[strum(serialize = ">=")]
    AtLeast,
    #[strum(serialize = "<")]
    Less,
    #[strum(serialize = ">")]
    Greater,
    #[strum(serialize = "in")]
    In,
    #[strum(serialize = "..")]
    Range,
    #[strum(serialize = "|")]
    BitOr,
    #[strum(serialize = "^")]
    BitXor,
    #[strum(serialize = "&")]
    BitAnd,
    #[strum(serialize = "+")]
    Add,
    #[strum(serialize = "-")]
    Subtract,
    #[strum(serialize = "*")]
    Multiply,
    #[strum(serialize = "/")]
    Divide,
    #[strum(serialize = "%")]
    Remainder,
}

#[derive(Clone, Copy, Debug)]
pub enum Side {
    Before,
    After,
}

pub enum ExprKind<'a> {
    /// A body that was skipped.
    Deferred,
    Int(BigInt),
    Float(f64),
    Text(&'a str),
    Name(&'a str),
    List(Vec<Tree<'a>>),
    /// `xs..` in a list or among arguments.
    Spread(Tree<'a>),
    Vector(Tree<'a>, Tree<'a>),
    Pointer(Tree<'a>),
    /// A type with parameters, such as `tensor<[2, 3], f32>`.
    Parameterized(Word<'a>, Vec<Tree<'a>>),
    Call(Call<'a>),
    Index(Tree<'a>, Tree<'a>),
    /// `.field` after a call or a subscript. After a variable, the field is part of a dotted [`ExprKind::Name`].
    Field(Tree<'a>, Word<'a>),
    /// The condition `let pattern = value`.
    Let(VariantPattern<'a>, Tree<'a>),
    Match(Tree<'a>, Vec<(VariantPattern<'a>, Tree<'a>)>),
    Not(Tree<'a>),
    Negate(Tree<'a>),
    Binary(Operator, Tree<'a>, Tree<'a>),
    Lambda {
        params: Vec<Word<'a>>,
        /// Whether the last parameter is the list of the remaining arguments.
        is_variadic: bool,
        body: Tree<'a>,
    },
    Block(Vec<Statement<'a>>),
    /// `before(op) { .. }` or `after(op) { .. }`.
    Beside(Side, Tree<'a>, Tree<'a>),
    If {
        condition: Tree<'a>,
        likely: Option<Tree<'a>>,
        then: Tree<'a>,
        otherwise: Option<Tree<'a>>,
    },
    /// A `for` over a list or range, or without one a `loop`.
    Repeat {
        over: Option<(Binder<'a>, Tree<'a>)>,
        carries: Vec<(Word<'a>, Tree<'a>)>,
        body: Tree<'a>,
    },
    /// `name @ pattern`.
    Bound(Word<'a>, Tree<'a>),
    /// `pattern: type`.
    Typed(Tree<'a>, Tree<'a>),
}

pub struct Call<'a> {
    pub callee: Word<'a>,
    pub properties: Vec<Property<'a>>,
    pub results: Vec<Tree<'a>>,
    pub arguments: Vec<Tree<'a>>,
}

pub enum Property<'a> {
    /// `name` or `name: value`.
    Named(Word<'a>, Option<Tree<'a>>),
    /// `..value`.
    Rest(Tree<'a>),
}

pub enum Binder<'a> {
    One(Word<'a>),
    Each(Vec<Word<'a>>),
}

/// `Some(x)`, `None`, `Enum.Variant(a, b)`, or the wildcard `_`.
pub struct VariantPattern<'a> {
    pub constructor: Word<'a>,
    pub fields: Vec<Binder<'a>>,
}

/// The type of a field.
pub enum TypeExpr<'a> {
    Name(Word<'a>),
    List(Box<TypeExpr<'a>>),
    Tuple(Vec<TypeExpr<'a>>),
    Option(Box<TypeExpr<'a>>),
}

/// What a rule's test expects.
#[derive(Clone, Copy, Debug)]
pub enum Expectation {
    /// The rule fires, and produces the program at this span.
    Becomes(Span),
    /// The rule does not fire.
    Unchanged,
    /// The rule fires, somewhere in a pass.
    Fires,
}

pub struct RuleTest<'a> {
    pub span: Span,
    pub target: Option<Word<'a>>,
    pub settings: Vec<(Word<'a>, Tree<'a>)>,
    pub input: Span,
    pub expected: Expectation,
    pub expectation_span: Span,
}

pub struct Statement<'a> {
    pub binder: Option<Binder<'a>>,
    pub value: Tree<'a>,
}

/// Names of ops, groups and wildcards, less some others.
pub struct Selection<'a> {
    pub included: Vec<Word<'a>>,
    pub excluded: Vec<Word<'a>>,
}

pub struct Rule<'a> {
    pub name: Word<'a>,
    pub is_preferred: bool,
    pub is_for_egraph: bool,
    pub family: Option<(Word<'a>, Selection<'a>)>,
    pub guards: Vec<Tree<'a>>,
    pub pattern: Tree<'a>,
    pub is_two_way: bool,
    pub whole: Span,
    pub body: Tree<'a>,
    pub tests: Vec<RuleTest<'a>>,
    pub only_tested: Option<Word<'a>>,
}

pub struct Def<'a> {
    pub name: Word<'a>,
    /// Each a name, or a name with a type pattern; `None` for a definition that is a plain value.
    pub params: Option<Vec<Tree<'a>>>,
    pub body: Tree<'a>,
}

pub enum Clause<'a> {
    Legality {
        is_legal: bool,
        ops: Selection<'a>,
        guard: Option<Tree<'a>>,
        cost: Option<Tree<'a>>,
        reason: Option<Word<'a>>,
    },
    /// Without `into`, a declared type becomes what it means.
    Convert {
        from: Tree<'a>,
        guard: Option<Tree<'a>>,
        into: Option<(Tree<'a>, Option<[Word<'a>; 2]>)>,
    },
    Set {
        name: Word<'a>,
        value: Tree<'a>,
        conditions: Vec<Word<'a>>,
    },
    Features {
        sources: Vec<Word<'a>>,
        implied: Vec<Word<'a>>,
    },
    Detect(Word<'a>, Vec<Word<'a>>),
    Rule(Rule<'a>),
    Def(Def<'a>),
}

pub enum Stage<'a> {
    Greedy(Vec<Word<'a>>),
    Egraph(Vec<Word<'a>>),
    Convert { is_partial: bool, target: Option<Word<'a>>, sets: Vec<Word<'a>> },
    Named(Word<'a>),
}

/// A flag, or an attribute or a parameter with its kind.
#[derive(Clone)]
pub struct PropertyDeclaration<'a> {
    pub name: Word<'a>,
    pub kind: Option<Tree<'a>>,
    pub default: Option<Tree<'a>>,
}

#[derive(Clone)]
pub struct OperandDeclaration<'a> {
    pub name: Word<'a>,
    pub arity: Arity,
    /// The type of each operand, or a spread list of their types.
    pub ty: Tree<'a>,
}

#[derive(Clone)]
pub struct RegionDeclaration<'a> {
    pub name: Word<'a>,
    /// Whether it stands for any number of regions.
    pub is_variadic: bool,
    /// The types of its parameters, and those that it yields.
    pub signature: Option<[Vec<Tree<'a>>; 2]>,
    /// The name of its terminator in MLIR.
    pub terminator: Option<Word<'a>>,
}

/// `verify CONDITION [because "REASON"]`.
#[derive(Clone)]
pub struct Verifier<'a> {
    pub condition: Tree<'a>,
    pub reason: Option<Word<'a>>,
}

#[derive(Clone)]
pub struct OpDeclaration<'a> {
    pub name: Word<'a>,
    pub properties: Vec<PropertyDeclaration<'a>>,
    /// The text from its operands to its bounds.
    pub signature: Span,
    pub operands: Vec<OperandDeclaration<'a>>,
    pub results: Vec<Tree<'a>>,
    pub bounds: Vec<(Word<'a>, Vec<Word<'a>>)>,
    /// An effect, `commutative` or `terminator`.
    pub traits: Vec<Word<'a>>,
    pub regions: Vec<RegionDeclaration<'a>>,
    pub successors: Vec<Word<'a>>,
    /// Whether its only successor stands for any number of them.
    pub has_successor_list: bool,
    pub verifiers: Vec<Verifier<'a>>,
    pub llvm: Option<Word<'a>>,
    pub mlir: Option<Word<'a>>,
    pub syntax: Option<Word<'a>>,
    pub means: Option<Tree<'a>>,
    /// Whether its meaning is also its lowering.
    pub is_lowered_by_meaning: bool,
    /// If one declaration has several names: the one that its meaning sees as `op`.
    pub member: Option<Word<'a>>,
}

/// `dialect NAME [mlir "PREFIX"] [because "HINT"] { .. }`.
pub struct Dialect<'a> {
    pub name: Word<'a>,
    /// The dialect of MLIR that it mirrors.
    pub mlir_name: Option<Word<'a>>,
    /// What to do about an op of this dialect that is not declared.
    pub hint: Option<Word<'a>>,
    pub declarations: Vec<Declaration<'a>>,
}

/// The declaration of a type, or of an attribute, which has only parameters and a syntax.
pub struct TypeDeclaration<'a> {
    pub name: Word<'a>,
    pub parameters: Vec<PropertyDeclaration<'a>>,
    pub verifiers: Vec<Verifier<'a>>,
    pub syntax: Option<Word<'a>>,
    pub means: Option<Tree<'a>>,
    pub invariant: Option<Tree<'a>>,
}

pub enum Declaration<'a> {
    Type(TypeDeclaration<'a>),
    Attribute(TypeDeclaration<'a>),
    /// An op of MLIR that defines a function, and the op that returns from it.
    Function(Word<'a>, Word<'a>),
    Op(Box<OpDeclaration<'a>>),
}

pub enum Item<'a> {
    Import(Word<'a>),
    Setting {
        name: Word<'a>,
        default: Tree<'a>,
        allowed: Option<Tree<'a>>,
    },
    Def(Def<'a>),
    Rule(Rule<'a>),
    Rules(Word<'a>, Vec<Rule<'a>>),
    /// `rules NAME [within OP]:`, the set of the rules that follow and the ancestor op that they require.
    Heading(Word<'a>, Option<Word<'a>>),
    Target {
        name: Word<'a>,
        base: Option<Word<'a>>,
        clauses: Vec<Clause<'a>>,
    },
    /// Further clauses for a target that exists.
    Extend(Word<'a>, Vec<Clause<'a>>),
    Override(Span, Vec<Clause<'a>>),
    Pipeline(Word<'a>, Vec<Stage<'a>>),
    /// The pass, the test, and the rules that must fire.
    PassTest(Word<'a>, RuleTest<'a>, Vec<Word<'a>>),
    Dialect(Dialect<'a>),
    Record(Word<'a>, Vec<(Word<'a>, TypeExpr<'a>)>),
    Enum(Word<'a>, Vec<(Word<'a>, Vec<TypeExpr<'a>>)>),
}

impl<'a> Declaration<'a> {
    pub fn get_name(&self) -> Word<'a> {
        match self {
            Declaration::Type(declaration) | Declaration::Attribute(declaration) => declaration.name,
            Declaration::Function(name, _) => *name,
            Declaration::Op(op) => op.name,
        }
    }
}

impl Item<'_> {
    /// Each name that the item declares, as other code spells it, with the span of the declaration.
    pub fn list_declarations(&self) -> Vec<(String, Span)> {
        let plain = |name: &Word| (name.text.to_owned(), name.span);
        let qualified = |owner: &Word, name: Word| ([owner.text, ".", name.text].concat(), name.span);
        let get_definition =
            |clause: &Clause| if let Clause::Def(def) = clause { Some(plain(&def.name)) } else { None };
        match self {
            Item::Setting { name, .. }
            | Item::Def(Def { name, .. })
            | Item::Rules(name, _)
            | Item::Heading(name, _)
            | Item::Pipeline(name, _)
            | Item::Record(name, _) => vec![plain(name)],
            Item::Target { name, clauses, .. } => {
                clauses.iter().filter_map(get_definition).chain([plain(name)]).collect()
            }
            Item::Extend(_, clauses) | Item::Override(_, clauses) => {
                clauses.iter().filter_map(get_definition).collect()
            }
            Item::Enum(name, variants) => {
                variants.iter().map(|(variant, _)| qualified(name, *variant)).chain([plain(name)]).collect()
            }
            Item::Dialect(Dialect { name, declarations, .. }) => {
                declarations.iter().map(|member| qualified(name, member.get_name())).collect()
            }
            Item::Import(_) | Item::Rule(_) | Item::PassTest(..) => Vec::new(),
        }
    }
}
