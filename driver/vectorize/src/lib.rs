//! The planner of the loop vectorizer, and the facts that its rules use.
//!
//! The planner copies each loop into a plan, applies rule sets that transform the plan to vector form, and commits the
//! result if it costs less than the loop. The scalar loop is not modified until then, and remains as the epilogue.

mod advice;
mod annotate;
mod branch_on_mask;
mod config;
mod cost;
mod factor;
mod facts;
mod hints;
mod legality;
mod linearize;
mod nest;
mod planner;
mod report;
mod scalar_loop;
mod search;
mod settings;
mod snapshot;
mod stage;
mod vector_width;
mod vplan;

use lanefold_engine::Pass;
use lanefold_lang::Library;
use strum::IntoEnumIterator;

pub use report::{describe, to_yaml};

/// The name of the planner's pass.
pub const PASS_NAME: &str = "plan_loops";

/// Adds the planner and the analysis facts to `library`.
pub fn register(library: &mut Library) {
    facts::register_facts(library);
    let mut pass = Pass::new(PASS_NAME, "the loop planner", planner::vectorize_loops);
    pass.requires_target = true;
    pass.stage_names = stage::PlanStage::iter().map(<&str>::from).collect();
    library.add_pass(pass);
}
