//! The dominator tree, checked on random CFGs.

use lanefold::ir::Dominance;
use lanefold::{Format, Program, Source};

/// For each block, whether it is reachable from the entry without passing through `removed`.
fn compute_reachable_blocks(successors: &[Vec<usize>], removed: Option<usize>) -> Vec<bool> {
    let (mut visited, mut stack) = (vec![false; successors.len()], vec![0]);
    while let Some(block) = stack.pop() {
        if Some(block) != removed && !std::mem::replace(&mut visited[block], true) {
            stack.extend(&successors[block]);
        }
    }
    visited
}

#[test]
fn dominance_matches_reachability_after_block_removal() {
    let (library, mut rng) = (lanefold::library(), fastrand::Rng::with_seed(1));
    for _ in 0..2000 {
        let count = rng.usize(2..24);
        let successors: Vec<Vec<_>> = (0..count)
            .map(|_| (0..[0, 1, 2, 2, 2, 2][rng.usize(..6)]).map(|_| rng.usize(1..count)).collect())
            .collect();
        let block = |(index, successors): (usize, &Vec<usize>)| match successors[..] {
            [to] => format!("^b{index}:\ncf.br ^b{to}\n"),
            [then_index, else_index] => format!("^b{index}:\ncf.cond_br(%c) ^b{then_index}, ^b{else_index}\n"),
            _ => format!("^b{index}:\ncf.return\n"),
        };
        let text = format!("func @f(%c: i1) {{\n{}}}", successors.iter().enumerate().map(block).collect::<String>());
        let program = Program::parse(&library, Source::new("in.lf", &text), Format::Lanefold).unwrap();
        let function = program.function("f").unwrap();
        let (dominance, blocks) = (Dominance::new(function), function.blocks(function.body()).collect::<Vec<_>>());
        let reachable: Vec<_> = blocks.iter().map(|&block| dominance.is_reachable(block)).collect();
        assert_eq!(reachable, compute_reachable_blocks(&successors, None), "{text}");
        for (index, &dominator) in blocks.iter().enumerate() {
            let avoids: Vec<_> = blocks.iter().map(|&block| !dominance.dominates(dominator, block)).collect();
            assert_eq!(avoids, compute_reachable_blocks(&successors, Some(index)), "^b{index} in {text}");
        }
    }
}
