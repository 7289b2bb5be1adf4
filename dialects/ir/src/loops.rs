//! The natural loops of a function's body.

use cranelift_entity::EntityRef;

use crate::{Block, Dominance, Function, Predecessors};

/// A natural loop.
#[derive(Clone, Debug)]
pub struct Loop {
    /// The loop header.
    pub header: Block,
    /// Its blocks in reverse postorder, with only the header of each inner loop.
    pub blocks: Vec<Block>,
    /// The parent loop, as an index into [`LoopInfo::all`].
    pub parent: Option<usize>,
    /// The indices of the immediate subloops.
    pub children: Vec<usize>,
}

/// The loop forest of a function.
pub struct LoopInfo {
    /// Every loop, ordered by the postorder of its header.
    pub all: Vec<Loop>,
    /// The reachable blocks in reverse postorder.
    pub reverse_postorder: Vec<Block>,
    innermost: Vec<Option<usize>>,
    is_unreachable: Vec<bool>,
}

/// Returns the reachable blocks in reverse postorder.
fn compute_reverse_postorder(function: &Function) -> Vec<Block> {
    let (mut order, mut is_visited) = (Vec::new(), vec![false; function.block_bound()]);
    let mut stack = vec![(function.entry(), 0)];
    while let Some((block, visited_count)) = stack.pop() {
        let terminator =
            function.terminator(block).filter(|&terminator| visited_count < function.successors(terminator).len());
        let Some(next) = terminator.map(|terminator| {
            function.successor(terminator, function.successors(terminator).len() - 1 - visited_count)
        }) else {
            order.push(block);
            continue;
        };
        stack.push((block, visited_count + 1));
        if !std::mem::replace(&mut is_visited[next.index()], true) {
            stack.push((next, 0));
        }
    }
    order.reverse();
    order
}

impl LoopInfo {
    /// The loops of `function`.
    pub fn new(function: &Function, dominance: &Dominance, predecessors: &Predecessors) -> LoopInfo {
        let (order, count) = (compute_reverse_postorder(function), function.block_bound());
        let is_unreachable = (0..count).map(|index| !dominance.is_reachable(Block::new(index))).collect();
        let mut loops =
            LoopInfo { all: Vec::new(), reverse_postorder: Vec::new(), innermost: vec![None; count], is_unreachable };
        let reachable_predecessors =
            |block| predecessors.of(block).iter().map(|edge| edge.from).filter(|&b| dominance.is_reachable(b));
        for &header in order.iter().rev() {
            let mut worklist: Vec<_> =
                reachable_predecessors(header).filter(|&latch| dominance.dominates(header, latch)).collect();
            if worklist.is_empty() {
                continue;
            }
            let id = loops.all.len();
            loops.all.push(Loop { header, blocks: Vec::new(), parent: None, children: Vec::new() });
            loops.innermost[header.index()] = Some(id);
            while let Some(block) = worklist.pop() {
                match loops.enclosing_loops(block).last() {
                    None => {
                        loops.innermost[block.index()] = Some(id);
                        worklist.extend(reachable_predecessors(block));
                    }
                    Some(inner) if inner != id => {
                        loops.all[inner].parent = Some(id);
                        loops.all[id].children.push(inner);
                        worklist.extend(reachable_predecessors(loops.all[inner].header));
                    }
                    Some(_) => {}
                }
            }
        }
        for &block in &order {
            let Some(id) = loops.innermost[block.index()] else { continue };
            loops.all[id].blocks.push(block);
            if let Some(parent) = loops.all[id].parent.filter(|_| loops.all[id].header == block) {
                loops.all[parent].blocks.push(block);
            }
        }
        LoopInfo { reverse_postorder: order, ..loops }
    }

    /// Returns the loops that contain `block`, innermost first. A block created after this analysis is in none.
    pub fn enclosing_loops(&self, block: Block) -> impl Iterator<Item = usize> + '_ {
        std::iter::successors(self.innermost.get(block.index()).copied().flatten(), |&id| self.all[id].parent)
    }

    /// Whether `block` was unreachable when this analysis was computed.
    pub fn is_unreachable(&self, block: Block) -> bool {
        self.is_unreachable.get(block.index()) == Some(&true)
    }

    /// Whether the loop `id` contains `block`.
    pub fn contains_block(&self, id: usize, block: Block) -> bool {
        self.enclosing_loops(block).any(|enclosing| enclosing == id)
    }

    /// Returns the blocks of the loop `id`, including those of its subloops.
    pub fn blocks(&self, id: usize) -> Vec<Block> {
        let (mut blocks, mut worklist) = (Vec::new(), vec![id]);
        while let Some(id) = worklist.pop() {
            blocks.extend(self.all[id].blocks.iter().filter(|block| self.innermost[block.index()] == Some(id)));
            worklist.extend(&self.all[id].children);
        }
        blocks
    }
}
