//! What the planner resolves once for each subtarget.

use lanefold_analysis::AnalysisContext;
use lanefold_engine::create_analysis_context;
use lanefold_ir::{Function, Result, Symbol};
use lanefold_lang::{Environment, Library};
use strum::{EnumCount, IntoEnumIterator};

use crate::settings::Settings;
use crate::stage::PlanStage;

pub struct PlannerConfig {
    pub environment: Environment,
    pub settings: Settings,
    /// By stage.
    rule_sets: [Symbol; PlanStage::COUNT],
}

impl PlannerConfig {
    pub fn new(library: &Library, environment: Environment) -> Result<PlannerConfig> {
        let mut rule_sets = [Symbol::new(""); PlanStage::COUNT];
        for stage in PlanStage::iter() {
            rule_sets[stage as usize] = Symbol::new(stage.into());
        }
        Ok(PlannerConfig { settings: Settings::new(library, &environment)?, environment, rule_sets })
    }

    pub fn get_rule_set(&self, stage: PlanStage) -> Symbol {
        self.rule_sets[stage as usize]
    }

    pub fn analyze<'a>(&'a self, function: &'a Function) -> AnalysisContext<'a> {
        create_analysis_context(&self.environment, function)
    }
}
