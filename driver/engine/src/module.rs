//! The stages that see a whole module: rules on symbols, and the removal of dead symbols.

use std::sync::PoisonError;

use hashbrown::{HashMap, HashSet};
use lanefold_ir::{Diagnostic, Function, Item, Module, Span, Symbol, SymbolKind, scan_symbol_references};
use lanefold_lang::{Library, Reach, Stage, SymbolTable, TargetId};

use crate::engine::{DriverConfig, is_in_rule_sets};
use crate::pass::PassBody;
use crate::{Engine, Observer, Pass, stage_name};

/// Whether `stage` needs the whole module, and so cannot run while functions are streamed.
pub fn is_module_stage(library: &Library, stage: &Stage) -> bool {
    match stage {
        Stage::Greedy(sets) | Stage::Egraph(sets) => library
            .rules()
            .map(|id| library.rule(id))
            .any(|rule| rule.reach == Reach::Module && is_in_rule_sets(library, rule, sets)),
        Stage::Pass(registered) => {
            Pass::from_registered(registered).is_some_and(|pass| matches!(pass.body, PassBody::Module(_)))
        }
        Stage::Convert { .. } => false,
    }
}

fn collect_foreign_references<F>(module: &Module<F>) -> HashSet<Symbol> {
    let mut names = HashSet::new();
    for item in &module.items {
        if let Item::Foreign(text) = item {
            scan_symbol_references(text, &mut |name| _ = names.insert(name));
        }
    }
    names
}

/// Returns whether each function of `module` is a root, and whether a root refers to it, directly or not.
fn find_live_symbols(module: &Module) -> [Vec<bool>; 2] {
    let (functions, foreign_references) = (Vec::from_iter(module.functions()), collect_foreign_references(module));
    let mut indices: HashMap<Symbol, Vec<usize>> = HashMap::new();
    functions
        .iter()
        .enumerate()
        .for_each(|(index, function)| indices.entry(Symbol::new(&function.name)).or_default().push(index));
    let is_root =
        |function: &&Function| !function.is_private() || foreign_references.contains(&Symbol::new(&function.name));
    let roots: Vec<_> = functions.iter().map(is_root).collect();
    let (mut is_live, mut worklist) =
        (roots.clone(), Vec::from_iter((0..functions.len()).filter(|&index| roots[index])));
    while let Some(index) = worklist.pop() {
        functions[index].visit_symbol_references(&mut |name| {
            let referenced = indices.remove(&name).into_iter().flatten();
            worklist.extend(referenced.filter(|&other| !std::mem::replace(&mut is_live[other], true)));
        });
    }
    [roots, is_live]
}

/// Erases the private functions and globals that no public one refers to.
pub(crate) fn remove_dead_symbols(module: &mut Module) {
    let [_, is_live] = find_live_symbols(module);
    let mut is_live = is_live.into_iter();
    module.items.retain(|item| matches!(item, Item::Foreign(_)) || is_live.next() == Some(true));
}

/// Takes the functions out of `module`, and leaves their indices.
fn split_module(module: &mut Module) -> (Vec<Item<usize>>, Vec<Function>) {
    let mut functions = Vec::new();
    let replace = |item| match item {
        Item::Foreign(text) => Item::Foreign(text),
        Item::Function(function) => {
            functions.push(function);
            Item::Function(functions.len() - 1)
        }
    };
    (std::mem::take(&mut module.items).into_iter().map(replace).collect(), functions)
}

/// The inverse of [`split_module`]. The functions that `items` has no index for follow the last that it has.
fn join_module(module: &mut Module, mut items: Vec<Item<usize>>, mut functions: Vec<Option<Function>>) {
    let old_count = items.iter().filter(|item| matches!(item, Item::Function(_))).count();
    let end = items.iter().rposition(|item| matches!(item, Item::Function(_))).map_or(0, |index| index + 1);
    items.splice(end..end, (old_count..functions.len()).map(Item::Function));
    let restore = |item| match item {
        Item::Foreign(text) => Some(Item::Foreign(text)),
        Item::Function(index) => Option::take(&mut functions[index]).map(Item::Function),
    };
    module.items = items.into_iter().filter_map(restore).collect();
}

fn check_erased_symbols(module: &Module, erased: &[Symbol]) -> Result<(), Diagnostic> {
    let report =
        |span, name: Symbol| Diagnostic::at(span, format!("a rule has erased `@{name}`, which is still referred to"));
    let erased: HashSet<_> = erased.iter().copied().collect();
    for function in module.functions().filter(|_| !erased.is_empty()) {
        let mut dangling = None;
        function.visit_symbol_references(&mut |name| dangling = dangling.or(erased.get(&name)));
        dangling.map_or(Ok(()), |&name| Err(report(Span::line_from(function.origin.offset), name)))?;
    }
    let foreign_references = if erased.is_empty() { HashSet::new() } else { collect_foreign_references(module) };
    foreign_references
        .intersection(&erased)
        .min_by_key(|name| name.as_str())
        .map_or(Ok(()), |&name| Err(report(Span::default(), name)))
}

/// Gives the target of a function.
type TargetChooser<'a> = dyn Fn(&mut Engine, &Function) -> Result<Option<TargetId>, Diagnostic> + 'a;

impl Engine<'_> {
    /// Runs a stage for which [`is_module_stage`] holds. `observe` gives the observer of a function.
    pub fn run_on_module<O: Observer>(
        &mut self,
        module: &mut Module,
        stage: &Stage,
        choose_target: &TargetChooser,
        observe: &mut dyn FnMut(&Function) -> Option<O>,
    ) -> Result<(), Diagnostic> {
        let sets = match stage {
            Stage::Greedy(sets) | Stage::Egraph(sets) => sets,
            Stage::Pass(registered)
                if let Some(Pass { body: PassBody::Module(run), .. }) = Pass::from_registered(registered) =>
            {
                run(module)?;
                return module.functions().try_for_each(|function| {
                    observe(function).map_or(Ok(()), |mut it| it.finished(&stage_name(stage), function))
                });
            }
            _ => return Ok(()),
        };
        // A private function is skipped if rewriting its callers leaves no reference to it, so inlining takes linear time.
        let [roots, is_live] = find_live_symbols(module);
        let mut is_queued: Vec<_> = roots.iter().zip(is_live).map(|(&is_root, is_live)| is_root || !is_live).collect();
        let mut queue: std::collections::VecDeque<_> = (0..is_queued.len()).filter(|&index| is_queued[index]).collect();
        let (op_count, (items, functions)) = (module.functions().map(Function::op_bound).sum(), split_module(module));
        let shared_symbols = self.symbols.clone();
        let lock_symbols = || shared_symbols.lock().unwrap_or_else(PoisonError::into_inner);
        match SymbolTable::new(functions) {
            Ok(symbols) => *lock_symbols() = symbols,
            Err((functions, index)) => {
                let error = Diagnostic::at(
                    Span::line_from(functions[index].origin.offset),
                    format!("`@{}` is defined twice", functions[index].name),
                );
                join_module(module, items, functions.into_iter().map(Some).collect());
                return Err(error.with_note("a stage that sees the whole module needs unique names"));
            }
        }
        let mut result = Ok(());
        while let Some(index) = queue.pop_front().filter(|_| result.is_ok()) {
            let Some(mut function) = lock_symbols().get_entry(index).take() else { continue };
            if function.get_symbol_kind() == SymbolKind::Definition {
                let mut observer = observe(&function);
                result = choose_target(self, &function).and_then(|target| {
                    self.select_subtarget(&function);
                    let config = DriverConfig { has_symbols: true, ..self.create_config(target, sets) };
                    let scope = crate::greedy::Scope::Module { op_count };
                    self.run_greedy(
                        &mut function,
                        &config,
                        scope,
                        observer.as_mut().map(|observer| observer as &mut dyn Observer),
                    )?;
                    observer.as_mut().map_or(Ok(()), |observer| observer.finished(&stage_name(stage), &function))
                });
            }
            let mut symbols = lock_symbols();
            is_queued.resize(symbols.count_symbols(), false);
            function.visit_symbol_references(&mut |name| {
                queue.extend(
                    symbols.find_index(name).filter(|&callee| !std::mem::replace(&mut is_queued[callee], true)),
                );
            });
            *symbols.get_entry(index) = Some(function);
        }
        let (functions, erased) = lock_symbols().finish();
        join_module(module, items, functions);
        result.and_then(|()| check_erased_symbols(module, &erased))
    }
}
