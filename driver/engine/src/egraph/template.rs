//! Templates: the result of applying a rule to a matched term, memoized by everything that the rule can read.

use std::sync::Arc;

use egg::Id;
use hashbrown::HashMap;
use lanefold_ir::{Function, Op, Result, Value, Values};
use smallvec::SmallVec;

use super::Costs;
use super::equalities::Equality;
use super::extract::COST_EPSILON;
use super::graph::{EClassAnalysis, Graph, Kind, Node, append_op, commute_operands, is_undef};
use super::search::Term;
use super::snapshot::{Interner, Snapshot, SnapshotNode};

/// The number of entries above which the cache is cleared.
const MAX_CACHE_ENTRIES: usize = 100_000;

/// The distinct e-classes at the leaves of a matched term, in order of first occurrence.
pub type Inputs = SmallVec<Id, 6>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operand {
    /// An index into the [`Inputs`].
    Input(usize),
    Constant(Value),
    /// The result of an earlier step.
    Step(usize),
}

pub struct Step {
    pub kind: Kind,
    pub operands: SmallVec<Operand, 4>,
}

/// The term `outer(inner(a, b), c)`, in either operand order of `outer`.
#[derive(Clone, Copy)]
pub struct Grouping {
    /// The index of the inner step, whose operands are all inputs or constants.
    pub inner: usize,
    /// The operand `c`.
    pub outer_operand: Operand,
}

/// Two equal terms.
pub struct Template {
    pub steps: Vec<Step>,
    /// The left and the right side of the rule.
    pub sides: [Operand; 2],
    /// The matched grouping and the new one, if the rule only regroups three operands and its ops cost no less.
    pub regrouping: Option<[Grouping; 2]>,
}

impl Template {
    /// Adds both sides to `graph`, and returns their nodes.
    pub fn instantiate(&self, graph: &mut Graph, inputs: &[Id]) -> [Id; 2] {
        let mut results = SmallVec::<Id, 8>::new();
        for step in &self.steps {
            let children = step.operands.iter().map(|&operand| add_operand(graph, operand, inputs, &results)).collect();
            let node = graph.analysis.op(step.kind, children);
            let commuted_node = commute_operands(graph, &node).filter(|commuted_node| {
                graph.lookup(commuted_node.clone()).is_some() && graph.lookup(node.clone()).is_none()
            });
            results.push(graph.add_uncanonical(commuted_node.unwrap_or(node)));
        }
        self.sides.map(|side| add_operand(graph, side, inputs, &results))
    }

    /// Returns the inner node of `grouping`, without adding it to `graph`.
    pub fn build_inner_node(&self, graph: &mut Graph, grouping: Grouping, inputs: &[Id]) -> Node {
        let step = &self.steps[grouping.inner];
        let mut find_class = |&operand| {
            let id = add_operand(graph, operand, inputs, &[]);
            graph.find(id)
        };
        let children = step.operands.iter().map(&mut find_class).collect();
        graph.analysis.op(step.kind, children)
    }

    fn find_grouping(&self, side: Operand) -> Option<Grouping> {
        let Operand::Step(outer) = side else { return None };
        let is_step = |operand: &Operand| matches!(operand, Operand::Step(_));
        let (inner, outer_operand) = match *self.steps[outer].operands {
            [Operand::Step(inner), other, ..] | [other, Operand::Step(inner), ..] => (inner, other),
            _ => return None,
        };
        let is_pair = !is_step(&outer_operand) && !self.steps[inner].operands.iter().any(is_step);
        is_pair.then_some(Grouping { inner, outer_operand })
    }
}

/// Returns the node of `operand`. `results` has the nodes of the earlier steps.
fn add_operand(graph: &mut Graph, operand: Operand, inputs: &[Id], results: &[Id]) -> Id {
    match operand {
        Operand::Input(index) => inputs[index],
        Operand::Step(index) => results[index],
        Operand::Constant(value) => {
            let leaf = graph.analysis.constant_leaf(value);
            graph.add_uncanonical(leaf)
        }
    }
}

/// The templates of one rule set and cost model. A template does not depend on the function that it was built for.
pub struct TemplateCache {
    /// `None` if the rule does not apply.
    templates: HashMap<Box<[u32]>, Option<Arc<Template>>>,
    pub interner: Interner,
    key: Vec<u32>,
    scratch: Function,
}

/// Returns the index in `term` of the node that is operand `operand_index` of the node at `index`. A pattern may also
/// use a nested op's result as a variable.
#[inline]
fn find_nested_node(snapshot: &Snapshot, term: &Term, index: usize, operand_index: usize) -> Option<usize> {
    let get_node = |index: usize| &snapshot.nodes[term[index].index as usize];
    let class = get_node(index).node.children[operand_index];
    let candidates = (index + 1..term.len()).filter(|&other| get_node(other).class == class);
    candidates.min_by_key(|&other| term[other].user != Some((index as u32, operand_index as u32)))
}

impl TemplateCache {
    pub fn new() -> TemplateCache {
        let (templates, interner, key) = Default::default();
        TemplateCache { templates, interner, key, scratch: Function::new("") }
    }

    /// Bounds the size of the cache. It invalidates every snapshot.
    pub fn trim(&mut self) {
        if self.templates.len() + self.interner.get_entry_count() > MAX_CACHE_ENTRIES {
            *self = TemplateCache::new();
        }
    }

    /// Returns the template of `equality` for `term`, and its inputs; `None` if the rule does not apply.
    pub fn get_or_build(
        &mut self,
        analysis: &EClassAnalysis,
        snapshot: &Snapshot,
        costs: &mut Costs,
        equality: &Equality,
        term: &Term,
    ) -> Result<Option<(Arc<Template>, Inputs)>> {
        let inputs = self.set_key(snapshot, equality, term);
        let template = match self.templates.get(&self.key[..]) {
            Some(template) => template.clone(),
            None => {
                let template = build_template(analysis, snapshot, &mut self.scratch, costs, equality, term, &inputs)?
                    .map(Arc::new);
                self.templates.insert(self.key[..].into(), template.clone());
                template
            }
        };
        Ok(template.map(|template| (template, inputs)))
    }

    /// Encodes the direction, the ops of `term`, which of its operands are equal, and their analysis data.
    fn set_key(&mut self, snapshot: &Snapshot, equality: &Equality, term: &Term) -> Inputs {
        let mut inputs = Inputs::new();
        self.key.clear();
        self.key.push(equality.id);
        for (index, matched_node) in term.iter().enumerate() {
            let SnapshotNode { node, kind_id, .. } = &snapshot.nodes[matched_node.index as usize];
            self.key.extend([*kind_id, node.children.len() as u32]);
            for (operand_index, id) in node.children.iter().enumerate() {
                if let Some(nested) = find_nested_node(snapshot, term, index, operand_index) {
                    self.key.push(u32::MAX - nested as u32);
                    continue;
                }
                let input_index = inputs.iter().position(|input| input == id).unwrap_or(inputs.len());
                self.key.push(input_index as u32);
                if input_index == inputs.len() {
                    inputs.push(*id);
                    self.key.push(snapshot[*id].data_id);
                }
            }
        }
        inputs
    }
}

/// Applies `equality` to a copy of `term` in a scratch function.
fn build_template(
    analysis: &EClassAnalysis,
    snapshot: &Snapshot,
    scratch: &mut Function,
    costs: &mut Costs,
    equality: &Equality,
    term: &Term,
    inputs: &[Id],
) -> Result<Option<Template>> {
    let direction = &equality.direction;
    scratch.clear();
    let input_values: Values = inputs.iter().map(|&id| snapshot[id].data.materialize(scratch)).collect();
    let Some(root) = copy_term(snapshot, scratch, term, inputs, &input_values) else { return Ok(None) };
    let sides = match analysis.library.equate(analysis.environment, scratch, root, direction) {
        Ok(sides) => sides,
        // The left-hand side does not occur in the program, so its error is not reported.
        Err(_) if direction.is_reversed() => None,
        Err(error) => return Err(error.into()),
    };
    let Some(sides) = sides else { return Ok(None) };
    let mut reader = TemplateReader { scratch, input_values: &input_values, ops: Vec::new(), steps: Vec::new() };
    let [Some(left), Some(right)] = sides.map(|side| reader.read_value(side)) else { return Ok(None) };
    let TemplateReader { ops, steps, .. } = reader;
    let mut template = Template { steps, sides: [left, right], regrouping: None };
    let [matched_side, new_side] = if direction.is_reversed() { [right, left] } else { [left, right] };
    if equality.is_regrouping
        && let (Operand::Step(matched_outer), Operand::Step(new_outer)) = (matched_side, new_side)
        && let Some((matched, new)) = template.find_grouping(matched_side).zip(template.find_grouping(new_side))
    {
        let mut get_cost = |step: usize| costs.get_op_cost(scratch, ops[step]);
        let saving = get_cost(matched_outer)? + get_cost(matched.inner)? - get_cost(new_outer)? - get_cost(new.inner)?;
        template.regrouping = (saving < COST_EPSILON).then_some([matched, new]);
    }
    Ok(Some(template))
}

/// Appends the ops of `term` to `scratch`, and returns its root.
fn copy_term(
    snapshot: &Snapshot,
    scratch: &mut Function,
    term: &Term,
    inputs: &[Id],
    input_values: &[Value],
) -> Option<Op> {
    let mut ops: SmallVec<Option<Op>, 4> = std::iter::repeat_n(None, term.len()).collect();
    for (index, matched_node) in term.iter().enumerate().rev() {
        let &SnapshotNode { ref node, descriptor, ty, .. } = &snapshot.nodes[matched_node.index as usize];
        let get_operand = |(operand_index, id)| match find_nested_node(snapshot, term, index, operand_index) {
            Some(nested) => Some(scratch.result(ops[nested]?)),
            None => Some(input_values[inputs.iter().position(|input| input == id)?]),
        };
        let operands: Values = node.children.iter().enumerate().map(get_operand).collect::<Option<_>>()?;
        ops[index] = Some(append_op(scratch, descriptor, &operands, ty));
    }
    ops[0]
}

struct TemplateReader<'r> {
    scratch: &'r Function,
    input_values: &'r [Value],
    /// The op of each step.
    ops: Vec<Op>,
    steps: Vec<Step>,
}

impl TemplateReader<'_> {
    /// Adds the steps that compute `value`. Returns `None` if an e-graph cannot represent one of them.
    fn read_value(&mut self, value: Value) -> Option<Operand> {
        let scratch = self.scratch;
        if value.as_const().is_some() {
            return (!is_undef(value)).then_some(Operand::Constant(value));
        }
        if let Some(index) = self.input_values.iter().position(|&input| input == value) {
            return Some(Operand::Input(index));
        }
        let op = scratch.defining_op(value).filter(|&op| scratch.opcode(op).def().is_term())?;
        if let Some(index) = self.ops.iter().position(|&other| other == op) {
            return Some(Operand::Step(index));
        }
        let operands = scratch.operands(op).map(|operand| self.read_value(operand)).collect::<Option<_>>()?;
        self.ops.push(op);
        self.steps.push(Step { kind: Kind::Op(scratch.descriptor(op), scratch.ty(value)), operands });
        Some(Operand::Step(self.steps.len() - 1))
    }
}
