//! Bit-blasting of terms into decision diagrams. Memory and expensive arithmetic become free variables, so an
//! unsatisfiable result is sound, and a model may be spurious.

use std::rc::Rc;

use hashbrown::{HashMap, HashSet};
use lanefold_ir::semantics::{Operator, Term};
use num_bigint::BigUint;

use super::arithmetic::is_commutative;
use super::bdd::{Bdd, BddManager, Level};
use super::terms::{MemoryFunction, Substitution, VariableKind, collect_leaves, visit_subterms};
use super::{Model, work};

/// The bits of a term, least significant first.
type Bits = Rc<[Bdd]>;

/// The id of the first variable that stands for an uninterpreted application.
const FIRST_APPLICATION_ID: u32 = 7 << 28;
/// The number of earlier applications of an operator whose arguments a new one is compared with.
const MAX_CONGRUENT_APPLICATIONS: usize = 4;
/// The number of low bits of a shift amount that are tested before any data.
const SHIFT_AMOUNT_BITS: u32 = 7;
/// The maximum number of additions in an interpreted multiplication by a constant.
const MAX_PARTIAL_PRODUCTS: u64 = 4;
/// The largest constant by which a division is interpreted.
const MAX_DIVISOR: u64 = 128;

struct Application {
    term: Term,
    arguments: Vec<Bits>,
    result: Bits,
}

pub struct Blaster<'m> {
    pub manager: &'m mut BddManager,
    /// The width up to which all integer arithmetic is interpreted.
    exact_width: u32,
    results: HashMap<Term, Bits>,
    shift_amounts: HashSet<Term>,
    /// The variables and the memory reads, in the order of evaluation.
    leaves: Vec<(Term, Bits)>,
    applications: Vec<Application>,
    free_variable_count: u32,
    /// Whether an application was not compared with some earlier one.
    pub lacks_congruence: bool,
    /// Whether each comparison of more than a byte is a free variable.
    pub abstracts_comparisons: bool,
}

impl<'m> Blaster<'m> {
    /// `roots` determine the variable order.
    pub fn new<'t>(manager: &'m mut BddManager, roots: impl IntoIterator<Item = &'t Term>, exact_width: u32) -> Self {
        let mut amounts = Vec::new();
        visit_subterms(roots, |term| {
            let shift =
                term.as_node().filter(|node| matches!(node.operator, Operator::Shl | Operator::Lshr | Operator::Ashr));
            amounts.extend(shift.map(|node| &node.arguments[1]));
        });
        Blaster {
            manager,
            exact_width,
            results: HashMap::new(),
            shift_amounts: collect_leaves(amounts).into_iter().collect(),
            leaves: Vec::new(),
            applications: Vec::new(),
            free_variable_count: 0,
            lacks_congruence: false,
            abstracts_comparisons: false,
        }
    }

    pub fn blast_condition(&mut self, condition: &Term) -> Bdd {
        self.blast(condition, 0)[0]
    }

    pub fn has_uninterpreted_arithmetic(&self) -> bool {
        !self.applications.is_empty()
    }

    /// Returns the maximum width of the integer arithmetic that is uninterpreted.
    pub fn get_uninterpreted_width(&self) -> Option<u32> {
        let is_integer =
            |term: &&Term| term.as_node().is_some_and(|node| !matches!(node.operator, Operator::Float(..)));
        self.applications.iter().map(|application| &application.term).filter(is_integer).map(Term::width).max()
    }

    /// Universally quantifies the source's choices. Returns `None` if a free variable stands for a function of them.
    pub fn quantify_source_choices(&mut self, function: Bdd) -> Option<Bdd> {
        let reads = self.leaves.iter().filter_map(|(leaf, _)| leaf.as_node()?.arguments.first());
        let dependencies = collect_leaves(self.applications.iter().map(|application| &application.term).chain(reads));
        let is_quantified = |level: Level| VariableKind::SourceChoice.contains_id(level as u32);
        (!dependencies.iter().any(|leaf| VariableKind::SourceChoice.contains(leaf)))
            .then(|| self.manager.quantify(function, &is_quantified, &mut HashMap::new()))
    }

    /// Extends `model` with values that satisfy `function`. `choose_bit` gives each unconstrained bit.
    pub fn extend_model(&self, function: Bdd, mut model: Model, mut choose_bit: impl FnMut() -> bool) -> Model {
        let assignment = self.manager.pick_assignment(function, &mut choose_bit);
        for (leaf, bits) in &self.leaves {
            let mut value = BigUint::ZERO;
            for (index, &bit) in (0..).zip(bits.iter()) {
                let level = self.manager.decompose(bit).0;
                value.set_bit(index, assignment.get(&level).copied().unwrap_or_else(&mut choose_bit));
            }
            model.insert(leaf, Term::new(leaf.width(), value));
        }
        model
    }

    /// Returns each value that `term` has where `function` is true, unless there are more than `limit`.
    pub fn enumerate_values(&mut self, function: Bdd, term: &Term, limit: usize) -> Option<Vec<Term>> {
        let (bits, mut values) = (self.blast(term, 0), Vec::new());
        let mut worklist = Vec::from_iter((function != Bdd::FALSE).then_some((function, bits.len(), BigUint::ZERO)));
        while let Some((function, remaining_bits, value)) = worklist.pop() {
            let Some(index) = remaining_bits.checked_sub(1) else {
                values.push(Term::new(term.width(), value));
                continue;
            };
            for (literal, bit) in [(bits[index], 1u8), (!bits[index], 0)] {
                let restricted = self.manager.and(function, literal);
                worklist.extend((restricted != Bdd::FALSE).then(|| (restricted, index, (&value << 1u8) + bit)));
            }
            if values.len() + worklist.len() > limit {
                return None;
            }
        }
        (!self.manager.is_exhausted()).then_some(values)
    }

    /// Creates the variables for `term`. Bits at equal positions are adjacent, and `offset` is the position of bit 0.
    fn create_variables(&mut self, term: &Term, id: u32, offset: u32) -> Bits {
        let control_bits = match term.width() {
            1 => 1,
            _ if VariableKind::Control.contains_id(id) => u32::MAX,
            _ if self.shift_amounts.contains(term) => SHIFT_AMOUNT_BITS,
            _ => 0,
        };
        // Narrow control variables are mostly independent of each other, which an interleaved order cannot exploit.
        let is_separate = VariableKind::Control.contains_id(id) && term.width() <= 8;
        let control_offset = if is_separate { 256 + 8 * (id % (1 << 16)) } else { 0 };
        let get_level = |bit: u32| {
            let (group, position) = if bit < control_bits { (0, bit + control_offset) } else { (1, bit + offset) };
            group << 62 | u64::from((1 << 29) - position) << 32 | u64::from(id)
        };
        (0..term.width()).map(|bit| self.manager.create_variable(get_level(bit))).collect()
    }

    fn create_free_variables(&mut self, term: &Term, offset: u32) -> Bits {
        self.free_variable_count += 1;
        self.create_variables(term, FIRST_APPLICATION_ID + self.free_variable_count, offset)
    }

    fn blast(&mut self, term: &Term, offset: u32) -> Bits {
        let Some(node) = term.as_node() else {
            let value = term.as_concrete().unwrap_or_default();
            return (0..term.width()).map(|bit| Bdd::from_bool(value.bit(bit.into()))).collect();
        };
        if let Some(bits) = self.results.get(term) {
            return bits.clone();
        }
        work::charge(4 + u64::from(term.width()) / 4);
        // Lifting selects out of comparisons must end with the step limit too.
        if self.abstracts_comparisons {
            self.manager.take_step();
        }
        let bits = match (node.operator, &node.arguments[..]) {
            _ if self.manager.is_exhausted() => vec![Bdd::FALSE; term.width() as usize].into(),
            (Operator::Variable(_) | Operator::Function(_), arguments) => {
                // The model of a read needs that of its address.
                collect_leaves(arguments).iter().for_each(|leaf| _ = self.blast(leaf, 0));
                let bits = match node.operator {
                    Operator::Variable(id) => self.create_variables(term, id, offset),
                    _ => self.create_free_variables(term, offset),
                };
                self.leaves.push((term.clone(), bits.clone()));
                bits
            }
            (Operator::Eq | Operator::Ult | Operator::Slt, [operand, _])
                if self.abstracts_comparisons && operand.width() > 8 =>
            {
                self.abstract_comparison(term)
            }
            (Operator::Concat, [high_part, low_part]) => {
                [self.blast(low_part, offset), self.blast(high_part, offset + low_part.width())].concat().into()
            }
            (Operator::Extract(low), [source]) => {
                self.blast(source, offset.saturating_sub(low))[low as usize..][..term.width() as usize].into()
            }
            (Operator::Ite, [condition, first, second]) => match self.blast_condition(condition) {
                Bdd::TRUE => self.blast(first, offset),
                Bdd::FALSE => self.blast(second, offset),
                condition => {
                    let (first, second) = (self.blast(first, offset), self.blast(second, offset));
                    self.select(condition, &first, &second)
                }
            },
            (operator, arguments) => {
                let offset = if matches!(operator, Operator::And | Operator::Or | Operator::Xor) { offset } else { 0 };
                let bits: Vec<_> = arguments.iter().map(|argument| self.blast(argument, offset)).collect();
                self.interpret(term, operator, &bits).unwrap_or_else(|| self.leave_uninterpreted(term, bits))
            }
        };
        self.results.insert(term.clone(), bits.clone());
        bits
    }

    /// Returns a free variable for each value of the selects with a constant arm, as masked loads have, in `comparison`.
    fn abstract_comparison(&mut self, comparison: &Term) -> Bits {
        // Lifting through a sum would enumerate the paths of a whole reduction.
        let is_opaque = |term: &Term| {
            MemoryFunction::is_application(term)
                || term.get_arguments_of(Operator::Add).is_some_and(|terms| terms[1].as_concrete().is_none())
        };
        let (mut worklist, mut visited) = (vec![comparison], HashSet::new());
        while let Some(term) = worklist.pop() {
            match (term.as_select(), term.as_node()) {
                (Some([condition, first, second]), _)
                    if first.as_concrete().is_some() || second.as_concrete().is_some() =>
                {
                    let [first, second] =
                        [first, second].map(|arm| Substitution::from_iter([(term, arm.clone())]).apply(comparison));
                    let [condition, first, second] =
                        [condition, &first, &second].map(|term| self.blast_condition(term));
                    work::charge(100);
                    return [self.manager.select(condition, first, second)].into();
                }
                (_, Some(node)) if !is_opaque(term) && visited.insert(node.fingerprint) => {
                    worklist.extend(&node.arguments)
                }
                _ => {}
            }
        }
        self.create_free_variables(comparison, 0)
    }

    fn interpret(&mut self, term: &Term, operator: Operator, arguments: &[Bits]) -> Option<Bits> {
        let (a, b) = (&arguments[0], &arguments[arguments.len() - 1]);
        let (is_narrow, constant) = (term.width() <= self.exact_width, term.as_node()?.arguments.last()?);
        let mut map_pairs = |operation: fn(&mut BddManager, Bdd, Bdd) -> Bdd| {
            a.iter().zip(b.iter()).map(|(&a, &b)| operation(self.manager, a, b)).collect()
        };
        Some(match operator {
            Operator::And => map_pairs(BddManager::and),
            Operator::Or => map_pairs(BddManager::or),
            Operator::Xor => map_pairs(BddManager::xor),
            Operator::Add => self.add(a, b, false).0,
            Operator::Sub => self.add(a, b, true).0,
            Operator::Eq => [self.compare_equal(a, b)].into(),
            Operator::Ult | Operator::Slt => [self.compare_less(a, b, operator == Operator::Slt)].into(),
            Operator::SignExtend => (0..term.width() as usize).map(|bit| a[bit.min(a.len() - 1)]).collect(),
            Operator::Shl | Operator::Lshr | Operator::Ashr => self.shift(operator, a, b),
            Operator::Mul => {
                let is_sparse =
                    |value: &Term| value.as_concrete().is_some_and(|value| value.count_ones() <= MAX_PARTIAL_PRODUCTS);
                match constant.as_concrete().map(|_| constant.constant_like(0) - constant) {
                    _ if is_sparse(constant) || is_narrow => self.multiply(a, b, false),
                    Some(negated) if is_sparse(&negated) => {
                        let factor = self.blast(&negated, 0);
                        self.multiply(a, &factor, true)
                    }
                    _ => return None,
                }
            }
            Operator::Udiv | Operator::Urem
                if is_narrow || constant.to_u64().is_some_and(|divisor| divisor <= MAX_DIVISOR) =>
            {
                let (quotient, remainder) = self.divide(a, b);
                if operator == Operator::Udiv { quotient } else { remainder }
            }
            _ => return None,
        })
    }

    /// Returns free variables, except where the arguments equal those of an earlier application.
    fn leave_uninterpreted(&mut self, term: &Term, arguments: Vec<Bits>) -> Bits {
        let get_signature =
            |term: &Term| term.as_node().map(|node| (node.operator, term.width(), node.arguments[0].width()));
        let earlier: Vec<_> = (0..self.applications.len())
            .filter(|&index| get_signature(&self.applications[index].term) == get_signature(term))
            .collect();
        let mut orders = vec![arguments.clone()];
        if is_commutative(term) {
            orders.push([&[arguments[1].clone(), arguments[0].clone()], &arguments[2..]].concat());
        }
        if let Some(&index) = earlier.iter().find(|&&index| orders.contains(&self.applications[index].arguments)) {
            return self.applications[index].result.clone();
        }
        self.lacks_congruence |= earlier.len() > MAX_CONGRUENT_APPLICATIONS;
        let mut result = self.create_free_variables(term, 0);
        for &index in earlier.iter().rev().take(MAX_CONGRUENT_APPLICATIONS) {
            let (other_arguments, other_result) =
                (self.applications[index].arguments.clone(), self.applications[index].result.clone());
            for order in &orders {
                let is_same = order.iter().zip(&other_arguments).fold(Bdd::TRUE, |is_same, (argument, other)| {
                    let is_equal = self.compare_equal(argument, other);
                    self.manager.and(is_same, is_equal)
                });
                result = self.select(is_same, &other_result, &result);
            }
        }
        self.applications.push(Application { term: term.clone(), arguments, result: result.clone() });
        result
    }

    fn select(&mut self, condition: Bdd, first: &[Bdd], second: &[Bdd]) -> Bits {
        first.iter().zip(second).map(|(&first, &second)| self.manager.select(condition, first, second)).collect()
    }

    /// Returns `a + b`, or `a - b` if `subtracts`, and the carry.
    fn add(&mut self, a: &[Bdd], b: &[Bdd], subtracts: bool) -> (Bits, Bdd) {
        let mut carry = Bdd::from_bool(subtracts);
        let add_bits = |(&a, &b): (&Bdd, &Bdd)| {
            let differ = self.manager.xor(a, if subtracts { !b } else { b });
            let sum = self.manager.xor(differ, carry);
            carry = self.manager.select(differ, carry, a);
            sum
        };
        (a.iter().zip(b).map(add_bits).collect(), carry)
    }

    fn compare_equal(&mut self, a: &[Bdd], b: &[Bdd]) -> Bdd {
        a.iter().zip(b).fold(Bdd::TRUE, |are_equal, (&a, &b)| {
            let differ = self.manager.xor(a, b);
            self.manager.and(are_equal, !differ)
        })
    }

    fn compare_less(&mut self, a: &[Bdd], b: &[Bdd], is_signed: bool) -> Bdd {
        (0..a.len()).fold(Bdd::FALSE, |is_less, bit| {
            let differ = self.manager.xor(a[bit], b[bit]);
            self.manager.select(differ, if is_signed && bit + 1 == a.len() { a[bit] } else { b[bit] }, is_less)
        })
    }

    fn shift(&mut self, operator: Operator, a: &Bits, amount: &[Bdd]) -> Bits {
        let (width, fill) = (a.len(), if operator == Operator::Ashr { a[a.len() - 1] } else { Bdd::FALSE });
        let stage_count = (width.ilog2() as usize + 1).min(amount.len());
        let mut result = a.clone();
        for (stage, &is_set) in amount[..stage_count].iter().enumerate() {
            let get_bit = |bit: usize| {
                let source = if operator == Operator::Shl { bit.wrapping_sub(1 << stage) } else { bit + (1 << stage) };
                result.get(source).copied().unwrap_or(fill)
            };
            result = self.select(is_set, &(0..width).map(get_bit).collect::<Vec<_>>(), &result);
        }
        let is_too_far = amount[stage_count..].iter().fold(Bdd::FALSE, |any, &bit| self.manager.or(any, bit));
        self.select(is_too_far, &vec![fill; width], &result)
    }

    /// Returns `a * b`, negated if `negates`.
    fn multiply(&mut self, a: &[Bdd], b: &[Bdd], negates: bool) -> Bits {
        let zero = vec![Bdd::FALSE; a.len()];
        let mut product: Bits = zero.clone().into();
        for (position, &is_set) in b.iter().enumerate().filter(|(_, bit)| **bit != Bdd::FALSE) {
            let partial = self.select(is_set, &[&zero[..position], &a[..a.len() - position]].concat(), &zero);
            product = self.add(&product, &partial, negates).0;
        }
        product
    }

    /// Returns the unsigned quotient and remainder, by restoring division.
    fn divide(&mut self, a: &[Bdd], b: &[Bdd]) -> (Bits, Bits) {
        // A remainder has no more bits than a nonzero constant divisor.
        let is_constant = b.iter().all(|bit| bit.to_bool().is_some());
        let width = b.iter().rposition(|&bit| bit == Bdd::TRUE).filter(|_| is_constant).map_or(b.len(), |top| top + 1);
        let divisor = [&b[..width], &[Bdd::FALSE]].concat();
        let (mut quotient, mut remainder) = (a.to_vec(), vec![Bdd::FALSE; width]);
        for bit in quotient.iter_mut().rev() {
            remainder.insert(0, *bit);
            let (difference, fits) = self.add(&remainder, &divisor, true);
            (*bit, remainder) = (fits, self.select(fits, &difference[..width], &remainder).to_vec());
        }
        remainder.resize(a.len(), Bdd::FALSE);
        (quotient.into(), remainder.into())
    }
}
