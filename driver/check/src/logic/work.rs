//! A deterministic measure of work, which limits proofs in place of time. A unit is about 50 ns.

use std::cell::Cell;

use lanefold_ir::semantics::Term;

/// The work that takes on the order of one second.
pub const SECOND: u64 = 20_000_000;
/// The work of building and freeing one term node.
const NODE_COST: u64 = 8;

thread_local!(static SPENT: Cell<u64> = const { Cell::new(0) });

/// Adds `amount` to the work of this thread.
pub fn charge(amount: u64) {
    SPENT.update(|spent| spent + amount);
}

/// Returns the work that this thread has done.
pub fn get_spent() -> u64 {
    SPENT.get() + NODE_COST * Term::get_node_count()
}

/// Runs `body` on a new thread, whose stack suffices for recursion over the deepest term that a proof can build.
pub fn run_with_large_stack<T: Send>(body: impl FnOnce() -> T + Send) -> T {
    const STACK_BYTES: usize = 1 << 30;
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, body);
        thread.expect("a thread can be started").join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
