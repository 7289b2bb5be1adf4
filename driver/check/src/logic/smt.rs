//! Encoding a term as an SMT-LIB query, and parsing the model.

use std::fmt::Write;

use hashbrown::{HashMap, HashSet};
use lanefold_ir::FloatKind;
use lanefold_ir::semantics::{FloatOp, Node, Operator, Rounding, Term};
use num_bigint::{BigInt, BigUint};

use super::arithmetic::is_expensive;
use super::{Model, work};

/// The work of one unit of z3's resource count.
const WORK_PER_RESOURCE: u64 = 6;
/// The work of resetting the solver, and of printing and parsing one term.
const WORK_PER_QUERY: u64 = 300_000;
const WORK_PER_TERM: u64 = 200;

/// The result of an SMT query.
#[derive(Clone, Debug)]
pub enum Answer {
    /// The query is unsatisfiable.
    Unsat,
    /// The query is satisfiable. The field is the solver's remaining output.
    Sat(String),
    /// The solver returned `unknown`, for example at the query's resource limit.
    GaveUp,
    /// The solver timed out or failed.
    Unknown(String),
}

/// A solver's answer, with its cost.
#[derive(Clone, Debug)]
pub struct Response {
    /// The answer.
    pub answer: Answer,
    /// The part of the resource limit that the solver consumed, or 0 if it does not report that.
    pub resource_count: u64,
}

/// An SMT solver.
pub trait Solver: Sync {
    /// Runs an SMT-LIB script that has one `check-sat`.
    fn solve(&self, script: &str) -> Response;
}

/// A satisfiability query for a Boolean term.
pub struct Query {
    /// Whether expensive arithmetic is uninterpreted. Then `unsat` is still sound, but a model may be spurious.
    is_abstract: bool,
    declarations: String,
    /// An unclosed `let` for each term. With `define-fun`, z3 takes longer to parse a large query than to solve it.
    bindings: Vec<String>,
    /// The assertions, in the scope of the bindings.
    constraints: Vec<String>,
    names: HashMap<u128, usize>,
    functions: HashSet<String>,
    has_floats: bool,
    /// The variables and memory reads with their names, each after those in its address.
    leaves: Vec<(Term, String)>,
}

fn format_sort(width: u32) -> String {
    format!("(_ BitVec {width})")
}

fn format_to_float(kind: FloatKind) -> String {
    let precision = kind.fraction_bits().unwrap_or(1) + 1;
    format!("(_ to_fp {} {precision})", kind.bits() - precision)
}

fn format_from_int(kind: FloatKind, is_signed: bool) -> String {
    format_to_float(kind).replace("to_fp", if is_signed { "to_fp" } else { "to_fp_unsigned" })
}

/// Formats the condition that the integral value `float` is in range for an integer of `bits` bits.
fn format_range_check(kind: FloatKind, is_signed: bool, bits: u32, float: &str) -> String {
    let limit = BigInt::from(1) << (bits - u32::from(is_signed));
    let format_bound = |value: BigInt| {
        format!(
            "({} RTZ (_ bv{} {}))",
            format_to_float(kind),
            Term::signed(bits + 1, value).as_concrete().unwrap_or_default(),
            bits + 1
        )
    };
    format!(
        "(fp.leq {} {float} {})",
        format_bound(if is_signed { -&limit } else { 0.into() }),
        format_bound(&limit - 1)
    )
}

impl Query {
    pub fn new(goal: &Term, is_abstract: bool) -> Query {
        let mut query = Query {
            is_abstract,
            declarations: String::new(),
            bindings: Vec::new(),
            constraints: Vec::new(),
            names: HashMap::new(),
            functions: HashSet::new(),
            has_floats: false,
            leaves: Vec::new(),
        };
        let goal = query.encode_term(goal);
        query.constraints.push(format!("(= {goal} #b1)"));
        query
    }

    /// Returns the answer of `solver` within `work_limit`, and the model if it is `sat`.
    pub fn run(self, solver: &dyn Solver, work_limit: u64) -> (Answer, Option<Model>) {
        let resource_limit = (work_limit / WORK_PER_RESOURCE).clamp(1, u32::MAX.into());
        let Response { answer, resource_count } = solver.solve(&self.build_script(resource_limit));
        let resource_count = if let Answer::GaveUp = answer { resource_limit } else { resource_count };
        work::charge(WORK_PER_QUERY + WORK_PER_TERM * self.names.len() as u64 + WORK_PER_RESOURCE * resource_count);
        let values = if let Answer::Sat(output) = &answer { parse_values(output) } else { return (answer, None) };
        let (mut model, is_complete) = (Model::default(), values.len() == self.leaves.len());
        self.leaves
            .iter()
            .zip(values)
            .for_each(|((leaf, _), value)| model.insert(leaf, Term::new(leaf.width(), value)));
        (answer, is_complete.then_some(model))
    }

    /// Returns the script, which after `sat` prints the value of each leaf.
    fn build_script(&self, resource_limit: u64) -> String {
        let limit = format!("(set-option :reproducible-resource-limit {resource_limit})\n");
        let names: Vec<_> = self.leaves.iter().map(|(_, name)| name.as_str()).collect();
        let logic = [["QF_BV", "QF_UFBV"], ["QF_BVFP", "ALL"]][usize::from(self.has_floats)]
            [usize::from(!self.functions.is_empty())];
        let values = if names.is_empty() {
            String::new()
        } else {
            format!("(set-option :reproducible-resource-limit 0)\n(get-value ({}))\n", names.join(" "))
        };
        let (opening, closing) = (self.bindings.concat(), ")".repeat(self.bindings.len()));
        let assertion = format!("(assert\n{opening}(and true {}){closing})\n", self.constraints.join("\n"));
        let header = format!("(set-option :produce-models true)\n(set-logic {logic})\n");
        format!("{header}{}{assertion}{limit}(check-sat)\n{values}", self.declarations)
    }

    fn declare(&mut self, name: &str, term: &Term, constraint: String) {
        let _ = writeln!(self.declarations, "(declare-const {name} {})", format_sort(term.width()));
        self.constraints.push(constraint);
    }

    fn encode_term(&mut self, term: &Term) -> String {
        let Some(node) = term.as_node() else {
            return format!("(_ bv{} {})", term.as_concrete().unwrap_or_default(), term.width());
        };
        if let Some(number) = self.names.get(&node.fingerprint) {
            return format!("t{number}");
        }
        let arguments: Vec<_> = node.arguments.iter().map(|argument| self.encode_term(argument)).collect();
        let name = format!("t{}", self.names.len());
        self.names.insert(node.fingerprint, self.names.len());
        match self.encode_node(term, node, &name, &arguments) {
            Ok(body) => self.bindings.push(format!("(let (({name} {body}))\n")),
            Err(constraint) => self.declare(&name, term, constraint),
        }
        name
    }

    fn encode_uninterpreted(&mut self, name: &str, term: &Term, node: &Node, arguments: &[String]) -> String {
        let widths: Vec<_> = node.arguments.iter().map(Term::width).collect();
        let name = format!("|{name} {widths:?} {}|", term.width());
        if self.functions.insert(name.clone()) {
            let _ = writeln!(
                self.declarations,
                "(declare-fun {name} ({}) {})",
                widths.into_iter().map(format_sort).collect::<Vec<_>>().join(" "),
                format_sort(term.width())
            );
        }
        format!("({name} {})", arguments.join(" "))
    }

    /// Returns the expression for `node`, or as `Err` a constraint on the declared constant `name`.
    fn encode_node(&mut self, term: &Term, node: &Node, name: &str, arguments: &[String]) -> Result<String, String> {
        use Operator::*;
        let (joined_arguments, label) = (arguments.join(" "), format!("{:?}", node.operator));
        Ok(match node.operator {
            _ if self.is_abstract && is_expensive(term) => self.encode_uninterpreted(&label, term, node, arguments),
            // SMT-LIB's `fp.rem` is the IEEE remainder, not C's `fmod`.
            Float(FloatOp::Rem, _) => self.encode_uninterpreted(&label, term, node, arguments),
            Float(op, kind) => return self.encode_float(op, kind, term.width(), name, arguments),
            Variable(_) => {
                self.leaves.push((term.clone(), name.into()));
                return Err("true".into());
            }
            Function(_) => {
                self.leaves.push((term.clone(), name.into()));
                return Err(format!("(= {name} {})", self.encode_uninterpreted(&label, term, node, arguments)));
            }
            Eq => format!("(bvcomp {joined_arguments})"),
            Ult | Slt => format!("(ite (bv{} {joined_arguments}) #b1 #b0)", label.to_lowercase()),
            Concat => format!("(concat {joined_arguments})"),
            Extract(low) => format!("((_ extract {} {low}) {joined_arguments})", low + term.width() - 1),
            SignExtend => format!("((_ sign_extend {}) {joined_arguments})", term.width() - node.arguments[0].width()),
            Ite => format!("(ite (= {} #b1) {} {})", arguments[0], arguments[1], arguments[2]),
            _ => format!("(bv{} {joined_arguments})", label.to_lowercase()),
        })
    }

    fn encode_float(
        &mut self,
        op: FloatOp,
        kind: FloatKind,
        width: u32,
        name: &str,
        arguments: &[String],
    ) -> Result<String, String> {
        self.has_floats = true;
        // z3 cannot round in a format with as many exponent bits as significand bits, so a bf16 is extended to f32.
        let (narrow, widens) = (
            kind,
            kind == FloatKind::BF16 && matches!(op, FloatOp::Round(_) | FloatOp::ToInt(_) | FloatOp::FitsInt(..)),
        );
        let widened: Vec<_> = arguments.iter().map(|bits| format!("(concat {bits} #x0000)")).collect();
        let (kind, arguments) = if widens { (FloatKind::F32, &widened[..]) } else { (kind, arguments) };
        let cast = format_to_float(kind);
        let floats = arguments.iter().map(|bits| format!("({cast} {bits})")).collect::<Vec<_>>().join(" ");
        let (result, value) = match op {
            FloatOp::ToInt(is_signed) => {
                let format_is_exact =
                    |mode| format!("(fp.eq ({} {mode} {name}) {floats})", format_from_int(kind, is_signed));
                return Err(format!(
                    "(=> {} (and {} {}))",
                    format_range_check(kind, is_signed, width, &floats),
                    format_is_exact("RTN"),
                    format_is_exact("RTP")
                ));
            }
            FloatOp::FitsInt(is_signed, bits) => {
                return Ok(format!("(ite {} #b1 #b0)", format_range_check(kind, is_signed, bits, &floats)));
            }
            FloatOp::FromInt(is_signed) => {
                (kind, format!("({} RNE {})", format_from_int(kind, is_signed), arguments[0]))
            }
            FloatOp::Convert(to) => (to, format!("({} RNE {floats})", format_to_float(to))),
            FloatOp::Round(rounding) => {
                let modes =
                    [(Rounding::Even, "RNE"), (Rounding::Away, "RNA"), (Rounding::Up, "RTP"), (Rounding::Down, "RTN")];
                (
                    kind,
                    format!(
                        "(fp.roundToIntegral {} {floats})",
                        modes.iter().find(|mode| mode.0 == rounding).map_or("RTZ", |mode| mode.1)
                    ),
                )
            }
            _ => (kind, format!("(fp.{} RNE {floats})", format!("{op:?}").to_lowercase())),
        };
        let (result, value) =
            if widens { (narrow, format!("({} RNE {value})", format_to_float(narrow))) } else { (result, value) };
        let nan = result.encode(f64::NAN.abs()).0;
        Err(format!(
            "(let ((value {value})) (ite (fp.isNaN value) (= {name} (_ bv{nan} {width})) (= ({} {name}) value)))",
            format_to_float(result)
        ))
    }
}

/// Parses the values in the solver's `answer` to `get-value`, in order.
fn parse_values(answer: &str) -> Vec<BigUint> {
    let words = answer.split(|c: char| c.is_whitespace() || c == '(' || c == ')');
    let parse_value = |word: &str| match word.split_at_checked(2)? {
        ("#x", digits) => BigUint::parse_bytes(digits.as_bytes(), 16),
        ("#b", digits) => BigUint::parse_bytes(digits.as_bytes(), 2),
        ("bv", digits) => BigUint::parse_bytes(digits.as_bytes(), 10),
        _ => None,
    };
    words.filter_map(parse_value).collect()
}
