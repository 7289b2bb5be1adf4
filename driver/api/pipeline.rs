//! Applying passes to a module, in parallel over its functions.

use std::io::Write;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, PoisonError};

use lanefold_engine::{Driver, Engine, Observer, Options, Pass, Stats, is_module_stage};
use lanefold_ir::{Diagnostic, Function, Item, Module, Source, Span};
use lanefold_lang::{Environment, Library, RuleValue, Stage, TargetId};
use lanefold_llvm::Context;
use rayon::prelude::*;

use crate::format::{Assembler, FunctionReader, ItemWriter, Spellings, Written};
use crate::program::located;
use crate::{Error, Format, Program};

/// How much text, or how many ops, a thread takes at a time.
const BATCH_BYTES: usize = 32 << 10;
const BATCH_OPS: usize = 1 << 10;
/// How many batches for each thread are in memory at once.
const BATCHES_PER_THREAD: usize = 48;

/// Passes to apply, and the choices that they run with. Its output is the same at any thread count.
#[derive(Clone)]
pub struct Pipeline<'a> {
    pub(crate) library: &'a Library,
    stages: Vec<Stage>,
    target: Option<TargetId>,
    options: Options,
    threads: Option<NonZeroUsize>,
}

impl<'a> Pipeline<'a> {
    /// The pipeline of the passes with these names: pipelines such as `legalize`, registered passes and rule sets.
    pub fn new(library: &'a Library, passes: impl IntoIterator<Item: AsRef<str>>) -> Result<Self, Diagnostic> {
        let passes = passes.into_iter().map(|name| library.find_pass(name.as_ref())).collect::<Result<Vec<_>, _>>()?;
        Ok(Pipeline::of_stages(library, passes.concat()))
    }

    /// The pipeline of these stages.
    pub fn of_stages(library: &'a Library, stages: Vec<Stage>) -> Self {
        Pipeline { library, stages, target: None, options: Options::default(), threads: None }
    }

    /// Sets the target. Without one, the module's triple and each function's features decide.
    pub fn with_target(self, target: TargetId) -> Self {
        Pipeline { target: Some(target), ..self }
    }

    /// Overrules a setting of the target.
    pub fn with_setting(mut self, name: &str, value: RuleValue) -> Result<Self, Diagnostic> {
        Environment::new(self.library, Arc::default(), None).set(self.library, name, value.clone())?;
        self.options.settings.push((name.into(), value));
        Ok(self)
    }

    /// Keeps the ops that cannot be legalized, rather than reporting them.
    pub fn with_partial(mut self, is_partial: bool) -> Self {
        self.options.is_partial = is_partial;
        self
    }

    /// Sets the driver of the greedy stages, and of the rules that run before a conversion.
    pub fn with_driver(mut self, driver: Driver) -> Self {
        self.options.driver = driver;
        self
    }

    /// Applies the built-in simplifier before each conversion.
    pub fn with_simplifier(mut self) -> Self {
        self.options.before_conversion = vec![lanefold_ir::Symbol::new(lanefold_rules::SIMPLIFY)];
        self
    }

    /// Leaves a function unchanged unless a target is known for it and one of its loops is vectorized.
    pub fn with_vectorized_only(mut self) -> Self {
        self.options.gating_pass = Some(lanefold_ir::Symbol::new(lanefold_vectorize::PASS_NAME));
        self
    }

    /// Sets the number of threads. The default is one for each core.
    pub fn with_threads(self, threads: NonZeroUsize) -> Self {
        Pipeline { threads: Some(threads), ..self }
    }

    /// The stages.
    pub fn stages(&self) -> &[Stage] {
        &self.stages
    }

    /// An engine with this pipeline's choices, for `program`.
    pub fn engine(&self, program: &Program) -> Engine<'_> {
        self.engine_for(&program.context)
    }

    fn engine_for(&self, context: &Arc<Context>) -> Engine<'_> {
        Engine::new(self.library, Arc::new(context.layout.clone()), &self.options).with_module(context.clone())
    }

    /// The target for one function of `program`.
    pub fn target(&self, program: &Program, function: &Function) -> Result<Option<TargetId>, Diagnostic> {
        self.choose_target(&mut self.engine(program), function).map_err(|error| error.in_source(&program.source))
    }

    fn choose_target(&self, engine: &mut Engine, function: &Function) -> Result<Option<TargetId>, Diagnostic> {
        match self.target.or_else(|| engine.detect_target(function)) {
            None if self.stages.iter().any(requires_target) => {
                Err(Diagnostic::at(Span::default(), "the module names no target triple")
                    .with_help("choose a target with `--target`; `lanefold list targets` shows them"))
            }
            target => Ok(target),
        }
    }

    fn transform(
        &self,
        engine: &mut Engine,
        function: &mut Function,
        observer: Option<&mut (dyn Observer + '_)>,
    ) -> Result<(), Vec<Diagnostic>> {
        let target = self.choose_target(engine, function).map_err(|error| vec![error])?;
        let is_fallback = |id| self.library.target(id).detects.iter().any(|(triple, _)| triple.is_empty());
        if self.options.gating_pass.is_some() && self.target.is_none() && target.is_some_and(is_fallback) {
            return Ok(());
        }
        engine.run(function, &self.stages, target, observer)
    }

    /// Runs each module stage, and `run_functions` on each maximal sequence of the other stages.
    fn run_segments<O: Observer>(
        &self,
        program: &mut Program,
        observe: &mut dyn FnMut(&Function) -> Option<O>,
        run_functions: impl Fn(&Pipeline, &mut Program, &mut dyn FnMut(&Function) -> Option<O>) -> Result<Stats, Error>,
    ) -> Result<Stats, Error> {
        let is_module_stage = |stage: &Stage| is_module_stage(self.library, stage);
        if !self.stages.iter().any(is_module_stage) {
            return run_functions(self, program, observe);
        }
        let mut total = Stats::default();
        for stages in self.stages.chunk_by(|first, second| !is_module_stage(first) && !is_module_stage(second)) {
            let segment = Pipeline { stages: stages.to_vec(), ..self.clone() };
            if !is_module_stage(&stages[0]) {
                total.add(&run_functions(&segment, program, observe)?, 1);
                continue;
            }
            let mut engine = segment.engine(program);
            let result = engine.run_on_module(
                &mut program.module,
                &stages[0],
                &|engine, function| segment.choose_target(engine, function),
                observe,
            );
            result.map_err(|error| program.located(vec![error]))?;
            total.add(&engine.stats(), 1);
        }
        Ok(total)
    }

    /// Applies the passes to `program`.
    pub fn run(&self, program: &mut Program) -> Result<Stats, Error> {
        struct NoObserver;
        impl Observer for NoObserver {}
        self.run_segments(program, &mut |_| None::<NoObserver>, |segment, program, _| segment.run_in_parallel(program))
    }

    fn run_in_parallel(&self, program: &mut Program) -> Result<Stats, Error> {
        let context = &program.context;
        let mut functions: Vec<_> = program.module.functions_mut().collect();
        let mut batches = batches(&functions, BATCH_OPS, |function| function.op_bound());
        let mut rest = &mut functions[..];
        let mut work: Vec<_> = batches.drain(..).filter_map(|length| rest.split_off_mut(..length)).collect();
        let workers = WorkerPool::new(self.threads, work.len(), || Ok(self.engine_for(context)))?;
        let errors = workers.each(&mut work, |engine, batch| {
            batch.iter_mut().flat_map(|function| self.transform(engine, function, None).err()).flatten().collect()
        });
        collect_results(errors, &program.source, workers.workers().map(|engine| engine.stats()))
    }

    /// Applies the passes to one function of `program` after another, in view of the observer that `observe` makes for it.
    pub fn run_observed<O: Observer>(
        &self,
        program: &mut Program,
        mut observe: impl FnMut(&Function) -> O,
    ) -> Result<Stats, Error> {
        self.run_segments(program, &mut |function| Some(observe(function)), |segment, program, observe| {
            let (mut engine, mut errors) = (segment.engine(program), Vec::new());
            for function in program.module.functions_mut() {
                let mut observer = observe(function);
                let observer = observer.as_mut().map(|observer| observer as &mut dyn Observer);
                errors.extend(segment.transform(&mut engine, function, observer).err().into_iter().flatten());
            }
            collect_results(errors, &program.source, [engine.stats()].into_iter())
        })
    }

    /// Reads `source`, applies the passes and writes the result. After the last stage that needs the whole module, only a
    /// few transformed functions are in memory at a time.
    ///
    /// After an error, what has been written is incomplete.
    pub fn stream(&self, source: &Arc<Source>, from: Format, to: Format, out: &mut dyn Write) -> Result<Stats, Error> {
        let Some(last) = self.stages.iter().rposition(|stage| is_module_stage(self.library, stage)) else {
            let (outline, context) =
                from.outline(source, &self.library.registry).map_err(|error| error.in_source(source))?;
            return self.stream_module(outline, &context, source, [from, to], out);
        };
        let [first, rest] = [&self.stages[..=last], &self.stages[last + 1..]]
            .map(|stages| Pipeline { stages: stages.into(), ..self.clone() });
        let mut program = Program::parse(self.library, source.clone(), from)?;
        let mut stats = first.run(&mut program)?;
        stats.add(&rest.stream_module(program.module, &program.context, source, [from, to], out)?, 1);
        Ok(stats)
    }

    fn stream_module<F: PendingFunction>(
        &self,
        mut outline: Module<F>,
        context: &Arc<Context>,
        source: &Arc<Source>,
        [from, to]: [Format; 2],
        out: &mut dyn Write,
    ) -> Result<Stats, Error> {
        let spellings = Spellings::new(self.library);
        let lengths = batches(&outline.items, BATCH_BYTES, |item| {
            if let Item::Function(function) = item { function.estimate_bytes() } else { 0 }
        });
        let workers = WorkerPool::new(self.threads, lengths.len(), || {
            let reader = FunctionReader::new(from, source, self.library, context, &spellings);
            let writer = ItemWriter::new(to, &outline, self.library, context, &spellings)?;
            Ok((reader, self.engine_for(context), writer, Function::new("")))
        })?;
        let (mut assembler, mut errors, mut rest) =
            (Assembler::new(to, &outline.attachments, context, out)?, Vec::new(), &mut outline.items[..]);
        let mut window: Vec<(&mut [Item<F>], Written)> = Vec::new();
        for lengths in
            lengths.chunks(if workers.pool.is_some() { workers.workers.len() * BATCHES_PER_THREAD } else { 1 })
        {
            window.resize_with(lengths.len(), Default::default);
            window
                .iter_mut()
                .zip(lengths)
                .for_each(|((items, _), &length)| *items = rest.split_off_mut(..length).unwrap_or_default());
            errors.extend(workers.each(&mut window, |(reader, engine, writer, function), (items, written)| {
                let mut convert = |item: &mut Item<F>| match item {
                    Item::Foreign(text) => {
                        writer.foreign(text, written);
                        Ok(())
                    }
                    Item::Function(pending) => {
                        pending.load(reader, function).map_err(|error| vec![error])?;
                        self.transform(engine, function, None)?;
                        writer.function(function, engine, written)
                    }
                };
                items.iter_mut().flat_map(|item| convert(item).err()).flatten().collect()
            }));
            window.iter_mut().try_for_each(|(_, written)| assembler.add(written))?;
        }
        assembler.finish()?;
        collect_results(errors, source, workers.workers().map(|worker| worker.1.stats()))
    }
}

/// A function that is yet to be transformed: its text, or its ops.
trait PendingFunction: Send {
    fn estimate_bytes(&self) -> usize;
    fn load(&mut self, reader: &mut FunctionReader, function: &mut Function) -> Result<(), Diagnostic>;
}

impl PendingFunction for Span {
    fn estimate_bytes(&self) -> usize {
        self.range().len()
    }

    fn load(&mut self, reader: &mut FunctionReader, function: &mut Function) -> Result<(), Diagnostic> {
        reader.read(*self, function)
    }
}

impl PendingFunction for Function {
    fn estimate_bytes(&self) -> usize {
        self.op_bound() * (BATCH_BYTES / BATCH_OPS)
    }

    fn load(&mut self, _: &mut FunctionReader, function: &mut Function) -> Result<(), Diagnostic> {
        *function = std::mem::replace(self, Function::new(""));
        Ok(())
    }
}

fn requires_target(stage: &Stage) -> bool {
    match stage {
        Stage::Pass(registered) => Pass::from_registered(registered).is_some_and(|pass| pass.requires_target),
        _ => matches!(stage, Stage::Convert { target: None, .. }),
    }
}

fn collect_results(
    mut errors: Vec<Diagnostic>,
    source: &Arc<Source>,
    stats: impl Iterator<Item = Stats>,
) -> Result<Stats, Error> {
    // A wrong rule or a missing target would otherwise be reported for every function.
    errors.dedup_by(|later, earlier| later.message() == earlier.message() && later.span() == earlier.span());
    let mut total = Stats::default();
    stats.for_each(|stats| total.add(&stats, 1));
    total.remarks.sort_by_key(|remark| remark.span.start);
    if errors.is_empty() { Ok(total) } else { Err(located(errors, source)) }
}

/// The lengths of consecutive runs of `items` that each weigh about `limit`.
fn batches<T>(items: &[T], limit: usize, get_weight: impl Fn(&T) -> usize) -> Vec<usize> {
    let (mut lengths, mut weight) = (Vec::new(), limit);
    for item in items {
        let added = get_weight(item);
        if weight >= limit && (added > 0 || lengths.is_empty()) {
            lengths.push(0);
            weight = 0;
        }
        weight += added;
        lengths.last_mut().into_iter().for_each(|length| *length += 1);
    }
    lengths
}

/// Threads, each with a worker that it keeps from one batch to the next.
struct WorkerPool<W> {
    pool: Option<rayon::ThreadPool>,
    workers: Vec<Mutex<W>>,
}

impl<W: Send> WorkerPool<W> {
    fn new(
        threads: Option<NonZeroUsize>,
        batches: usize,
        worker: impl Fn() -> Result<W, Diagnostic>,
    ) -> Result<Self, Diagnostic> {
        const STACK_BYTES: usize = 8 << 20;
        let available = || threads.or_else(|| std::thread::available_parallelism().ok()).map_or(1, usize::from);
        let count = if batches > 1 { available().min(batches) } else { 1 };
        let pool =
            (count > 1).then(|| rayon::ThreadPoolBuilder::new().num_threads(count).stack_size(STACK_BYTES).build());
        let pool = pool.transpose().map_err(|error| Diagnostic::new(format!("cannot start threads: {error}")))?;
        Ok(WorkerPool { pool, workers: (0..count).map(|_| worker().map(Mutex::new)).collect::<Result<_, _>>()? })
    }

    /// Does `work` on each batch, and returns the errors in order.
    fn each<B: Send>(
        &self,
        batches: &mut [B],
        work: impl Fn(&mut W, &mut B) -> Vec<Diagnostic> + Sync,
    ) -> Vec<Diagnostic> {
        let on = |thread: usize, batch: &mut B| {
            work(&mut self.workers[thread].lock().unwrap_or_else(PoisonError::into_inner), batch)
        };
        match &self.pool {
            Some(pool) => pool.install(|| {
                batches
                    .par_iter_mut()
                    .with_max_len(1)
                    .flat_map_iter(|batch| on(pool.current_thread_index().unwrap_or(0), batch))
                    .collect()
            }),
            None => batches.iter_mut().flat_map(|batch| on(0, batch)).collect(),
        }
    }

    fn workers(self) -> impl Iterator<Item = W> {
        self.workers.into_iter().map(|worker| worker.into_inner().unwrap_or_else(PoisonError::into_inner))
    }
}
