//! The e-graph: its e-nodes and its e-class analysis.

use egg::{Analysis, DidMerge, EGraph, Id, Language};
use hashbrown::HashMap;
use lanefold_analysis::AnalysisContext;
use lanefold_ir::{
    Const, ConstKind, Flags, Function, InsertionPoint, KnownBits, Op, OpDescriptor, OpMetadata, OperandKind, Traits,
    Type, Value, Values,
};
use lanefold_lang::{Environment, Library};
use smallvec::SmallVec;

/// The operator of an e-node, without its children.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Kind {
    /// A constant, or a value that no op of the graph computes.
    Leaf(Value),
    /// An op, with the type of its result.
    Op(OpDescriptor, Type),
}

impl Kind {
    /// Returns the kind of `op`. Poison-generating flags are dropped, since they would prevent equal terms from
    /// merging.
    pub fn of(function: &Function, op: Op) -> Kind {
        let descriptor = function.descriptor(op);
        Kind::Op(
            OpDescriptor { flags: descriptor.flags & Flags::RELAXING, ..descriptor },
            function.ty(function.result(op)),
        )
    }
}

/// The id of a [`Kind`]. Ids are assigned in order of first use, so that node order is deterministic.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub struct KindId(u32);

#[derive(PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub struct Node {
    pub kind: KindId,
    pub children: SmallVec<Id, 4>,
}

// Faster than the derived implementation, which clones the children one at a time.
impl Clone for Node {
    #[inline]
    fn clone(&self) -> Node {
        Node { kind: self.kind, children: SmallVec::from(&self.children[..]) }
    }
}

impl Language for Node {
    type Discriminant = ();

    fn discriminant(&self) {}

    fn matches(&self, other: &Self) -> bool {
        self.kind == other.kind && self.children.len() == other.children.len()
    }

    fn children(&self) -> &[Id] {
        &self.children
    }

    fn children_mut(&mut self) -> &mut [Id] {
        &mut self.children
    }
}

/// The analysis data of an e-class.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct EClassData {
    pub ty: Type,
    pub constant: Option<Const>,
    pub class: OperandKind,
    pub bits: Option<KnownBits>,
    /// The minimum loop depth at which the value can be computed.
    pub depth: u32,
}

impl EClassData {
    pub fn of(view: AnalysisContext, value: Value, depth: u32) -> EClassData {
        let (ty, class) = (view.function.ty(value), view.function.class(value));
        EClassData { ty, constant: value.as_const(), class, bits: view.compute_known_bits(value), depth }
    }

    /// Returns a measure that increases monotonically as the analysis data becomes more precise.
    pub fn precision(&self) -> u32 {
        let bits = self.bits.map_or(0, |bits| bits.ones.count_ones() + bits.maybe.count_zeros());
        bits + u32::from(self.constant.is_some()) + u32::from(self.class != OperandKind::Other)
    }

    /// Returns a constant, or a new parameter of `scratch`, with this e-class's type, operand kind and known bits.
    pub fn materialize(&self, scratch: &mut Function) -> Value {
        self.constant.map(Value::from).unwrap_or_else(|| {
            let param = scratch.add_param(scratch.entry(), self.ty);
            scratch.assume(param, self.class);
            self.bits.into_iter().for_each(|bits| scratch.assume_bits(param, bits));
            param
        })
    }
}

/// Whether `value` contains `undef`. Each use of `undef` may observe a different value, so it is not equal to itself.
pub fn is_undef(value: Value) -> bool {
    fn contains_undef(constant: Const) -> bool {
        match constant.kind() {
            ConstKind::Elements(lanes) => lanes.iter().copied().any(contains_undef),
            kind => *kind == ConstKind::Undef,
        }
    }
    value.as_const().is_some_and(contains_undef)
}

/// The e-class analysis for constants and known bits. It evaluates each e-node in a single-op scratch function.
pub struct EClassAnalysis<'a> {
    pub library: &'a Library,
    pub environment: &'a Environment,
    kinds: Vec<(Kind, Option<EClassData>)>,
    kind_ids: HashMap<Kind, KindId>,
    scratch: Function,
}

pub type Graph<'a> = EGraph<Node, EClassAnalysis<'a>>;

impl<'a> EClassAnalysis<'a> {
    pub fn new(library: &'a Library, environment: &'a Environment) -> Self {
        EClassAnalysis { library, environment, kinds: Vec::new(), kind_ids: HashMap::new(), scratch: Function::new("") }
    }

    #[inline]
    pub fn kind(&self, node: &Node) -> Kind {
        self.kinds[node.kind.0 as usize].0
    }

    fn intern_kind(&mut self, kind: Kind, class_data: impl FnOnce() -> Option<EClassData>) -> KindId {
        *self.kind_ids.entry(kind).or_insert_with(|| {
            self.kinds.push((kind, class_data()));
            KindId(self.kinds.len() as u32 - 1)
        })
    }

    pub fn op(&mut self, kind: Kind, children: SmallVec<Id, 4>) -> Node {
        Node { kind: self.intern_kind(kind, || None), children }
    }

    /// Returns the leaf node for the constant `value`.
    pub fn constant_leaf(&mut self, value: Value) -> Node {
        let kind = self.kind_ids.get(&Kind::Leaf(value)).copied().unwrap_or_else(|| {
            let class_data = EClassData::of(crate::create_analysis_context(self.environment, &self.scratch), value, 0);
            self.intern_kind(Kind::Leaf(value), || Some(class_data))
        });
        Node { kind, children: SmallVec::new() }
    }

    /// Returns the leaf node for `value` of `function`, which is defined at loop depth `depth`.
    pub fn leaf(&mut self, function: &Function, value: Value, depth: u32) -> Node {
        let view = crate::create_analysis_context(self.environment, function);
        Node {
            kind: self.intern_kind(Kind::Leaf(value), || Some(EClassData::of(view, value, depth))),
            children: SmallVec::new(),
        }
    }
}

/// Adds an op to the end of `scratch`.
pub fn append_op(scratch: &mut Function, descriptor: OpDescriptor, operands: &[Value], ty: Type) -> Op {
    scratch.add_op(InsertionPoint::End(scratch.entry()), descriptor, operands, &[ty], OpMetadata::default())
}

/// Resets `scratch` to a single op whose operands are materialized from `operands`.
pub fn build_scratch_op(scratch: &mut Function, descriptor: OpDescriptor, operands: &[EClassData], ty: Type) -> Op {
    scratch.clear();
    let operands: Values = operands.iter().map(|operand| operand.materialize(scratch)).collect();
    append_op(scratch, descriptor, &operands, ty)
}

pub fn collect_operand_data(graph: &Graph, node: &Node) -> SmallVec<EClassData, 4> {
    node.children.iter().map(|&child| graph[child].data).collect()
}

/// Returns `node` with its first two operands swapped, if its op is commutative.
pub fn commute_operands(graph: &Graph, node: &Node) -> Option<Node> {
    let Kind::Op(descriptor, _) = graph.analysis.kind(node) else { return None };
    descriptor.opcode.is(Traits::COMMUTATIVE).then(|| {
        let mut commuted_node = node.clone();
        commuted_node.children.swap(0, 1);
        commuted_node
    })
}

impl Analysis<Node> for EClassAnalysis<'_> {
    type Data = EClassData;

    fn make(graph: &mut EGraph<Node, Self>, node: &Node, _: Id) -> EClassData {
        let (descriptor, ty) = match graph.analysis.kinds[node.kind.0 as usize] {
            (Kind::Op(descriptor, ty), _) => (descriptor, ty),
            (Kind::Leaf(_), class_data) => return class_data.expect("a leaf is interned with its analysis data"),
        };
        let (operands, analysis) = (collect_operand_data(graph, node), &mut graph.analysis);
        let op = build_scratch_op(&mut analysis.scratch, descriptor, &operands, ty);
        let folded = crate::builtin_passes::get_folded_results(&analysis.scratch, op).map(|values| values[0]);
        let view = crate::create_analysis_context(analysis.environment, &analysis.scratch);
        match folded.filter(|&value| value.as_const().is_some() && !is_undef(value)) {
            Some(constant) => EClassData::of(view, constant, 0),
            None => EClassData::of(
                view,
                analysis.scratch.result(op),
                operands.iter().map(|item| item.depth).max().unwrap_or(0),
            ),
        }
    }

    fn merge(&mut self, current: &mut EClassData, other: EClassData) -> DidMerge {
        let bits =
            current.bits.zip(other.bits).map(|(a, b)| KnownBits { ones: a.ones | b.ones, maybe: a.maybe & b.maybe });
        let merged = EClassData {
            ty: current.ty,
            constant: current.constant.or(other.constant),
            class: if current.class == OperandKind::Other { other.class } else { current.class },
            bits,
            depth: current.depth.min(other.depth),
        };
        DidMerge(std::mem::replace(current, merged) != merged, other != merged)
    }

    fn modify(graph: &mut EGraph<Node, Self>, id: Id) {
        let class_data = graph[id].data;
        if let Some(constant) = class_data.constant {
            let kind = graph.analysis.intern_kind(Kind::Leaf(constant.into()), || Some(class_data));
            let leaf = graph.add_uncanonical(Node { kind, children: SmallVec::new() });
            if graph.find(leaf) != graph.find(id) {
                graph.union_trusted(id, leaf, "(folding)");
            }
        }
    }
}
