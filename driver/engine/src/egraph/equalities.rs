//! The directions in which an e-graph applies a rule set, indexed by root opcode.

use hashbrown::HashMap;
use lanefold_ir::{Opcode, Traits};
use lanefold_lang::{Direction, Library, OpcodePattern, Part, RuleId};

/// For the first two operands of an op, a Bloom filter of the opcodes in their e-classes, and whether they are constant.
#[derive(Clone, Copy)]
pub struct OperandFeatures(pub [u64; 2]);

impl OperandFeatures {
    pub const CONSTANT_BIT: u64 = 1 << 63;

    pub fn get_opcode_bit(opcode: Opcode) -> u64 {
        1 << (opcode.index() % 63)
    }

    fn from_pattern(pattern: &OpcodePattern) -> OperandFeatures {
        let mut features = [0; 2];
        for (operand_index, part) in pattern.parts.iter().filter(|(operand_index, _)| (0..2).contains(operand_index)) {
            features[*operand_index as usize] |= match part {
                Part::Op(nested) => OperandFeatures::get_opcode_bit(nested.opcode),
                Part::Constant | Part::Literal(_) => OperandFeatures::CONSTANT_BIT,
                Part::Variable(_) => 0,
            };
        }
        OperandFeatures(features)
    }

    #[inline]
    pub fn contains(self, required: OperandFeatures) -> bool {
        required.0[0] & !self.0[0] | required.0[1] & !self.0[1] == 0
    }
}

/// One direction of a rule, with the properties of its pattern.
pub struct Equality {
    pub direction: Direction,
    /// Unique among the directions of a rule set.
    pub id: u32,
    /// The index of the rule in [`Equalities::rules`].
    pub rule_index: usize,
    /// The number of ops on the longest path of the pattern.
    pub depth: usize,
    pub required_features: OperandFeatures,
    /// Whether both sides of the rule are two nested ops on variables, as in associativity.
    pub is_regrouping: bool,
    /// Whether the pattern relates an operand to another op or operand, so that a match depends on the grouping.
    pub depends_on_grouping: bool,
}

pub struct Equalities {
    pub rules: Vec<RuleId>,
    pub max_depth: usize,
    by_root: HashMap<Opcode, Vec<Equality>>,
}

impl Equalities {
    pub fn new(library: &Library, rules: Vec<RuleId>) -> Equalities {
        let (mut by_root, mut max_depth, mut id) = (HashMap::<_, Vec<_>>::new(), 1, 0);
        for (rule_index, &rule) in rules.iter().enumerate() {
            let mut directions = library.directions(rule);
            let is_regrouping = directions.iter().any(Direction::is_reversed)
                && directions.iter().all(|direction| is_nested_pair(&direction.opcode_pattern));
            // With its operands swapped, the left side of an associativity rule finds all that the right side does.
            if is_regrouping && !library.rule(rule).has_guards() && has_one_commutative_op(&directions) {
                directions.retain(|direction| !direction.is_reversed());
            }
            for direction in directions {
                let (pattern, depth) = (&direction.opcode_pattern, compute_depth(&direction.opcode_pattern));
                let depends_on_grouping = !is_regrouping && (depth > 1 || has_repeated_variable(pattern));
                let required_features = OperandFeatures::from_pattern(pattern);
                (max_depth, id) = (max_depth.max(depth), id + 1);
                let equalities = by_root.entry(pattern.opcode).or_default();
                equalities.push(Equality {
                    direction,
                    id,
                    rule_index,
                    depth,
                    required_features,
                    is_regrouping,
                    depends_on_grouping,
                });
            }
        }
        Equalities { rules, max_depth, by_root }
    }

    /// Returns the directions whose pattern has the root `opcode`.
    pub fn find_by_root(&self, opcode: Opcode) -> &[Equality] {
        self.by_root.get(&opcode).map_or(&[], Vec::as_slice)
    }
}

fn list_nested_patterns(pattern: &OpcodePattern) -> impl Iterator<Item = &OpcodePattern> {
    pattern.parts.iter().filter_map(|(_, part)| if let Part::Op(nested) = part { Some(nested) } else { None })
}

fn compute_depth(pattern: &OpcodePattern) -> usize {
    1 + list_nested_patterns(pattern).map(compute_depth).max().unwrap_or(0)
}

/// Whether both sides of each family member in `directions` use a single commutative op, with the same flags.
fn has_one_commutative_op(directions: &[Direction]) -> bool {
    let mut left_op = None;
    directions.iter().all(|direction| {
        let root = &direction.opcode_pattern;
        if !direction.is_reversed() {
            left_op = Some((root.opcode, root.flags));
        }
        let mut patterns = list_nested_patterns(root).chain([root]);
        root.opcode.is(Traits::COMMUTATIVE) && patterns.all(|pattern| Some((pattern.opcode, pattern.flags)) == left_op)
    })
}

fn has_repeated_variable(pattern: &OpcodePattern) -> bool {
    let get_slot = |operand_index| {
        pattern.parts.iter().find_map(|part| match *part {
            (index, Part::Variable(slot)) if index == operand_index => Some(slot),
            _ => None,
        })
    };
    get_slot(0).is_some() && get_slot(0) == get_slot(1)
}

/// Whether `pattern` has exactly two ops, each with at least two operands, none of which must be constant.
fn is_nested_pair(pattern: &OpcodePattern) -> bool {
    let is_binary = |pattern: &OpcodePattern| {
        pattern.parts.iter().any(|(operand_index, _)| *operand_index == 1)
            && pattern.parts.iter().all(|(_, part)| matches!(part, Part::Variable(_) | Part::Op(_)))
    };
    compute_depth(pattern) == 2
        && list_nested_patterns(pattern).count() == 1
        && is_binary(pattern)
        && list_nested_patterns(pattern).all(is_binary)
}
