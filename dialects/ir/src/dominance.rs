//! The control-flow graph of a function's body: predecessors, reachability and dominance.

use cranelift_entity::EntityRef;

use crate::{Block, Function, Op, Region};

/// A CFG edge into a block.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Edge {
    /// The predecessor block.
    pub from: Block,
    /// That block's terminator.
    pub terminator: Op,
    /// The successor index in the terminator.
    pub index: u32,
}

/// The incoming edges of each block of a function's body, ordered by predecessor.
#[derive(Default)]
pub struct Predecessors {
    starts: Vec<u32>,
    edges: Vec<Edge>,
}

impl Predecessors {
    /// Computes the predecessors of every block of `function`.
    pub fn new(function: &Function) -> Predecessors {
        let list_terminators =
            || function.blocks(function.body()).filter_map(|from| Some((from, function.terminator(from)?)));
        let mut starts = vec![0u32; function.block_bound() + 2];
        for (_, terminator) in list_terminators() {
            function.successors(terminator).for_each(|to| starts[to.index() + 2] += 1);
        }
        (1..starts.len()).for_each(|index| starts[index] += starts[index - 1]);
        let placeholder = Edge { from: function.entry(), terminator: Op::new(0), index: 0 };
        let mut edges = vec![placeholder; starts[starts.len() - 1] as usize];
        for (from, terminator) in list_terminators() {
            for (index, to) in (0..).zip(function.successors(terminator)) {
                edges[starts[to.index() + 1] as usize] = Edge { from, terminator, index };
                starts[to.index() + 1] += 1;
            }
        }
        Predecessors { starts, edges }
    }

    /// The edges into `block`.
    #[inline]
    pub fn of(&self, block: Block) -> &[Edge] {
        &self.edges[self.starts[block.index()] as usize..self.starts[block.index() + 1] as usize]
    }
}

const UNREACHABLE: usize = usize::MAX;

/// The dominator tree and the reachable blocks of a region.
pub struct Dominance {
    /// The reachable blocks in depth-first preorder. The other tables are indexed by position in this one.
    order: Vec<Block>,
    /// The preorder number of each block, indexed by block id minus `first_block`.
    positions: Vec<usize>,
    first_block: usize,
    /// The preorder number and subtree size of each block in the dominator tree.
    subtree: Vec<(usize, usize)>,
}

impl Dominance {
    /// Computes the dominator tree of the body of `function`.
    pub fn new(function: &Function) -> Dominance {
        Dominance::of_region(function, function.body())
    }

    /// The dominance of `region`, by the semi-NCA algorithm. Edges that leave the region are ignored.
    pub fn of_region(function: &Function, region: Region) -> Dominance {
        let (first_block, last_block) = match region == function.body() {
            true => (0, function.block_bound()),
            false => function
                .blocks(region)
                .fold((usize::MAX, 0), |(min, max), block| (min.min(block.index()), max.max(block.index()))),
        };
        let mut positions = vec![UNREACHABLE; (last_block + 1).saturating_sub(first_block)];
        let (mut order, mut parent, mut edges) = (Vec::new(), Vec::new(), Vec::new());
        let mut stack: Vec<_> = function.blocks(region).take(1).map(|entry| (entry, 0)).collect();
        while let Some((block, from)) = stack.pop() {
            let position = &mut positions[block.index() - first_block];
            if *position == UNREACHABLE {
                *position = order.len();
                let successors = function.terminator(block).into_iter().flat_map(|op| function.successors(op).rev());
                stack.extend(
                    successors.filter(|&to| function.region_of(to) == Some(region)).map(|to| (to, order.len())),
                );
                order.push(block);
                parent.push(from);
            } else {
                edges.push((*position, from));
            }
        }
        let mut subtree = vec![(0, 1); order.len()];
        if order.len() > 1 {
            let dominator = compute_immediate_dominators(edges, parent);
            (1..order.len()).rev().for_each(|index| subtree[dominator[index]].1 += subtree[index].1);
            let mut next_child = vec![1; order.len()];
            for index in 1..order.len() {
                subtree[index].0 = next_child[dominator[index]];
                next_child[dominator[index]] += subtree[index].1;
                next_child[index] = subtree[index].0 + 1;
            }
        }
        Dominance { order, positions, first_block, subtree }
    }

    fn get_position(&self, block: Block) -> usize {
        self.positions.get(block.index().wrapping_sub(self.first_block)).copied().unwrap_or(UNREACHABLE)
    }

    /// Returns the reachable blocks, each after its dominators.
    pub fn reachable(&self) -> &[Block] {
        &self.order
    }

    /// Whether some path from the region's entry leads to `block`.
    pub fn is_reachable(&self, block: Block) -> bool {
        self.get_position(block) != UNREACHABLE
    }

    /// Whether every path to `block` passes through `dominator`.
    pub fn dominates(&self, dominator: Block, block: Block) -> bool {
        let get_subtree = |block: Block| self.subtree.get(self.get_position(block));
        match (get_subtree(dominator), get_subtree(block)) {
            (Some(&(start, size)), Some((inner, _))) => (start..start + size).contains(inner),
            (_, block_subtree) => block_subtree.is_none(),
        }
    }
}

/// `parent` is the depth-first tree, and `edges` has the other edges as `(to, from)`, all by preorder position.
fn compute_immediate_dominators(mut edges: Vec<(usize, usize)>, parent: Vec<usize>) -> Vec<usize> {
    let mut semi: Vec<usize> = (0..parent.len()).collect();
    let (mut min_semi, mut ancestor, mut path) = (semi.clone(), parent.clone(), Vec::new());
    edges.sort_unstable();
    for index in (1..parent.len()).rev() {
        semi[index] = parent[index];
        while let Some((_, from)) = edges.pop_if(|edge| edge.0 == index) {
            let mut root = from;
            while root > index && ancestor[root] > index {
                path.push(root);
                root = ancestor[root];
            }
            while let Some(descendant) = path.pop() {
                min_semi[descendant] = min_semi[descendant].min(min_semi[root]);
                ancestor[descendant] = ancestor[root];
                root = descendant;
            }
            semi[index] = semi[index].min(min_semi[from]);
        }
        min_semi[index] = semi[index];
    }
    let mut dominator = parent;
    for index in 1..dominator.len() {
        while dominator[index] > semi[index] {
            dominator[index] = dominator[dominator[index]];
        }
    }
    dominator
}
