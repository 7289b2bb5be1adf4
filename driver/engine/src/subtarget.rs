//! Subtargets: the target and the conditional settings that a function's own attributes select.

use hashbrown::HashMap;
use lanefold_ir::{Function, ModuleContext};
use lanefold_lang::{Features, Library, TargetId};

/// Identifies the functions for which every conditional `set` clause has the same outcome.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Default)]
pub struct FeatureClass(u32);

/// What a function's attributes select.
#[derive(Clone, Copy, Default)]
pub struct Subtarget {
    /// The detected target; `None` if the module has no triple.
    pub target: Option<TargetId>,
    pub class: FeatureClass,
}

/// Caches the subtarget of each distinct attribute list of a module.
pub struct Subtargets {
    by_attributes: HashMap<String, Subtarget>,
    /// By class: the outcomes of the conditions, and the features of one member.
    classes: Vec<(Vec<bool>, Features)>,
}

impl Subtargets {
    pub fn new(library: &Library) -> Subtargets {
        let features = Features::default();
        Subtargets {
            by_attributes: HashMap::new(),
            classes: vec![(library.evaluate_setting_conditions(&features), features)],
        }
    }

    pub fn get_features(&self, class: FeatureClass) -> &Features {
        &self.classes[class.0 as usize].1
    }

    pub fn resolve(&mut self, library: &Library, module: &dyn ModuleContext, function: &Function) -> Subtarget {
        let key = module.get_feature_key(function);
        if let Some(&subtarget) = self.by_attributes.get(key) {
            return subtarget;
        }
        let (triple, features) = (module.get_triple(), library.resolve_features(&module.collect_features(function)));
        let target = library.detect_target(triple, &features).filter(|_| !triple.is_empty());
        let outcomes = library.evaluate_setting_conditions(&features);
        let index = self.classes.iter().position(|(known, _)| *known == outcomes).unwrap_or_else(|| {
            self.classes.push((outcomes, features));
            self.classes.len() - 1
        });
        let subtarget = Subtarget { target, class: FeatureClass(index as u32) };
        self.by_attributes.insert(key.to_owned(), subtarget);
        subtarget
    }
}
