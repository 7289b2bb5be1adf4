//! The e-graph at the start of a round, in dense tables, with the age of each node.

use std::hash::Hash;
use std::ops::Range;

use egg::Id;
use hashbrown::HashMap;
use lanefold_ir::{Const, OpDescriptor, Type};

use super::equalities::OperandFeatures;
use super::graph::{EClassData, Graph, Kind, Node};

/// Numbers the ops and the analysis data of all e-graphs. The numbers depend on earlier functions, so they are only
/// compared for equality.
#[derive(Default)]
pub struct Interner {
    kind_ids: HashMap<Kind, u32>,
    data_ids: HashMap<EClassData, u32>,
}

impl Interner {
    pub fn get_entry_count(&self) -> usize {
        self.kind_ids.len() + self.data_ids.len()
    }
}

fn intern<T: Eq + Hash>(ids: &mut HashMap<T, u32>, item: T) -> u32 {
    let next_id = ids.len() as u32;
    *ids.entry(item).or_insert(next_id)
}

pub struct SnapshotNode {
    pub node: Node,
    pub descriptor: OpDescriptor,
    pub ty: Type,
    /// The interned descriptor and type.
    pub kind_id: u32,
    pub class: Id,
    pub operand_features: OperandFeatures,
    /// The round since which the node, its e-class and its operands' analysis data are unchanged.
    pub round: usize,
}

pub struct SnapshotClass {
    /// The indices in [`Snapshot::nodes`].
    nodes: Range<usize>,
    pub data: EClassData,
    /// The interned analysis data without the loop depth, which rules do not read.
    pub data_id: u32,
    features: u64,
    is_primary: bool,
}

#[derive(Default)]
pub struct Snapshot {
    /// The ops, grouped by e-class.
    pub nodes: Vec<SnapshotNode>,
    classes: Vec<SnapshotClass>,
    /// The index in `classes` of each canonical id, and [`u32::MAX`] for any other id.
    class_indices: Vec<u32>,
    /// The e-classes of the program's values, and those that a rule other than a regrouping has created.
    pub primary_ids: Vec<Id>,
    /// By depth minus one, then by node: the latest round of any node within that depth.
    latest_rounds: Vec<Vec<usize>>,
    /// The round in which each node first had its e-class and the precision of its operands.
    first_rounds: HashMap<(Node, Id, u32), usize>,
}

impl Snapshot {
    /// Copies `graph`, which must be rebuilt, for patterns of up to `max_depth` ops.
    pub fn update(&mut self, graph: &Graph, interner: &mut Interner, round: usize, max_depth: usize) {
        self.copy_classes(graph, interner);
        if round == 0 {
            self.primary_ids = graph.classes().map(|class| class.id).collect();
            self.first_rounds.reserve(4 * self.classes.len());
        }
        for &id in &self.primary_ids {
            self.classes[self.class_indices[usize::from(graph.find(id))] as usize].is_primary = true;
        }
        self.nodes.clear();
        for (index, class) in graph.classes().enumerate().filter(|(_, class)| class.data.constant.is_none()) {
            let start = self.nodes.len();
            // A node that is its own operand, such as `x + 0`, would only match longer forms of existing terms.
            for node in class.iter().filter(|node| !node.children.contains(&class.id)) {
                let kind @ Kind::Op(descriptor, ty) = graph.analysis.kind(node) else { continue };
                let precision = node.children.iter().map(|&child| self[child].data.precision()).sum();
                let round = *self.first_rounds.entry((node.clone(), class.id, precision)).or_insert(round);
                let kind_id = intern(&mut interner.kind_ids, kind);
                let operand_features = self.get_operand_features(node);
                self.nodes.push(SnapshotNode {
                    node: node.clone(),
                    descriptor,
                    ty,
                    kind_id,
                    class: class.id,
                    operand_features,
                    round,
                });
            }
            self.classes[index].nodes = start..self.nodes.len();
        }
        self.latest_rounds = vec![self.nodes.iter().map(|node| node.round).collect()];
        for depth in 1..max_depth {
            let (rounds, mut class_rounds) = (&self.latest_rounds[depth - 1], vec![0; self.class_indices.len()]);
            for (node, &round) in self.nodes.iter().zip(rounds) {
                class_rounds[usize::from(node.class)] = round.max(class_rounds[usize::from(node.class)]);
            }
            let find_latest_round = |node: &SnapshotNode| {
                node.node.children.iter().map(|&child| class_rounds[usize::from(child)]).fold(node.round, usize::max)
            };
            self.latest_rounds.push(self.nodes.iter().map(find_latest_round).collect());
        }
    }

    fn copy_classes(&mut self, graph: &Graph, interner: &mut Interner) {
        self.classes.clear();
        self.class_indices.clear();
        self.class_indices.resize(graph.nodes().len(), u32::MAX);
        for class in graph.classes() {
            let data_id = intern(&mut interner.data_ids, EClassData { depth: 0, ..class.data });
            let get_feature = |node| match graph.analysis.kind(node) {
                Kind::Op(descriptor, _) => OperandFeatures::get_opcode_bit(descriptor.opcode),
                Kind::Leaf(_) => 0,
            };
            let features = match class.data.constant {
                Some(_) => OperandFeatures::CONSTANT_BIT,
                None => class.iter().map(get_feature).fold(0, |all, feature| all | feature),
            };
            self.class_indices[usize::from(class.id)] = self.classes.len() as u32;
            self.classes.push(SnapshotClass { nodes: 0..0, data: class.data, data_id, features, is_primary: false });
        }
    }

    /// Returns `None` if the e-class `id` is newer than the snapshot.
    #[inline]
    fn find_class(&self, id: Id) -> Option<&SnapshotClass> {
        self.classes.get(*self.class_indices.get(usize::from(id))? as usize)
    }

    /// Whether the e-class `id` is one of [`Snapshot::primary_ids`].
    pub fn is_primary(&self, id: Id) -> bool {
        self.find_class(id).is_some_and(|class| class.is_primary)
    }

    pub fn get_operand_features(&self, node: &Node) -> OperandFeatures {
        OperandFeatures([0, 1].map(|index| {
            node.children.get(index).and_then(|&id| self.find_class(id)).map_or(0, |class| class.features)
        }))
    }

    #[inline]
    pub fn get_constant(&self, id: Id) -> Option<Const> {
        self.find_class(id)?.data.constant
    }

    /// Returns the indices in [`Snapshot::nodes`] of the ops in the e-class `id`.
    #[inline]
    pub fn get_node_indices(&self, id: Id) -> Range<usize> {
        self.find_class(id).map_or(0..0, |class| class.nodes.clone())
    }

    /// Returns the latest round of any node within `depth` ops of the node at `index`.
    #[inline]
    pub fn get_latest_round(&self, index: usize, depth: usize) -> usize {
        self.latest_rounds[depth - 1][index]
    }
}

impl std::ops::Index<Id> for Snapshot {
    type Output = SnapshotClass;

    #[inline]
    fn index(&self, id: Id) -> &SnapshotClass {
        self.find_class(id).expect("the operands of a snapshot's nodes are in the snapshot")
    }
}
