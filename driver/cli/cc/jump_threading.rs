//! Jump threading, which is the one part of clang's simplifier that a vectorized function needs again.
//!
//! The paths through a vector loop and around it join in a block that tests whether iterations remain. A path on
//! which the answer is a constant can skip that block.

use std::collections::HashMap;

use lanefold::engine::Pass;
use lanefold::ir::{Block, Dominance, Function, Op, Predecessors, Value};

pub const PASS_NAME: &str = "thread_jumps";

pub fn create_pass() -> Pass {
    Pass::new(PASS_NAME, "bypasses each branch whose condition is a constant block argument", |_, function| {
        thread_jumps(function);
        Ok(())
    })
}

fn thread_jumps(function: &mut Function) {
    let dominance = Dominance::new(function);
    let predecessors = Predecessors::new(function);
    let mut skippable_branches = HashMap::new();
    for (block, branch) in find_join_branches(function, dominance.reachable(), &predecessors) {
        pass_params_to_successors(function, branch, &dominance, &predecessors);
        if function.params(block).iter().flat_map(|&param| function.all_users(param)).all(|user| user == branch) {
            skippable_branches.insert(block, branch);
        }
    }
    for &block in dominance.reachable() {
        let is_branch = |op: &Op| matches!(function.opcode(*op).name(), "cf.br" | "cf.cond_br");
        let Some(branch) = function.terminator(block).filter(is_branch) else { continue };
        let successor_count = function.successors(branch).len();
        for index in 0..successor_count {
            while let Some(&next) = skippable_branches.get(&function.successor(branch, index))
                && let Some((destination, arguments)) = resolve_branch(function, (branch, index), next)
                // A phi cannot tell two edges from one block apart.
                && (0..successor_count).all(|other| function.successor(branch, other) != destination)
            {
                function.set_successor(branch, index, destination, &arguments);
            }
        }
    }
}

/// Finds the blocks that only branch on one of their parameters. A block with a back edge is left out, so that loops
/// keep their headers and latches. `blocks` are in reverse postorder.
fn find_join_branches(function: &Function, blocks: &[Block], predecessors: &Predecessors) -> Vec<(Block, Op)> {
    let order: HashMap<_, _> = blocks.iter().zip(0..).collect();
    let is_forward = |from, to| order.get(&from) < order.get(&to);
    let find_branch = |&block: &Block| {
        let branch = function.ops(block).next().filter(|&op| function.opcode(op).name() == "cf.cond_br")?;
        let is_join = function.params(block).contains(&function.operand(branch, 0))
            && predecessors.of(block).iter().all(|edge| is_forward(edge.from, block))
            && function.successors(branch).all(|successor| is_forward(block, successor));
        is_join.then_some((block, branch))
    };
    blocks.iter().skip(1).filter_map(find_branch).collect()
}

/// Makes each successor that only `branch` leads to use parameters of its own for those of the block of `branch`.
fn pass_params_to_successors(function: &mut Function, branch: Op, dominance: &Dominance, predecessors: &Predecessors) {
    let params = function.block_of(branch).map_or(Vec::new(), |block| function.params(block).to_vec());
    let successors = Vec::from_iter(function.successors(branch).enumerate());
    for (index, successor) in successors.into_iter().filter(|&(_, block)| predecessors.of(block).len() == 1) {
        let is_dominated = |function: &Function, user| {
            function
                .block_of(user)
                .is_some_and(|block| dominance.is_reachable(block) && dominance.dominates(successor, block))
        };
        let mut arguments = Vec::from_iter(function.arguments(branch, index));
        for &param in &params {
            if function.all_users(param).any(|user| is_dominated(function, user)) {
                let new_param = function.add_param(successor, function.ty(param));
                function.replace_uses_if(param, new_param, is_dominated);
                arguments.push(param);
            }
        }
        function.set_successor(branch, index, successor, &arguments);
    }
}

/// Returns where `next` goes and what it passes after the edge `index` of `branch`, if its condition is then known.
fn resolve_branch(function: &Function, (branch, index): (Op, usize), next: Op) -> Option<(Block, Vec<Value>)> {
    let params = function.params(function.successor(branch, index));
    let substitute = |value| match params.iter().position(|&param| param == value) {
        Some(position) => function.argument(branch, index, position),
        None => value,
    };
    let is_false = substitute(function.operand(next, 0)).as_const()?.to_u64()? == 0;
    let taken = usize::from(is_false);
    Some((function.successor(next, taken), function.arguments(next, taken).map(substitute).collect()))
}

#[cfg(test)]
mod tests {
    use lanefold::{Format, Pipeline, Program, Source};

    /// Threads a function whose entry branches to `^join` with `entry_argument` as its condition.
    fn thread(entry_argument: &str, join_and_exit: &str) -> String {
        let text = format!(
            "func @f(%c: i1, %x: i8) -> i8 {{
               cf.cond_br(%c) ^other, ^join({entry_argument}, i8 7)
             ^other:
               cf.br ^join(%c, %x)
             ^join(%done: i1, %y: i8):
               {join_and_exit}
             ^rest(%z: i8):
               cf.return(%z)
             }}"
        );
        let mut library = lanefold::library_of(&[]);
        library.add_pass(super::create_pass());
        let mut program = Program::parse(&library, Source::new("f.lf", text), Format::Lanefold).unwrap();
        Pipeline::new(&library, [super::PASS_NAME]).unwrap().run(&mut program).unwrap();
        program.print(&library, Format::Lanefold).unwrap().lines().nth(1).unwrap().trim().into()
    }

    #[test]
    fn a_constant_condition_selects_the_edge() {
        let join = "cf.cond_br(%done) ^rest(%x), ^rest(%y)";
        assert_eq!(thread("i1 false", join), "cf.cond_br(%c) ^other, ^rest(i8 7)");
        assert_eq!(thread("i1 true", join), "cf.cond_br(%c) ^other, ^rest(%x)");
        let indirect_use = "cf.cond_br(%done) ^exit, ^rest(%x)\n^exit:\ncf.return(%y)";
        assert_eq!(thread("i1 true", indirect_use), "cf.cond_br(%c) ^other, ^exit(i8 7)");
    }

    #[test]
    fn other_blocks_are_not_skipped() {
        for (condition, join) in [
            ("i1 poison", "cf.cond_br(%done) ^rest(%x), ^rest(%y)"),
            ("i1 false", "cf.cond_br(%done) ^exit, ^more\n^more:\ncf.br ^exit\n^exit:\ncf.return(%y)"),
            ("i1 false", "cf.cond_br(%done) ^join(%c, %y), ^rest(%y)"),
            ("i1 false", "%sum = scalar.add(%x, %x)\ncf.cond_br(%done) ^rest(%sum), ^rest(%y)"),
        ] {
            assert_eq!(thread(condition, join), format!("cf.cond_br(%c) ^other, ^join({condition}, i8 7)"));
        }
    }
}
