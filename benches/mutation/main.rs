//! Mutation testing of the built-in rules. It needs z3.
//!
//! `cargo bench --bench mutation -- [vectorizer] [COUNT] [SEED]` prints each surviving mutant, and fails if too many survive.

mod legalizer;
mod mutants;
mod vectorizer;

use lanefold::SolverProgram;

fn main() {
    let is_vectorizer = std::env::args().any(|argument| argument == "vectorizer");
    let mut numbers = std::env::args().filter_map(|argument| argument.parse::<u64>().ok());
    let count = numbers.next().unwrap_or(if is_vectorizer { 100 } else { 300 }) as usize;
    let mut solver = SolverProgram::new("z3").unwrap_or_else(|error| panic!("{error}"));
    solver.cache = Some(std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("proofs"));
    let is_of_legalizer = |path: &str| lanefold_rules::LEGALIZER.iter().any(|file| file.0 == path);
    let items =
        mutants::collect_items(
            |path| if is_vectorizer { path.starts_with("vectorize/") } else { is_of_legalizer(path) },
        );
    let mut mutants = mutants::generate_mutants(&items);
    fastrand::Rng::with_seed(numbers.next().unwrap_or(1)).shuffle(&mut mutants);
    println!("drawing from {} mutants", mutants.len());
    if is_vectorizer {
        vectorizer::measure(&mutants, count, &solver);
    } else {
        legalizer::measure(&mutants[..count.min(mutants.len())], &items, &solver);
    }
}
