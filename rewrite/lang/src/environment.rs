//! The context in which rules and native functions are evaluated.

use std::sync::{Arc, Mutex};

use hashbrown::HashMap;
use lanefold_ir::{Diagnostic, Function, Layout, ModuleContext, Op, Symbol, Type};

use crate::{Conversion, Features, Library, RuleValue, TargetId};

/// The data layout, the target and the settings that rules can query.
#[derive(Clone, Debug)]
pub struct Environment {
    /// How values lie in memory.
    pub layout: Arc<Layout>,
    /// The target, if there is one.
    pub target: Option<TargetId>,
    /// The module-level declarations, attributes and metadata.
    pub module: Option<Arc<dyn ModuleContext>>,
    pub(crate) symbols: Option<Arc<Mutex<crate::SymbolTable>>>,
    pub(crate) settings: Vec<RuleValue>,
    pub(crate) has_overrides: bool,
    pub(crate) counts_uses: bool,
    pub(crate) is_symbolic: bool,
    pub(crate) conversions: Conversions,
}

/// The cache of type conversions. A clone starts empty, since its settings may change.
#[derive(Default, Debug)]
pub(crate) struct Conversions(pub Mutex<HashMap<Type, Option<Arc<Conversion>>>>);

impl Clone for Conversions {
    fn clone(&self) -> Self {
        Conversions::default()
    }
}

impl Environment {
    /// The environment with the settings of `target`.
    pub fn new(library: &Library, layout: Arc<Layout>, target: Option<TargetId>) -> Environment {
        Environment::with_features(library, layout, target, &Features::default())
    }

    /// The environment with the settings of `target` for a function with `features`.
    pub fn with_features(
        library: &Library,
        layout: Arc<Layout>,
        target: Option<TargetId>,
        features: &Features,
    ) -> Environment {
        let mut settings: Vec<_> = library.settings.iter().map(|setting| setting.default.clone()).collect();
        let walk_base_targets: Vec<_> = library.walk_base_targets(target).collect();
        let clauses = walk_base_targets
            .iter()
            .rev()
            .flat_map(|&id| &library.target(id).settings)
            .chain(&library.override_settings);
        for clause in clauses.filter(|clause| features.satisfies(&clause.conditions)) {
            settings[clause.setting_index] = clause.value.clone();
        }
        let conversions = Conversions::default();
        Environment {
            layout,
            target,
            module: None,
            symbols: None,
            settings,
            has_overrides: true,
            counts_uses: true,
            is_symbolic: false,
            conversions,
        }
    }

    /// The same environment, without `override` clauses.
    pub fn without_overrides(self) -> Environment {
        Environment { has_overrides: false, ..self }
    }

    /// The same environment, in which `one_use` is always true.
    pub fn without_use_counts(self) -> Environment {
        Environment { counts_uses: false, ..self }
    }

    /// Overrides the setting `name`.
    pub fn set(&mut self, library: &Library, name: &str, value: RuleValue) -> Result<(), Diagnostic> {
        let names = || library.settings.iter().map(|setting| setting.name.as_str());
        let index = names().rposition(|known| known == name);
        let index = index.ok_or_else(|| Diagnostic::new(format!("unknown setting `{name}`")).suggest(name, names()))?;
        library.settings[index].check(&value).map_err(Diagnostic::new)?;
        (self.settings[index], self.conversions) = (value, Conversions::default());
        Ok(())
    }

    /// The value of the setting `name`.
    pub fn setting(&self, library: &Library, name: &str) -> Option<&RuleValue> {
        let name = Symbol::new(name);
        Some(&self.settings[library.settings.iter().rposition(|setting| setting.name == name)?])
    }

    /// The value of each setting, in the order of [`Library::settings`].
    pub fn settings(&self) -> &[RuleValue] {
        &self.settings
    }
}

/// The context of a call of a native function.
pub struct MatchContext<'a> {
    library: &'a Library,
    function: &'a Function,
    environment: &'a Environment,
    root: Option<Op>,
}

impl<'a> MatchContext<'a> {
    /// The context in which a rule matches `root`.
    pub fn new(library: &'a Library, environment: &'a Environment, function: &'a Function, root: Option<Op>) -> Self {
        MatchContext { library, function, environment, root }
    }

    /// The loaded rules.
    pub fn library(&self) -> &'a Library {
        self.library
    }

    /// The layout, the target, the settings and the module.
    pub fn environment(&self) -> &'a Environment {
        self.environment
    }

    /// The function that contains the matched op. For a lowering, that is a placeholder with only the op's shape.
    pub fn function(&self) -> &'a Function {
        self.function
    }

    /// The matched op.
    pub fn root(&self) -> Option<Op> {
        self.root
    }

    /// How values lie in memory.
    pub fn layout(&self) -> &'a Layout {
        &self.environment.layout
    }

    /// The type that `value` is, or has.
    pub fn type_of(&self, value: &RuleValue) -> Result<Type, String> {
        value.get_type(self.function)
    }
}
