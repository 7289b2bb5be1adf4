//! Running the stages of a pipeline on one function after another.

use std::any::{Any, TypeId};
use std::cmp::Reverse;
use std::sync::{Arc, Mutex};

use hashbrown::HashMap;
use lanefold_analysis::AnalysisContext;
use lanefold_ir::text::commas;
use lanefold_ir::{Crash, Diagnostic, Function, Layout, ModuleContext, Symbol, SymbolKind, Traits};
use lanefold_lang::{
    Environment, Library, Reach, Rule, RuleId, RuleIndex, RuleKind, RuleValue, Stage, SymbolTable, TargetId,
};
use smallvec::SmallVec;
use strum::{Display, EnumString};

use crate::greedy::Scope;
use crate::pass::PassBody;
use crate::rewriter::Rewriter;
use crate::subtarget::{FeatureClass, Subtarget, Subtargets};
use crate::{Converter, Observer, Pass, PassContext, RemarkKind, Stats, convert, egraph, greedy};

/// The setting that tells lowerings about the function around their op.
const HAS_LOOPS: &str = "has_loops";

/// How rules are applied outside conversion.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Default, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Driver {
    /// Each rule fires wherever it matches.
    #[default]
    Greedy,
    /// Two-way rules are explored in an e-graph, and the cheapest program is kept.
    Egraph,
}

/// The options of a run.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Settings that overrule those of the run's target.
    pub settings: Vec<(String, RuleValue)>,
    /// Whether an op with no lowering stays, rather than being an error.
    pub is_partial: bool,
    /// The driver for the greedy stages, and for the rules that run before a conversion.
    pub driver: Driver,
    /// The rule sets that run before each conversion, ahead of the rules that read context.
    pub before_conversion: Vec<Symbol>,
    /// The name of a pass. The stages after it skip a function for which it has emitted no [`RemarkKind::Passed`] remark.
    pub gating_pass: Option<Symbol>,
}

/// The configuration of a driver, which is also its cache key.
#[derive(Clone, PartialEq, Eq, Hash, Default)]
pub(crate) struct DriverConfig {
    pub target: Option<TargetId>,
    pub sets: SmallVec<Symbol, 2>,
    /// A setting that a pass overrides. Conversion then uses the rules of `sets` alone.
    pub setting: Option<(&'static str, u32)>,
    /// Whether it is for functions with a loop.
    pub has_loops: bool,
    pub feature_class: FeatureClass,
    /// Whether it is for a stage that sees the whole module.
    pub has_symbols: bool,
}

/// Applies stages to the functions of one module. It caches the lowerings that it has found, so use one for
/// many functions, and one on each thread.
pub struct Engine<'a> {
    pub(crate) library: &'a Library,
    layout: Arc<Layout>,
    module: Option<Arc<dyn ModuleContext>>,
    options: &'a Options,
    converters: HashMap<DriverConfig, Converter<'a>>,
    greedy: HashMap<DriverConfig, (RuleIndex<'a>, Environment)>,
    /// By configuration, and by whether it precedes a conversion.
    egraphs: HashMap<(DriverConfig, bool), egraph::Rules<'a>>,
    output_converter: Option<Converter<'a>>,
    /// The results of [`PassContext::get_or_create_state`].
    pub(crate) pass_states: HashMap<(TypeId, Option<TargetId>, FeatureClass), Arc<dyn Any + Send + Sync>>,
    subtargets: Subtargets,
    /// The feature class of the current function.
    pub(crate) feature_class: FeatureClass,
    pub(crate) stats: Stats,
    /// The other functions, during a stage that sees the whole module.
    pub(crate) symbols: Arc<Mutex<SymbolTable>>,
}

/// The rules that `keep` accepts, less those for the e-graph alone. Those of later files come first, so that a user's rule
/// wins a tie.
pub fn select_rules(library: &Library, keep: impl Fn(&Rule) -> bool) -> Vec<RuleId> {
    let is_kept = |rule: &Rule| {
        (rule.kind != RuleKind::Semantics || rule.is_lowered_meaning) && !rule.is_for_egraph && keep(rule)
    };
    let mut rules: Vec<_> = library.rules().filter(|&id| is_kept(library.rule(id))).collect();
    rules.sort_by_key(|&id| Reverse(library.rule(id).location.file));
    rules
}

/// The context in which analyses see `function`.
#[inline]
pub fn create_analysis_context<'a>(environment: &'a Environment, function: &'a Function) -> AnalysisContext<'a> {
    AnalysisContext::new(function, &environment.layout, environment.module.as_ref())
}

/// Whether `function` has a backward branch or a structured loop.
fn has_loops(function: &Function) -> bool {
    let mut is_visited = vec![false; function.block_bound()];
    function.blocks(function.body()).any(|block| {
        is_visited[block.as_u32() as usize] = true;
        function
            .terminator(block)
            .is_some_and(|end| function.successors(end).any(|successor| is_visited[successor.as_u32() as usize]))
    }) || function.block_bound() > 1 && function.live_ops().any(|op| function.opcode(op).is(Traits::LOOP))
}

/// Whether `rule` is in `sets`, or with no set, a general rule of the user's.
pub(crate) fn is_in_rule_sets(library: &Library, rule: &Rule, sets: &[Symbol]) -> bool {
    if sets.is_empty() {
        rule.kind == RuleKind::General && !library.is_built_in(rule.location.file)
    } else {
        sets.contains(&rule.set)
    }
}

impl<'a> Engine<'a> {
    /// An engine for a module with this layout.
    pub fn new(library: &'a Library, layout: Arc<Layout>, options: &'a Options) -> Self {
        Engine {
            library,
            layout,
            module: None,
            options,
            converters: HashMap::new(),
            greedy: HashMap::new(),
            egraphs: HashMap::new(),
            output_converter: None,
            pass_states: HashMap::new(),
            subtargets: Subtargets::new(library),
            feature_class: FeatureClass::default(),
            stats: Stats::default(),
            symbols: Arc::default(),
        }
    }

    /// Gives analyses access to the attributes, globals and metadata of the module.
    pub fn with_module(self, module: Arc<dyn ModuleContext>) -> Self {
        Engine { module: Some(module), ..self }
    }

    pub(crate) fn create_config(&self, target: Option<TargetId>, sets: &[Symbol]) -> DriverConfig {
        DriverConfig {
            target,
            sets: sets.into(),
            setting: None,
            has_loops: false,
            feature_class: self.feature_class,
            has_symbols: false,
        }
    }

    fn resolve_subtarget(&mut self, function: &Function) -> Subtarget {
        self.module
            .as_deref()
            .map_or_else(Subtarget::default, |module| self.subtargets.resolve(self.library, module, function))
    }

    pub(crate) fn has_block_addresses(&self) -> bool {
        self.module.as_ref().is_some_and(|module| module.has_block_addresses())
    }

    pub(crate) fn select_subtarget(&mut self, function: &Function) {
        self.feature_class = self.resolve_subtarget(function).class;
    }

    /// The target that the module's triple and the attributes of `function` select; `None` if there is no triple.
    pub fn detect_target(&mut self, function: &Function) -> Option<TargetId> {
        self.resolve_subtarget(function).target
    }

    /// The environment for `target`, with the run's settings.
    pub fn environment(&self, target: Option<TargetId>) -> Result<Environment, Diagnostic> {
        let features = self.subtargets.get_features(self.feature_class);
        let mut environment = Environment::with_features(self.library, self.layout.clone(), target, features);
        environment.module = self.module.clone();
        for (name, value) in &self.options.settings {
            environment.set(self.library, name, value.clone())?;
        }
        Ok(environment)
    }

    /// The environment of a conversion of `function` to `target`.
    pub fn get_conversion_environment(
        &mut self,
        function: &Function,
        target: Option<TargetId>,
    ) -> Result<Environment, Diagnostic> {
        self.select_subtarget(function);
        self.create_environment(&DriverConfig { has_loops: has_loops(function), ..self.create_config(target, &[]) })
    }

    /// Runs `stages` on `function`, which must be verified. `target` is for the stages that name none. The passes and
    /// rules that need the whole module are left out.
    pub fn run(
        &mut self,
        function: &mut Function,
        stages: &[Stage],
        target: Option<TargetId>,
        mut observer: Option<&mut (dyn Observer + '_)>,
    ) -> Result<(), Vec<Diagnostic>> {
        if function.get_symbol_kind() == SymbolKind::Global {
            return Ok(());
        }
        let name = function.name.clone();
        self.select_subtarget(function);
        let first_remark = self.stats.remarks.len();
        for stage in stages {
            let activity = || format!("running the stage `{}` on `@{name}`", stage_name(stage));
            Crash::with_context(activity, || self.run_stage(function, stage, target, observer.as_deref_mut()))?;
            if let Some(observer) = &mut observer {
                observer.finished(&stage_name(stage), function).map_err(|error| vec![error])?;
            }
            if matches!(stage, Stage::Pass(pass) if Some(pass.name) == self.options.gating_pass)
                && self.stats.remarks[first_remark..].iter().all(|remark| remark.kind != RemarkKind::Passed)
            {
                break;
            }
        }
        Ok(())
    }

    fn run_stage(
        &mut self,
        function: &mut Function,
        stage: &Stage,
        default_target: Option<TargetId>,
        mut observer: Option<&mut (dyn Observer + '_)>,
    ) -> Result<(), Vec<Diagnostic>> {
        let (library, is_greedy) = (self.library, self.options.driver == Driver::Greedy);
        match stage {
            Stage::Greedy(sets) if is_greedy => self
                .run_greedy(function, &self.create_config(default_target, sets), Scope::Function, observer)
                .map_err(|error| vec![error])?,
            Stage::Greedy(sets) | Stage::Egraph(sets) => self
                .run_egraph(function, self.create_config(default_target, sets), false, observer)
                .map_err(|error| vec![error])?,
            Stage::Pass(registered) => {
                let report_foreign_pass =
                    || vec![Diagnostic::new(format!("`{}` is not a pass of this engine", registered.name))];
                let PassBody::Function(run) = &Pass::from_registered(registered).ok_or_else(report_foreign_pass)?.body
                else {
                    return Ok(());
                };
                let mut context = PassContext {
                    engine: self,
                    target: default_target,
                    observer,
                    saved_stats: None,
                    savepoint_stats: Stats::default(),
                };
                let result = run(&mut context, function);
                context.commit_transaction();
                result.map_err(|error| vec![error])?;
            }
            Stage::Convert { target, sets, is_partial } => {
                let is_partial = *is_partial || self.options.is_partial;
                let config = DriverConfig {
                    has_loops: has_loops(function),
                    ..self.create_config(target.or(default_target), sets)
                };
                let first = self.create_config(config.target, &self.options.before_conversion);
                let prepared = match self.options.driver {
                    Driver::Egraph => self.run_egraph(function, config.clone(), true, observer.as_deref_mut()),
                    Driver::Greedy if first.sets.is_empty() => Ok(()),
                    Driver::Greedy => self.run_greedy(function, &first, Scope::Function, observer.as_deref_mut()),
                };
                let (converter, stats) =
                    prepared.and_then(|()| self.get_converter(&config)).map_err(|error| vec![error])?;
                let convert = if is_greedy { Converter::run } else { Converter::lower_and_select };
                convert(converter, &mut Rewriter { library, stats, observer }, function, is_partial)?;
            }
        }
        Ok(())
    }

    fn create_environment(&self, config: &DriverConfig) -> Result<Environment, Diagnostic> {
        let mut environment = self.environment(config.target)?;
        if config.has_symbols {
            environment = environment.with_symbols(self.symbols.clone());
        }
        if config.has_loops && environment.setting(self.library, HAS_LOOPS).is_some() {
            environment.set(self.library, HAS_LOOPS, true.into())?;
        }
        let Some((name, value)) = config.setting else { return Ok(environment) };
        environment.set(self.library, name, RuleValue::int(value)).map(|()| environment.without_overrides())
    }

    pub(crate) fn run_greedy(
        &mut self,
        function: &mut Function,
        config: &DriverConfig,
        scope: Scope,
        observer: Option<&mut (dyn Observer + '_)>,
    ) -> Result<(), Diagnostic> {
        let (library, sets) = (self.library, &config.sets);
        if let Some((rules, environment)) = self.greedy.get(config) {
            let mut rewriter = Rewriter { library, stats: &mut self.stats, observer };
            return greedy::run(&mut rewriter, rules, environment, function, scope);
        }
        let rules = select_rules(library, |rule| {
            is_in_rule_sets(library, rule, sets) && (config.has_symbols || rule.reach < Reach::Module)
        });
        self.greedy.insert(config.clone(), (RuleIndex::new(library, rules), self.create_environment(config)?));
        self.run_greedy(function, config, scope, observer)
    }

    /// If `is_conversion`, the rules are those that run before a conversion with `config`, and its two-way lowerings.
    fn run_egraph(
        &mut self,
        function: &mut Function,
        config: DriverConfig,
        is_conversion: bool,
        observer: Option<&mut (dyn Observer + '_)>,
    ) -> Result<(), Diagnostic> {
        let (library, key) = (self.library, (config, is_conversion));
        let (config, first) = (&key.0, if is_conversion { &self.options.before_conversion[..] } else { &[] });
        if !self.egraphs.contains_key(&key) {
            let is_selected = |rule: &Rule| match is_conversion {
                true => convert::is_conversion_rule(library, rule, config.target, &config.sets),
                false => is_in_rule_sets(library, rule, &config.sets) && rule.reach < Reach::Module,
            };
            let is_first = |rule: &Rule| first.contains(&rule.set);
            let lists = [
                select_rules(library, is_first),
                select_rules(library, |rule| is_selected(rule) && !(is_conversion && rule.is_lowering)),
            ];
            let is_two_way = |rule: &Rule| rule.is_two_way && (is_selected(rule) || is_first(rule));
            let two_way = library.rules().filter(|&id| is_two_way(library.rule(id))).collect();
            self.egraphs
                .insert(key.clone(), egraph::Rules::new(library, self.create_environment(config)?, &lists, two_way));
        }
        let cost_config = self.create_config(config.target, if is_conversion { &config.sets } else { &[] });
        cost_config.target.map(|_| self.get_converter(&cost_config)).transpose()?;
        let (costs, stats) = (
            egraph::Costs(self.converters.get_mut(&cost_config).filter(|_| cost_config.target.is_some())),
            &mut self.stats,
        );
        egraph::run(&mut Rewriter { library, stats, observer }, &self.egraphs[&key], costs, function)
    }

    /// What `function` costs on `target`, as the e-graph driver counts: each op once, times eight for each loop around it.
    pub fn cost(&mut self, function: &Function, target: Option<TargetId>) -> Result<f64, Diagnostic> {
        let converter = target.map(|_| self.get_converter(&self.create_config(target, &[]))).transpose()?;
        egraph::Costs(converter.map(|(converter, _)| converter)).of_function(&mut function.clone())
    }

    /// The converter for `config`, and the statistics that it updates.
    pub(crate) fn get_converter(
        &mut self,
        config: &DriverConfig,
    ) -> Result<(&mut Converter<'a>, &mut Stats), Diagnostic> {
        if !self.converters.contains_key(config) {
            let new = if config.setting.is_some() { Converter::with_only } else { Converter::new };
            self.converters.insert(config.clone(), new(self.library, self.create_environment(config)?, &config.sets));
        }
        Ok((self.converters.get_mut(config).expect("it has just been added"), &mut self.stats))
    }

    /// Lowers the ops that a format cannot spell, which are those that `target` rejects, and flattens the rest. No rule
    /// that reads context runs, and no `override` applies.
    pub fn lower_for_writing(&mut self, function: &mut Function, target: TargetId) -> Result<(), Vec<Diagnostic>> {
        if self.output_converter.is_none() {
            let environment = self.environment(Some(target)).map_err(|error| vec![error])?;
            self.output_converter = Some(Converter::new(self.library, environment.without_overrides(), &[]));
        }
        let mut rewriter = Rewriter { library: self.library, stats: &mut self.stats, observer: None };
        let lowered =
            self.output_converter.as_mut().map_or(Ok(()), |converter| converter.lower(&mut rewriter, function, false));
        lowered.map(|()| lanefold_builtin::flatten(function))
    }

    /// The statistics so far.
    pub fn stats(&self) -> Stats {
        let mut stats = self.stats.clone();
        self.converters.values().chain(&self.output_converter).for_each(|converter| converter.add_stats_to(&mut stats));
        stats
    }
}

/// The name by which `--print-after` knows a stage: its rule sets, or else its driver or pass.
pub fn stage_name(stage: &Stage) -> String {
    match stage {
        Stage::Greedy(sets) if sets.is_empty() => "greedy".into(),
        Stage::Greedy(sets) | Stage::Egraph(sets) => commas(sets),
        Stage::Convert { .. } => "convert".into(),
        Stage::Pass(pass) => pass.name.to_string(),
    }
}
