//! Everything that has been loaded: dialects, definitions, rules, targets and pipelines.

use std::sync::{Arc, Mutex};

use hashbrown::HashMap;
use lanefold_ir::{Diagnostic, OpDef, Opcode, Registry, Result, Source, Span, Symbol};
use strum::{EnumCount, IntoEnumIterator};
use typed_arena::Arena;

use crate::code::{Def, Operator};
use crate::features::Implication;
use crate::runtime::Edit;
use crate::target::{Clause, SetClause};
use crate::typing::TypingRules;
use crate::{
    ConstructorDef, DeclaredType, Fact, Pipeline, RegisteredPass, Rule, RuleId, RuleKind, RuleValue, Stage,
    SymbolIndex, Target, TargetId, instance, resolve, standard, typecheck,
};
use lanefold_syntax::ast::Item;

/// How many files deep imports may go.
const MAX_IMPORT_DEPTH: usize = 64;
const BUILT_IN_RULE_ESTIMATE: usize = 1024;

/// The id of a file in its library. Ids rise in the order of loading.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub struct FileId(pub(crate) u32);

/// A span in one of a library's files.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Location {
    /// The file.
    pub file: FileId,
    /// The bytes in it.
    pub span: Span,
}

/// A value that rules can read, and that a target or the command line can set.
#[derive(Clone, Debug)]
pub struct Setting {
    /// Its name.
    pub name: Symbol,
    /// The location of its name.
    pub location: Location,
    /// Its value where nothing sets it.
    pub default: RuleValue,
    /// The values that it may take; empty for any of the default's kind.
    pub allowed: Vec<RuleValue>,
}

impl Setting {
    pub(crate) fn check(&self, value: &RuleValue) -> Result<(), String> {
        if !self.allowed.is_empty() && !self.allowed.contains(value) {
            Err(format!("`{}` is one of {}, not {value}", self.name, lanefold_ir::text::commas(&self.allowed)))
        } else if std::mem::discriminant(value) != std::mem::discriminant(&self.default) {
            Err(format!("`{}` takes a value like {}, not {value}", self.name, self.default))
        } else {
            Ok(())
        }
    }
}

/// Finds the file that `import "path"` means in the given file. It must give one file the same name each time.
pub type Importer<'a> = dyn FnMut(&Source, &str) -> Result<Arc<Source>, String> + 'a;

/// The binding of a global name.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Global {
    Def(usize),
    Fact(usize),
    Edit(Edit),
    Setting(usize),
    Constructor(usize),
}

/// A set of loaded rule and target files. A later file can use the names of earlier ones, and may shadow them for itself
/// and for the files after it.
#[derive(Clone)]
pub struct Library {
    /// The ops and types that rules and programs may name.
    pub registry: Registry,
    pub(crate) files: Vec<Arc<Source>>,
    /// How many of the first files are built in.
    built_in: usize,
    pub(crate) globals: Arc<HashMap<&'static str, Global>>,
    pub(crate) built_in_globals: Arc<HashMap<&'static str, Global>>,
    pub(crate) defs: Vec<Def>,
    pub(crate) operators: [Option<usize>; Operator::COUNT],
    pub(crate) constructors: Vec<ConstructorDef>,
    pub(crate) facts: Vec<Fact>,
    pub(crate) settings: Vec<Setting>,
    pub(crate) rules: Vec<Rule>,
    pub(crate) targets: Vec<Target>,
    pub(crate) overrides: Vec<Clause>,
    pub(crate) override_settings: Vec<SetClause>,
    pub(crate) implications: Vec<Implication>,
    pub(crate) pipelines: Vec<Pipeline>,
    passes: Vec<RegisteredPass>,
    pub(crate) semantics_rules: HashMap<Opcode, RuleId>,
    pub(crate) typing: TypingRules,
    /// The files whose definitions are never inlined.
    pub(crate) cold_files: Vec<FileId>,
    pub(crate) declaration_checks: Vec<DeclarationCheck>,
    /// Where the resolver and the type checker record definitions and types for the language server.
    pub(crate) symbol_index: Option<Arc<Mutex<SymbolIndex>>>,
}

type DeclarationCheck = fn(&OpDef) -> Result<(), String>;

impl Library {
    /// A library with no rules, over the ops of `registry`.
    pub fn new(registry: Registry) -> Library {
        let mut library = Library {
            registry,
            files: Vec::new(),
            built_in: 0,
            globals: Arc::new(Edit::iter().map(|edit| (edit.into(), Global::Edit(edit))).collect()),
            built_in_globals: Arc::default(),
            defs: Vec::new(),
            operators: Default::default(),
            constructors: Vec::new(),
            facts: Vec::new(),
            settings: Vec::new(),
            // Growing the table would copy every rule several times at start-up.
            rules: Vec::with_capacity(BUILT_IN_RULE_ESTIMATE),
            targets: Vec::new(),
            overrides: Vec::new(),
            override_settings: Vec::new(),
            implications: Vec::new(),
            pipelines: Vec::new(),
            passes: Vec::new(),
            semantics_rules: HashMap::new(),
            typing: TypingRules::default(),
            cold_files: Vec::new(),
            declaration_checks: Vec::new(),
            symbol_index: None,
        };
        standard::collect_standard_functions()
            .chain(crate::symbols::collect_symbol_queries())
            .for_each(|fact| library.add_fact(fact));
        library
    }

    /// Offers `fact` to the files loaded from now on.
    pub fn add_fact(&mut self, fact: Fact) {
        Arc::make_mut(&mut self.globals).insert(fact.name, Global::Fact(self.facts.len()));
        self.facts.push(fact);
    }

    /// Makes a record or an enum that native functions return visible to the files loaded from now on.
    pub fn add_type<T: DeclaredType>(&mut self) {
        T::get_constructors().into_iter().for_each(|constructor| self.add_constructor(constructor));
    }

    pub(crate) fn add_constructor(&mut self, constructor: ConstructorDef) {
        Arc::make_mut(&mut self.globals)
            .insert(constructor.name.as_str(), Global::Constructor(self.constructors.len()));
        self.constructors.push(constructor);
    }

    /// Every record, and every variant of every enum.
    pub fn constructors(&self) -> &[ConstructorDef] {
        &self.constructors
    }

    /// Runs `check` on each op that a file declares from now on.
    pub fn add_declaration_check(&mut self, check: DeclarationCheck) {
        self.declaration_checks.push(check);
    }

    /// Loads one of the files that every run starts with, without applying its rules to samples: see [`Library::try_rules`].
    ///
    /// If `is_deferring`, each body is read on first use. That is for files known to load, whose bodies read no context.
    pub fn load_built_in(&mut self, source: Arc<Source>, is_deferring: bool) -> Result<FileId> {
        let file = self.load_file(source, &mut |_, _| Err("a built-in file cannot import".into()), 0, is_deferring)?;
        (self.built_in, self.built_in_globals) = (self.files.len(), self.globals.clone());
        Ok(file)
    }

    /// Keeps the definitions of `file` from being inlined. That saves time if most of them run only once for each legality key.
    pub fn mark_cold(&mut self, file: FileId) {
        self.cold_files.push(file);
    }

    /// Loads and checks a file, and the files that it imports. After an error the library is as it was.
    pub fn load(&mut self, source: Arc<Source>, importer: &mut Importer) -> Result<FileId> {
        let mut extended = self.clone();
        let file = extended.load_file(source, importer, 0, false)?;
        extended.try_rules(extended.rules().skip(self.rules.len()))?;
        *self = extended;
        Ok(file)
    }

    /// Applies each rule to sample ops that match it, to check what depends on the values of type parameters.
    pub fn try_rules(&self, mut rules: impl Iterator<Item = RuleId>) -> Result<()> {
        rules.try_for_each(|rule| instance::try_rule(self, rule))
    }

    fn load_file(
        &mut self,
        source: Arc<Source>,
        importer: &mut Importer,
        depth: usize,
        is_deferring: bool,
    ) -> Result<FileId> {
        if let Some(known) =
            self.files.iter().position(|file| file.name() == source.name() && file.text() == source.text())
        {
            return Ok(FileId(known as u32));
        }
        let (file, arena) = (self.get_next_file_id(), Arena::new());
        self.files.push(source.clone());
        let mut load = || {
            let items = lanefold_syntax::parse(source.text(), &arena, is_deferring)?;
            for item in &items {
                let Item::Import(path) = item else { continue };
                if depth == MAX_IMPORT_DEPTH {
                    return Err(Diagnostic::at(
                        path.span,
                        format!("imports go more than {MAX_IMPORT_DEPTH} files deep"),
                    ));
                }
                let imported = importer(&source, path.text).map_err(|why| Diagnostic::at(path.span, why))?;
                self.load_file(imported, importer, depth + 1, false)?;
            }
            resolve::file(self, file, &items, is_deferring)?;
            if is_deferring { Ok(()) } else { typecheck::check_file(self, file) }
        };
        load().map(|()| file).map_err(|error| error.in_source(&source))
    }

    /// Every file, in the order of loading.
    pub fn files(&self) -> impl Iterator<Item = FileId> + use<> {
        (0..self.files.len() as u32).map(FileId)
    }

    /// The id that the next loaded file will have.
    pub fn get_next_file_id(&self) -> FileId {
        FileId(self.files.len() as u32)
    }

    /// The text of a file.
    pub fn source(&self, file: FileId) -> &Arc<Source> {
        &self.files[file.0 as usize]
    }

    /// Whether the file was loaded as a built-in one.
    pub fn is_built_in(&self, file: FileId) -> bool {
        (file.0 as usize) < self.built_in
    }

    /// An error at `location`.
    pub fn error(&self, location: Location, message: impl Into<String>) -> Diagnostic {
        Diagnostic::at(location.span, message).in_source(self.source(location.file))
    }

    /// Adds the call at `location` of the definition `index` to an error in its body. An error in a built-in definition is
    /// reported at the user's call.
    pub(crate) fn attribute_to_call(&self, error: Diagnostic, index: usize, location: Location) -> Diagnostic {
        const MAX_NOTES: usize = 3;
        let def = &self.defs[index];
        if self.is_built_in(def.location.file) && !self.is_built_in(location.file) && def.location.file != location.file
        {
            self.error(location, format!("in `{}`: {}", def.name, error.message()))
        } else if error.notes().len() < MAX_NOTES {
            error.with_note(format!("in `{}`, called at {}", def.name, self.locate(location)))
        } else {
            error
        }
    }

    /// The text at `location`.
    pub fn text(&self, location: Location) -> &str {
        &self.source(location.file).text()[location.span.range()]
    }

    /// `location` as `file:line`.
    pub fn locate(&self, location: Location) -> String {
        let source = self.source(location.file);
        format!("{}:{}", source.name(), source.position(location.span.start).line)
    }

    /// Every rule, in the order of loading.
    pub fn rules(&self) -> impl DoubleEndedIterator<Item = RuleId> + use<> {
        (0..self.rules.len() as u32).map(RuleId)
    }

    /// The rule with this id.
    pub fn rule(&self, id: RuleId) -> &Rule {
        &self.rules[id.index()]
    }

    /// A rule as it is written.
    pub fn rule_text(&self, id: RuleId) -> &str {
        let rule = self.rule(id);
        self.text(Location { span: rule.whole, ..rule.location })
    }

    /// The `means` clause of a declared op.
    pub fn semantics(&self, opcode: Opcode) -> Option<RuleId> {
        self.semantics_rules.get(&opcode).copied()
    }

    /// Every target, in the order of loading.
    pub fn targets(&self) -> impl DoubleEndedIterator<Item = TargetId> + use<> {
        (0..self.targets.len() as u32).map(TargetId)
    }

    /// The target with this id.
    pub fn target(&self, id: TargetId) -> &Target {
        &self.targets[id.0 as usize]
    }

    /// The last target loaded under `name`.
    pub fn find_target(&self, name: &str) -> Result<TargetId> {
        let known = || self.targets.iter().map(|target| target.name.as_str());
        let unknown = || Diagnostic::new(format!("unknown target `{name}`")).suggest(name, known());
        known().rposition(|known| known == name).map(|index| TargetId(index as u32)).ok_or_else(unknown)
    }

    /// Every setting.
    pub fn settings(&self) -> &[Setting] {
        &self.settings
    }

    /// Every fact and function that rules can call.
    pub fn facts(&self) -> &[Fact] {
        &self.facts
    }

    /// Every pipeline.
    pub fn pipelines(&self) -> &[Pipeline] {
        &self.pipelines
    }

    /// The names of the rule sets, in the order of loading.
    pub fn rule_sets(&self) -> Vec<Symbol> {
        let mut seen = hashbrown::HashSet::new();
        self.rules
            .iter()
            .filter(|rule| rule.kind != RuleKind::Semantics)
            .map(|rule| rule.set)
            .filter(|&set| seen.insert(set))
            .collect()
    }

    /// Registers `pass` under its name, for [`Library::find_pass`] and for the files loaded from now on.
    pub fn add_pass(&mut self, pass: impl Into<RegisteredPass>) {
        self.passes.push(pass.into());
    }

    /// Every registered pass, in the order of registration.
    pub fn passes(&self) -> &[RegisteredPass] {
        &self.passes
    }

    /// The stages of the pass `name`: a pipeline, a registered pass, or a rule set to apply greedily. `-` may stand for `_`.
    pub fn find_pass(&self, name: &str) -> Result<Vec<Stage>> {
        let name = name.replace('-', "_");
        if let Some(pipeline) = self.pipelines.iter().rfind(|pipeline| pipeline.name.as_str() == name) {
            return Ok(pipeline.stages.clone());
        }
        if let Some(pass) = self.passes.iter().rfind(|pass| pass.name.as_str() == name) {
            return Ok(vec![Stage::Pass(pass.clone())]);
        }
        let sets = self.rule_sets();
        if let Some(&set) = sets.iter().find(|set| set.as_str() == name) {
            return Ok(vec![Stage::Greedy(vec![set])]);
        }
        let names = self.pipelines.iter().map(|pipeline| pipeline.name).chain(sets);
        let names = names.chain(self.passes.iter().map(|pass| pass.name)).map(|name| name.as_str());
        Err(Diagnostic::new(format!("unknown pass `{name}`")).suggest(&name, names))
    }
}
