//! The state of one path through a rule: its condition, and what it has decided about the environment.

use std::rc::Rc;

use hashbrown::HashMap;
use lanefold_ir::semantics::{Symbols, Term};
use lanefold_ir::{Type, Value};
use lanefold_lang::{Aspects, AttributeRange, Environment, GenericInstance, Library, RuleId, RuleKind, RuleValue};

use super::domain::MAX_LANES;
use super::integers::Integer;
use super::operands::{Definition, Operand};
use crate::differential::get_known_vscale;
use crate::logic::{Path, VariableKind, work};

const VSCALES: [u32; 3] = [1, 2, 4];
const KNOWN_VSCALE: &str = "known_vscale";
/// The index of the first variable that is not part of an argument.
const FIRST_AUXILIARY_VARIABLE: usize = 1 << 11;

/// The environments in which a rule may be applied.
pub struct Environments {
    /// One for each target that converts types, and for each value of `known_vscale`, with that value.
    pub variants: Vec<(Environment, Option<u32>)>,
    /// The values of each setting. `known_vscale` has none, since it varies with the variant.
    setting_values: Vec<Vec<RuleValue>>,
}

impl Environments {
    pub fn new(library: &Library, rule: RuleId) -> Environments {
        let create = |target| Environment::new(library, Default::default(), target);
        let targets: Vec<_> = match library.rule(rule).kind {
            RuleKind::Target(target) => vec![Some(target)],
            _ => [None]
                .into_iter()
                .chain(library.targets().map(Some).filter(|&id| library.packing_ops(id).next().is_some()))
                .collect(),
        };
        let mut variants = Vec::new();
        for (target, vscale) in
            targets.into_iter().flat_map(|target| [None, Some(1), Some(2)].map(|vscale| (target, vscale)))
        {
            let mut environment = create(target);
            if vscale.is_none_or(|vscale| environment.set(library, KNOWN_VSCALE, RuleValue::Int(vscale)).is_ok()) {
                let known_vscale = get_known_vscale(library, &environment);
                variants.push((environment, known_vscale));
            }
        }
        let all: Vec<_> = [None].into_iter().chain(library.targets().map(Some)).map(create).collect();
        let list_values = |(index, setting): (usize, &lanefold_lang::Setting)| match setting.default {
            _ if setting.name.as_str() == KNOWN_VSCALE => Vec::new(),
            _ if !setting.allowed.is_empty() => setting.allowed.clone(),
            RuleValue::Bool(default) => vec![default.into(), (!default).into()],
            _ => list_distinct(all.iter().map(|environment| environment.settings()[index].clone())),
        };
        Environments { variants, setting_values: library.settings().iter().enumerate().map(list_values).collect() }
    }
}

fn list_distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    items.into_iter().fold(Vec::new(), |mut distinct, item| {
        if !distinct.contains(&item) {
            distinct.push(item);
        }
        distinct
    })
}

pub struct PathState {
    pub path: Path,
    pub symbols: Symbols,
    /// The integers of `symbols`, with their ranges.
    pub integers: Vec<Integer>,
    /// The parameters of the instance.
    pub operands: Vec<Operand>,
    pub definitions: HashMap<Value, Rc<Definition>>,
    /// The values whose ops a concrete execution would have folded, and that the rule has inspected.
    pub folded_values: Vec<Value>,
    /// The type that stands for every integer width until the rule observes one.
    pub probe_type: Option<Type>,
    pub aspects: Aspects,
    /// What the proof does not cover, if this path is feasible.
    pub limitation: Option<String>,
    pub is_abandoned: bool,
    /// The two integers that each fact returned about a value.
    pub value_facts: HashMap<(&'static str, Value), [RuleValue; 2]>,
    environments: Rc<Environments>,
    /// The indices of the variants that agree with every answer so far.
    variants: Vec<usize>,
    /// The decisions that no term depends on, by their question.
    answers: HashMap<Question, usize>,
    vscale: Option<u32>,
    max_scalable_lanes: u32,
    variable_count: usize,
}

/// A query whose answer is chosen freely, but only once on a path.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Question {
    Setting(usize),
    IsBigEndian,
    HasOneUse(Value),
    Folds(Value),
}

impl PathState {
    pub fn new(
        path: Path,
        instance: &GenericInstance,
        environments: Rc<Environments>,
        probe_type: Option<Type>,
    ) -> PathState {
        let function = &instance.function;
        let lane_counts = function.distinct_types().into_iter().filter_map(Type::lanes);
        let mut state = PathState {
            path,
            symbols: Symbols::default(),
            integers: Vec::new(),
            operands: Operand::collect(function),
            definitions: HashMap::new(),
            folded_values: Vec::new(),
            probe_type,
            aspects: Aspects::empty(),
            limitation: None,
            is_abandoned: false,
            value_facts: HashMap::new(),
            variants: (0..environments.variants.len()).collect(),
            environments,
            answers: HashMap::new(),
            vscale: None,
            max_scalable_lanes: lane_counts.filter(|lanes| lanes.scalable).map(|lanes| lanes.min).max().unwrap_or(1),
            variable_count: 0,
        };
        function.live_ops().for_each(|op| state.record_op(function, op, false));
        instance.attribute_ranges.iter().for_each(|&range| state.add_attribute(range));
        state
    }

    pub fn create_variable(&mut self, kind: VariableKind, width: u32) -> Term {
        self.variable_count += 1;
        kind.create_variable(FIRST_AUXILIARY_VARIABLE + self.variable_count, width)
    }

    fn add_attribute(&mut self, range: AttributeRange) {
        let integer = match range {
            AttributeRange::Integer => Integer::from_bits(&self.create_variable(VariableKind::Data, 64), true),
            AttributeRange::Alignment => {
                let exponent = self.create_variable(VariableKind::Control, 6);
                self.path.assume(exponent.less(&exponent.constant_like(33), false));
                let term =
                    Term::new(34, 1u8).binary(lanefold_ir::semantics::Operator::Shl, &exponent.resize(34, false));
                Integer { term, low: 1.into(), high: (1u64 << 32).into() }
            }
            AttributeRange::ShuffleIndex(lanes) => {
                let high = if lanes.scalable { 0 } else { 2 * lanes.min - 1 };
                let index =
                    Integer::from_bits(&self.create_variable(VariableKind::Control, (high + 1).ilog2() + 2), true);
                self.path.assume(index.is_between((-1).into(), high.into()));
                // The mask of a scalable shuffle is uniform.
                let previous = self.integers.last().filter(|previous| lanes.scalable && previous.high == 0.into());
                previous
                    .map(|previous| previous.is_equal(&index))
                    .into_iter()
                    .for_each(|is_equal| self.path.assume(is_equal));
                Integer { low: (-1).into(), high: high.into(), ..index }
            }
        };
        self.add_integer(integer);
    }

    /// Ends this path, which the proof does not cover because of `limitation`. Returns the error that stops the rule.
    pub fn abandon(&mut self, limitation: String) -> String {
        self.is_abandoned = true;
        self.limitation.insert(limitation).clone()
    }

    /// Returns an index below `count`.
    pub fn answer(&mut self, question: Question, count: usize) -> usize {
        *self.answers.entry(question).or_insert_with(|| self.path.choose_index(count))
    }

    /// Branches on the distinct results of `query` in the remaining environments.
    pub fn query_environment<T: PartialEq + Clone>(&mut self, query: impl Fn(&Environment, Option<u32>) -> T) -> T {
        work::charge(15 * self.variants.len() as u64);
        let variants = &self.environments.variants;
        let results: Vec<T> = self.variants.iter().map(|&index| query(&variants[index].0, variants[index].1)).collect();
        let distinct = list_distinct(&results);
        let result = distinct[self.path.choose_index(distinct.len())].clone();
        let mut are_kept = results.iter().map(|other| *other == result);
        self.variants.retain(|_| are_kept.next() == Some(true));
        result
    }

    pub fn load_setting(&mut self, index: usize) -> RuleValue {
        match self.environments.setting_values[index].len() {
            0 => self.query_environment(|environment, _| environment.settings()[index].clone()),
            count => {
                let position = self.answer(Question::Setting(index), count);
                self.environments.setting_values[index][position].clone()
            }
        }
    }

    pub fn get_vscale(&mut self) -> u32 {
        if let Some(vscale) = self.vscale {
            return vscale;
        }
        let environments = self.environments.clone();
        let is_open = self.variants.iter().any(|&index| environments.variants[index].1.is_none());
        let vscale = if is_open { None } else { self.query_environment(|_, known_vscale| known_vscale) }
            .unwrap_or_else(|| {
                VSCALES[self.path.choose_index(
                    VSCALES.iter().filter(|&&vscale| vscale * self.max_scalable_lanes <= MAX_LANES).count(),
                )]
            });
        self.variants.retain(|&index| environments.variants[index].1.is_none_or(|known_vscale| known_vscale == vscale));
        *self.vscale.insert(vscale)
    }
}
