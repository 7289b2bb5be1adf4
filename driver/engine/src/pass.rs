//! Passes written in Rust, and their access to the drivers.

use std::any::TypeId;
use std::sync::Arc;

use lanefold_ir::{Block, Function, Module, Result, Symbol};
use lanefold_lang::{Environment, Library, RegisteredPass, TargetId};

use crate::engine::DriverConfig;
use crate::greedy::Scope;
use crate::rewriter::Rewriter;
use crate::{Converter, Engine, Observer, Remark, Stats};

type PassFn = dyn Fn(&mut PassContext, &mut Function) -> Result<()> + Send + Sync;

type ModulePassFn = dyn Fn(&mut Module) -> Result<()> + Send + Sync;

pub(crate) enum PassBody {
    Function(Box<PassFn>),
    Module(Box<ModulePassFn>),
}

/// A function pass or a module pass. Register it with [`Library::add_pass`].
pub struct Pass {
    name: Symbol,
    description: &'static str,
    /// Whether it is an error to run the pass without a target.
    pub requires_target: bool,
    /// The stages that the pass reports to an observer, which `--print-after` accepts.
    pub stage_names: Vec<&'static str>,
    pub(crate) body: PassBody,
}

impl Pass {
    /// The pass `name`, which calls `run` on each function, possibly on several threads.
    pub fn new(
        name: &str,
        description: &'static str,
        run: impl Fn(&mut PassContext, &mut Function) -> Result<()> + Send + Sync + 'static,
    ) -> Pass {
        Pass::with_body(name, description, PassBody::Function(Box::new(run)))
    }

    /// The pass `name`, which calls `run` once on the whole module.
    pub fn on_module(
        name: &str,
        description: &'static str,
        run: impl Fn(&mut Module) -> Result<()> + Send + Sync + 'static,
    ) -> Pass {
        Pass::with_body(name, description, PassBody::Module(Box::new(run)))
    }

    fn with_body(name: &str, description: &'static str, body: PassBody) -> Pass {
        Pass { name: Symbol::new(name), description, requires_target: false, stage_names: Vec::new(), body }
    }

    /// The pass from which `registered` was created.
    pub fn from_registered(registered: &RegisteredPass) -> Option<&Pass> {
        registered.implementation.downcast_ref()
    }
}

impl From<Pass> for RegisteredPass {
    fn from(pass: Pass) -> RegisteredPass {
        RegisteredPass { name: pass.name, description: pass.description, implementation: Arc::new(pass) }
    }
}

/// A pass's access to the drivers, for one function.
pub struct PassContext<'s, 'a, 'o> {
    pub(crate) engine: &'s mut Engine<'a>,
    pub(crate) target: Option<TargetId>,
    pub(crate) observer: Option<&'s mut (dyn Observer + 'o)>,
    /// During a transaction, the statistics from before it.
    pub(crate) saved_stats: Option<Stats>,
    /// The statistics of the transaction at its savepoint.
    pub(crate) savepoint_stats: Stats,
}

impl<'a> PassContext<'_, 'a, '_> {
    /// The loaded rules.
    pub fn library(&self) -> &'a Library {
        self.engine.library
    }

    /// The result of `create` on the environment of the function. It is cached by type for each subtarget.
    pub fn get_or_create_state<T: Send + Sync + 'static>(
        &mut self,
        create: impl FnOnce(&Library, Environment) -> Result<T>,
    ) -> Result<Arc<T>> {
        let key = (TypeId::of::<T>(), self.target, self.engine.feature_class);
        if let Some(state) = self.engine.pass_states.get(&key).and_then(|state| state.clone().downcast().ok()) {
            return Ok(state);
        }
        let state = Arc::new(create(self.library(), self.engine.environment(self.target)?)?);
        self.engine.pass_states.insert(key, state.clone());
        Ok(state)
    }

    /// Whether the run has an observer.
    pub fn is_observed(&self) -> bool {
        self.observer.is_some()
    }

    /// Whether the observer requests the costs of the rejected alternatives.
    pub fn requests_costs(&self) -> bool {
        self.observer.as_ref().is_some_and(|observer| observer.requests_costs())
    }

    /// Applies the rules of `set` greedily to `block`, whose ops must be newer than the rest of the function.
    pub fn apply_rule_set(&mut self, set: Symbol, function: &mut Function, block: Block) -> Result<()> {
        let observer = self.observer.as_deref_mut().filter(|_| self.saved_stats.is_none());
        self.engine.run_greedy(
            function,
            &self.engine.create_config(self.target, &[set]),
            Scope::Block(block),
            observer,
        )?;
        self.report_stage(set.as_str(), function)
    }

    /// Partially converts `block` to `target`, with `setting` overridden. The first of `sets` runs greedily, and the
    /// others provide the only lowerings.
    pub fn convert_block(
        &mut self,
        target: TargetId,
        setting: (&'static str, u32),
        sets: &[Symbol],
        function: &mut Function,
        block: Block,
    ) -> Result<()> {
        let (library, mut observer) =
            (self.library(), self.observer.as_deref_mut().filter(|_| self.saved_stats.is_none()));
        let [greedy_config, conversion_config] = [&sets[..1], &sets[1..]].map(|sets| DriverConfig {
            setting: Some(setting),
            has_loops: true,
            ..self.engine.create_config(Some(target), sets)
        });
        self.engine.run_greedy(function, &greedy_config, Scope::Block(block), observer.as_deref_mut())?;
        let (converter, stats) = self.engine.get_converter(&conversion_config)?;
        converter.lower_block(&mut Rewriter { library, stats, observer }, function, block)?;
        self.report_stage(sets[0].as_str(), function)
    }

    /// Tells the observer that the stage `name` has finished.
    pub fn report_stage(&mut self, name: &str, function: &Function) -> Result<()> {
        let observer = self.observer.as_mut().filter(|_| self.saved_stats.is_none());
        observer.map_or(Ok(()), |observer| observer.finished(name, function))
    }

    /// The converter to the target, which computes the cost of an op after legalization.
    pub fn get_converter(&mut self) -> Result<&mut Converter<'a>> {
        Ok(self
            .engine
            .get_converter(&DriverConfig { has_loops: true, ..self.engine.create_config(self.target, &[]) })?
            .0)
    }

    /// Starts speculative rewriting, which the observer does not see.
    pub fn begin_transaction(&mut self) {
        self.saved_stats = Some(std::mem::take(&mut self.engine.stats));
    }

    /// Sets the savepoint of the transaction.
    pub fn set_savepoint(&mut self) {
        self.savepoint_stats = std::mem::take(&mut self.engine.stats);
    }

    /// Discards the statistics since the savepoint. The caller erases the ops that it has built.
    pub fn rollback_transaction(&mut self) {
        self.engine.stats.rules.clear();
    }

    /// Ends the transaction, if there is one, and discards its statistics.
    pub fn abort_transaction(&mut self) {
        if let Some(saved_stats) = self.saved_stats.take() {
            (self.engine.stats, self.savepoint_stats) = (saved_stats, Stats::default());
        }
    }

    /// Ends the transaction, if there is one, and keeps its statistics.
    pub fn commit_transaction(&mut self) {
        if let Some(saved_stats) = self.saved_stats.take() {
            let transaction_stats = std::mem::replace(&mut self.engine.stats, saved_stats);
            self.engine.stats.add(&std::mem::take(&mut self.savepoint_stats), 1);
            self.engine.stats.add(&transaction_stats, 1);
        }
    }

    /// Records `remark`.
    pub fn emit_remark(&mut self, remark: Remark) {
        self.engine.stats.remarks.push(remark);
    }
}
