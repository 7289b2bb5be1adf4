//! A refinement problem, and the instantiations of the source's choices that are tried to prove it.

use hashbrown::{HashMap, HashSet};
use lanefold_ir::semantics::{Choice, ChoiceKind, Term};

use super::Model;
use super::terms::{Substitution, VariableKind, collect_leaves};

/// The maximum number of corresponding target choices that are tried for a source choice.
const MAX_ALTERNATIVES: usize = 4;

/// A nondeterministic value of an execution.
#[derive(Clone, Debug)]
pub struct RecordedChoice {
    pub value: Term,
    pub request: Choice,
}

impl RecordedChoice {
    /// Returns the value to try if no target choice corresponds to it. For a NaN that is a signaling one, which leaves
    /// later ops the most freedom.
    fn get_default(&self) -> Term {
        self.value.constant_like(u8::from(self.request.kind == ChoiceKind::Float && self.request.width > 1))
    }
}

/// One way in which the target may differ from the source.
#[derive(Clone, Debug)]
pub struct Goal {
    pub violation: Term,
    /// The target's value that the source has to match.
    pub target_value: Option<Term>,
}

/// The claim that for all inputs and target choices that satisfy `assumptions`, some source choices make `undefined` true
/// or every violation false.
#[derive(Clone, Debug)]
pub struct Problem {
    pub assumptions: Vec<Term>,
    pub undefined: Term,
    pub goals: Vec<Goal>,
    pub source_choices: Vec<RecordedChoice>,
    pub target_choices: Vec<RecordedChoice>,
}

/// Goals that share source choices with each other and with no other goal, so that they can be proved on their own.
pub struct Component {
    pub violation: Term,
    pub choices: Vec<Term>,
    target_values: Vec<Term>,
}

impl Problem {
    /// The claim that `conditions` contradict each other.
    pub fn from_conditions(conditions: Vec<Term>) -> Problem {
        Problem {
            assumptions: conditions,
            undefined: Term::bool(false),
            goals: vec![Goal { violation: Term::bool(true), target_value: None }],
            source_choices: Vec::new(),
            target_choices: Vec::new(),
        }
    }

    pub fn get_violation(&self) -> Term {
        Term::any(self.goals.iter().map(|goal| &goal.violation))
    }

    /// Returns a term that is equal for equal problems.
    pub(super) fn get_key(&self) -> Term {
        Term::all(&self.assumptions).concat(&self.undefined).concat(&self.get_violation())
    }

    /// Returns the target choices on which some goal depends.
    pub fn get_live_target_choices(&self) -> Vec<&RecordedChoice> {
        if self.target_choices.is_empty() {
            return Vec::new();
        }
        let leaves: HashSet<Term> = collect_leaves(self.goals.iter().map(|goal| &goal.violation)).into_iter().collect();
        self.target_choices.iter().filter(|choice| leaves.contains(&choice.value)).collect()
    }

    pub(super) fn split_into_components(&self) -> Vec<Component> {
        let (mut components, mut owners): (Vec<Option<Component>>, HashMap<Term, usize>) = Default::default();
        for goal in &self.goals {
            let mut choices =
                if self.source_choices.is_empty() { Vec::new() } else { collect_leaves([&goal.violation]) };
            choices.retain(|leaf| VariableKind::SourceChoice.contains(leaf));
            let merged: Vec<_> = choices.iter().filter_map(|choice| components[*owners.get(choice)?].take()).collect();
            choices.retain(|choice| !owners.contains_key(choice));
            let mut component = Component {
                violation: goal.violation.clone(),
                choices,
                target_values: Vec::from_iter(goal.target_value.clone()),
            };
            for other in merged {
                component.violation = component.violation | other.violation;
                component.choices.extend(other.choices);
                component.target_values.extend(other.target_values);
            }
            owners.extend(component.choices.iter().map(|choice| (choice.clone(), components.len())));
            components.push(Some(component));
        }
        components.into_iter().flatten().collect()
    }

    /// Maps each source choice to the target choice with the same key, or else to the next unmatched one.
    pub(super) fn match_choices(&self) -> Substitution {
        let mut substitution = Substitution::default();
        if self.source_choices.is_empty() {
            return substitution;
        }
        let source_terms = self.goals.iter().map(|goal| &goal.violation).chain([&self.undefined]);
        let live_leaves: HashSet<Term> = collect_leaves(source_terms).into_iter().collect();
        let sources: Vec<_> = self.source_choices.iter().filter(|choice| live_leaves.contains(&choice.value)).collect();
        let targets: Vec<_> = self.target_choices.iter().filter(|choice| live_leaves.contains(&choice.value)).collect();
        let mut groups: HashMap<(u32, Term), (Vec<&RecordedChoice>, usize)> = HashMap::new();
        for &target in &targets {
            if let Some(key) = &target.request.key {
                groups.entry((target.request.width, key.clone())).or_default().0.push(target);
            }
        }
        let source_keys: Vec<_> = sources.iter().filter_map(|source| source.request.key.as_ref()).collect();
        let mut unmatched: Vec<_> = targets
            .into_iter()
            .filter(|target| target.request.key.as_ref().is_none_or(|key| !source_keys.contains(&key)))
            .collect();
        for source @ RecordedChoice { value, request } in sources {
            let key = request.key.as_ref().map(|key| (request.width, substitution.apply(key)));
            let matched = match key.and_then(|key| groups.get_mut(&key)) {
                // Choices under exclusive guards correspond to a single choice of the source.
                Some((group, _))
                    if source_keys.iter().filter(|&&key| Some(key) == request.key.as_ref()).count() == 1 =>
                {
                    unmatched.retain(|target| group.iter().all(|member| member.value != target.value));
                    group.iter().rev().fold(group[0].value.clone(), |later, target| {
                        target.request.condition.select(&target.value, &later)
                    })
                }
                Some((group, use_count)) => {
                    *use_count += 1;
                    group[(*use_count - 1) % group.len()].value.clone()
                }
                None => {
                    let is_compatible = |target: &&RecordedChoice| {
                        (target.request.width, target.request.kind) == (request.width, request.kind)
                    };
                    unmatched
                        .iter()
                        .position(is_compatible)
                        .map_or(source.get_default(), |index| unmatched.remove(index).value.clone())
                }
            };
            substitution.insert(value, matched);
        }
        self.complete_substitution(substitution, &live_leaves)
    }

    /// Maps the source choices that are not among `mapped` to zero.
    fn complete_substitution(&self, mut substitution: Substitution, mapped: &HashSet<Term>) -> Substitution {
        for RecordedChoice { value, .. } in self.source_choices.iter().filter(|choice| !mapped.contains(&choice.value))
        {
            substitution.insert(value, value.constant_like(0));
        }
        substitution
    }

    /// Maps every source choice to the two's complement integer `value`.
    pub(super) fn set_choices(&self, value: i32) -> Substitution {
        self.source_choices.iter().map(|choice| (&choice.value, choice.value.constant_like(value))).collect()
    }

    /// Maps each source choice to a target choice that has its value of `choices` in `model`, or else to that value.
    pub(super) fn generalize_choices(&self, choices: &Model, model: &Model) -> Substitution {
        let generalize = |source: &RecordedChoice| {
            let value = choices.get_value(&source.value);
            let is_equal = |target: &&RecordedChoice| {
                target.request.key == source.request.key && model.get_value(&target.value) == value
            };
            self.target_choices.iter().find(is_equal).map_or(value.clone(), |target| target.value.clone())
        };
        self.source_choices.iter().map(|source| (&source.value, generalize(source))).collect()
    }

    /// Returns further instantiations of the choices of `component`.
    pub(super) fn list_alternatives(&self, component: &Component) -> Vec<Substitution> {
        let leaves: HashSet<Term> = collect_leaves([&component.violation]).into_iter().collect();
        let targets: Vec<_> = self.target_choices.iter().filter(|choice| leaves.contains(&choice.value)).collect();
        let sources: Vec<_> =
            self.source_choices.iter().filter(|choice| component.choices.contains(&choice.value)).collect();
        let list_options = |source: &RecordedChoice| {
            let compatible = targets.iter().filter(|target| target.request.width == source.request.width);
            let (same_key, others): (Vec<&&RecordedChoice>, _) =
                compatible.partition(|target| target.request.key == source.request.key);
            if same_key.is_empty() { others } else { same_key }
                .into_iter()
                .map(|target| target.value.clone())
                .collect::<Vec<_>>()
        };
        let options: Vec<_> = sources.iter().map(|source| list_options(source)).collect();
        let instantiate = |get_value: &dyn Fn(usize) -> Option<Term>| -> Substitution {
            let get_pair = |(index, source): (usize, &&RecordedChoice)| {
                (source.value.clone(), get_value(index).unwrap_or_else(|| source.get_default()))
            };
            let pairs: Vec<_> = sources.iter().enumerate().map(get_pair).collect();
            pairs.iter().map(|(old, new)| (old, new.clone())).collect()
        };
        let option_count = options.iter().map(Vec::len).max().unwrap_or(0).min(MAX_ALTERNATIVES);
        let mut alternatives: Vec<_> = (0..option_count)
            .map(|position| instantiate(&|index| options[index].iter().cycle().nth(position).cloned()))
            .collect();
        let find_target_value = |index: usize| {
            component.target_values.iter().find(|value| value.width() == sources[index].request.width).cloned()
        };
        alternatives.push(instantiate(&find_target_value));
        alternatives
    }
}
