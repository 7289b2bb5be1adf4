//! Finding the rules that may match an op: a decision tree for each root opcode, compiled on first use.

use std::sync::OnceLock;

use lanefold_ir::{Function, Op, Opcode, Symbol, Traits, TypeClasses, Value};
use smallvec::SmallVec;

use crate::code::{Form, OpPattern, Pattern};
use crate::demand::Variable;
use crate::{Library, Reach, RuleId, RuleValue};

/// One form of a rule: a member of its family, with some commutative ops' operands swapped.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Candidate {
    /// The rule.
    pub rule: RuleId,
    /// The member of its family.
    pub member: Option<Symbol>,
    pub(crate) swaps: u32,
}

/// The operand numbers that lead from the root to a value.
type Path = SmallVec<u8, 8>;

/// The property of a value on which the decision tree branches.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Op(Opcode),
    Constant,
    /// The low bits of an integer constant: enough to tell most apart, whatever their width and sign.
    Number(u16),
}

#[derive(Default)]
struct Node {
    /// The candidates whose predicates all hold at this node, each with its rank, and with two operands that must be
    /// equal if its pattern repeats a variable.
    accepted: Vec<(usize, Candidate, Option<[Path; 2]>)>,
    /// For each operand that is tested, the children, sorted by key.
    branches: Vec<(Path, Vec<(Key, Node)>)>,
}

struct Root {
    rules: Vec<(RuleId, Option<Symbol>)>,
    /// The ancestor opcode that all these rules require.
    within: Option<Opcode>,
    tree: OnceLock<Node>,
}

/// A list of rules, indexed for matching.
pub struct RuleIndex<'a> {
    library: &'a Library,
    roots: Vec<Root>,
    /// How many ops deep the deepest pattern is.
    pub depth: usize,
    /// The most that any rule reads.
    pub reach: Reach,
    /// Whether a pattern matches the contents of a region.
    pub matches_contents: bool,
}

impl<'a> RuleIndex<'a> {
    /// Indexes `rules`. Candidates are returned in this order.
    pub fn new(library: &'a Library, rules: impl IntoIterator<Item = RuleId>) -> Self {
        RuleIndex::with_roots(library, rules, |_, _| true)
    }

    /// The same, but each rule only for the ops that `is_kept` accepts for it.
    pub fn with_roots(
        library: &'a Library,
        rules: impl IntoIterator<Item = RuleId>,
        is_kept: impl Fn(RuleId, Opcode) -> bool,
    ) -> Self {
        let mut index =
            RuleIndex { library, roots: Vec::new(), depth: 0, reach: Reach::Shape, matches_contents: false };
        for (id, rule) in rules.into_iter().map(|id| (id, library.rule(id))) {
            index.depth = index.depth.max(rule.depth());
            index.reach = index.reach.max(rule.reach);
            index.matches_contents |= !rule.pattern.contents.is_empty();
            let kept_root = |member| rule.root(member).filter(|&root| is_kept(id, root)).map(Opcode::index);
            for (member, root) in rule.members.iter().filter_map(|&member| Some((member, kept_root(member)?))) {
                index.roots.resize_with(index.roots.len().max(root + 1), || Root {
                    rules: Vec::new(),
                    within: None,
                    tree: OnceLock::new(),
                });
                let root = &mut index.roots[root];
                root.within = rule.within.filter(|_| root.rules.is_empty() || root.within == rule.within);
                root.rules.push((id, member));
            }
        }
        index
    }

    /// Whether there is no rule.
    pub fn is_empty(&self) -> bool {
        self.roots.is_empty()
    }

    #[inline]
    fn find_root(&self, function: &Function, op: Op) -> Option<&Root> {
        self.roots
            .get(function.opcode(op).index())
            .filter(|root| !root.rules.is_empty() && is_within(function, op, root.within))
    }

    /// Whether any rule has a root with the opcode and the parent ops of `op`.
    #[inline]
    pub fn may_match(&self, function: &Function, op: Op) -> bool {
        self.find_root(function, op).is_some()
    }

    /// The forms of rules that may match `op`, in order.
    pub fn candidates(&self, function: &Function, op: Op) -> SmallVec<Candidate, 4> {
        let Some(root) = self.find_root(function, op) else { return SmallVec::new() };
        let mut candidates = SmallVec::new();
        root.tree.get_or_init(|| self.compile(&root.rules)).collect(function, op, &mut candidates);
        match candidates[..] {
            [] => SmallVec::new(),
            [(_, only)] => SmallVec::from([only]),
            _ => {
                candidates.sort_unstable_by_key(|&(rank, _)| rank);
                candidates.iter().map(|&(_, candidate)| candidate).collect()
            }
        }
    }

    fn compile(&self, rules: &[(RuleId, Option<Symbol>)]) -> Node {
        let mut tree = Node::default();
        for (rank, candidate) in rules.iter().flat_map(|&(rule, member)| self.library.forms(rule, member)).enumerate() {
            let mut predicates = Vec::new();
            let constants = self.library.constant_variables(candidate.rule);
            collect_predicates(
                &self.library.rule(candidate.rule).pattern,
                candidate,
                &constants,
                &Path::new(),
                &mut predicates,
            );
            predicates.sort_by(|a, b| a.0.cmp(&b.0));
            predicates.dedup();
            let leaf = predicates.into_iter().fold(&mut tree, |node, (path, key)| {
                let known = node.branches.iter().position(|(known, _)| *known == path);
                let index = known.unwrap_or(node.branches.len());
                node.branches.extend(known.is_none().then(|| (path, Vec::new())));
                let children = &mut node.branches[index].1;
                let position = children.binary_search_by_key(&key, |child| child.0).unwrap_or_else(|position| {
                    children.insert(position, (key, Node::default()));
                    position
                });
                &mut children[position].1
            });
            let pattern = &self.library.rule(candidate.rule).pattern;
            leaf.accepted.push((
                rank,
                candidate,
                find_equal_operands(pattern, candidate, &Path::new(), &mut Vec::new()),
            ));
        }
        tree
    }
}

impl Library {
    /// Every form of a rule for one member of its family, the one as written first.
    pub fn forms(&self, rule: RuleId, member: Option<Symbol>) -> impl Iterator<Item = Candidate> + use<> {
        self.rule(rule).pattern.forms(rule, member)
    }
}

impl OpPattern {
    pub(crate) fn forms(&self, rule: RuleId, member: Option<Symbol>) -> impl Iterator<Item = Candidate> + use<> {
        let all = self.get_swap_mask(member);
        (0..=all).filter(move |swaps| swaps & !all == 0).map(move |swaps| Candidate { rule, member, swaps })
    }

    fn get_swap_mask(&self, member: Option<Symbol>) -> u32 {
        let commutes = self.op.opcode(member).is_some_and(|opcode| opcode.is(Traits::COMMUTATIVE));
        self.nested().fold(if commutes { self.swap } else { 0 }, |all, inner| all | inner.get_swap_mask(member))
    }
}

/// Whether `op` has an ancestor with `parent_opcode`, if that is given.
pub(crate) fn is_within(function: &Function, op: Op, parent_opcode: Option<Opcode>) -> bool {
    parent_opcode
        .is_none_or(|parent_opcode| function.ancestors(op).any(|owner| function.opcode(owner) == parent_opcode))
}

/// Lists what must be true of the operands of an op that `pattern` matches.
fn collect_predicates(
    pattern: &OpPattern,
    candidate: Candidate,
    constants: &[Variable],
    path: &Path,
    predicates: &mut Vec<(Path, Key)>,
) {
    for operand_index in pattern
        .find_operand_indices(constants, candidate.swaps)
        .filter_map(|operand_index| u8::try_from(operand_index).ok())
    {
        predicates.push((path.iter().copied().chain([operand_index]).collect(), Key::Constant));
    }
    for (path, operand) in list_operand_paths(pattern, candidate, path) {
        match &operand.form {
            Form::Literal(RuleValue::Int(number)) => predicates.push((path, Key::Number(*number as u16))),
            Form::Op(inner) => {
                collect_predicates(inner, candidate, constants, &path, predicates);
                predicates.extend(inner.op.opcode(candidate.member).map(|opcode| (path, Key::Op(opcode))));
            }
            _ => {}
        }
    }
}

/// Returns the operand patterns that have a fixed position, each with its path. `path` leads to `pattern`.
fn list_operand_paths<'p>(
    pattern: &'p OpPattern,
    candidate: Candidate,
    path: &'p Path,
) -> impl Iterator<Item = (Path, &'p Pattern)> {
    let count = pattern.rest.map_or(pattern.operands.len(), |(start, _)| start).min(u8::MAX.into());
    pattern.operands[..count].iter().enumerate().map(move |(index, operand)| {
        let mut path = path.clone();
        path.push(pattern.operand_index(index, count, candidate.swaps) as u8);
        (path, operand)
    })
}

/// Returns the paths of both occurrences of the first variable that `pattern` repeats. `bound` has the earlier variables.
fn find_equal_operands(
    pattern: &OpPattern,
    candidate: Candidate,
    path: &Path,
    bound: &mut Vec<(usize, Path)>,
) -> Option<[Path; 2]> {
    list_operand_paths(pattern, candidate, path).filter(|_| pattern.groups.is_empty()).find_map(|(path, operand)| {
        let equal_operands = match &operand.form {
            Form::Same(slot) => {
                bound.iter().find(|first| first.0 == *slot).map(|first| [first.1.clone(), path.clone()])
            }
            Form::Op(inner) => find_equal_operands(inner, candidate, &path, bound),
            Form::Any | Form::Literal(_) => None,
        };
        bound.extend(operand.bind.map(|slot| (slot, path)));
        equal_operands
    })
}

#[inline]
fn resolve_path(function: &Function, root: Op, path: &Path) -> Option<Value> {
    let operand =
        |op, index: u8| (usize::from(index) < function.operands(op).len()).then(|| function.operand(op, index.into()));
    let (&last, before) = path.split_last()?;
    let op = before.iter().try_fold(root, |op, &index| function.defining_op(operand(op, index)?))?;
    operand(op, last)
}

impl Node {
    fn collect(&self, function: &Function, root: Op, candidates: &mut SmallVec<(usize, Candidate), 4>) {
        for (rank, candidate, equal_operands) in &self.accepted {
            let resolve = |path| resolve_path(function, root, path);
            if equal_operands.as_ref().is_none_or(|[first, second]| resolve(first) == resolve(second)) {
                candidates.push((*rank, *candidate));
            }
        }
        for (path, children) in &self.branches {
            let Some(value) = resolve_path(function, root, path) else { continue };
            let mut descend = |key| {
                if let Ok(position) = children.binary_search_by_key(&key, |child| child.0) {
                    children[position].1.collect(function, root, candidates);
                }
            };
            value.as_const().into_iter().for_each(|_| descend(Key::Constant));
            match value.as_const() {
                None => function.defining_op(value).into_iter().for_each(|op| descend(Key::Op(function.opcode(op)))),
                Some(constant) if constant.ty().element().is(TypeClasses::INT) => {
                    let Some(bits) = constant.bits().map(|bits| bits.iter_u64_digits().next().unwrap_or(0) as u16)
                    else {
                        continue;
                    };
                    descend(Key::Number(bits));
                    // A narrow constant with its top bit set can also be written as a negative number.
                    if let Some(width) =
                        constant.ty().lane_bits().filter(|&width| width < u16::BITS && bits >> (width - 1) == 1)
                    {
                        descend(Key::Number(bits | u16::MAX << width));
                    }
                }
                // An integer literal also matches floats and null.
                Some(_) => children
                    .iter()
                    .filter(|(key, _)| matches!(key, Key::Number(_)))
                    .for_each(|(_, child)| child.collect(function, root, candidates)),
            }
        }
    }
}
