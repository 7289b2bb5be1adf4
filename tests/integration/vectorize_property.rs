//! Every stage of the vectorizer preserves the semantics of generated loops.

use std::cell::Cell;
use std::fmt::Write;

use crate::support::loops::{INCREMENT, Loop};
use crate::support::property::seeds;
use fastrand::Rng;
use lanefold::check::{Validation, validate};
use lanefold::engine::{Observer, RemarkKind};
use lanefold::ir::{Function, verify};
use lanefold::lang::{Environment, RuleValue};
use lanefold::{Diagnostic, Format, Library, Pipeline, Program, Source};

const RECURRENCE_COUNT: usize = 3;

/// With alias metadata, `%b` overlaps `%a` unless `%apart` is true. Only accesses under that condition claim otherwise.
const OVERLAP: &str = "entry:\n%shifted = getelementptr i32, ptr %a, i64 -1
    %b = select i1 %apart, ptr %other, ptr %shifted\n";
const STORE_METADATA: &str = ", !tbaa !13, !alias.scope !17";
const NO_ALIAS_CLAIMS: [&str; 2] = [", !tbaa !14", ", !noalias !17"];
const METADATA_NODES: &str = r#"!10 = !{!"root"}
    !11 = !{!"first", !10, i64 0}
    !12 = !{!"second", !10, i64 0}
    !13 = !{!11, !11, i64 0}
    !14 = !{!12, !12, i64 0}
    !15 = distinct !{!15}
    !16 = distinct !{!16, !15}
    !17 = !{!16}"#;

/// Writes the body of a loop over `a`, `b` and `c`.
struct Generator {
    rng: Rng,
    ty: &'static str,
    text: String,
    name_count: usize,
    block: String,
    /// The value that each carry has at this point.
    recurrences: [String; RECURRENCE_COUNT],
    /// Whether accesses have alias metadata.
    has_metadata: bool,
}

impl Generator {
    fn pick<'a>(&mut self, items: &[&'a str]) -> &'a str {
        items[self.rng.usize(..items.len())]
    }

    fn name(&mut self, prefix: &str) -> String {
        self.name_count += 1;
        format!("{prefix}{}", self.name_count)
    }

    fn define(&mut self, instruction: String) -> String {
        let name = self.name("%v");
        writeln!(self.text, "{name} = {instruction}").unwrap();
        name
    }

    fn array_element(&mut self, arrays: &[&str]) -> String {
        let index = match self.rng.u8(..10) {
            0 => self.define("sub i64 %n, %i".into()),
            1 => self.define(format!("add i64 %i, {}", self.rng.clone().u8(1..10))),
            2 | 3 => {
                let scaled = self.define(format!("mul i64 %i, {}", 2 + self.name_count % 2));
                self.define(format!("add i64 {scaled}, {}", self.name_count % 3))
            }
            4 if self.rng.bool() => "3".into(),
            _ => "%i".into(),
        };
        format!("{}[{index}]", self.pick(arrays))
    }

    fn value(&mut self, depth: u32) -> String {
        let ty = self.ty;
        match self.rng.u8(if depth == 0 { 0..7 } else { 0..14 }) {
            0..4 => {
                let array_element = self.array_element(&["%b", "%b", "%b", "%a"]);
                self.define(format!("{ty} {array_element}"))
            }
            4 => self.define(format!("trunc i64 %i to {ty}")),
            5 => self.rng.u8(1..9).to_string(),
            6 => format!("%carry{}", self.rng.usize(1..RECURRENCE_COUNT)),
            7 => {
                let (condition, a, b) = (self.condition(), self.value(0), self.value(0));
                self.define(format!("select i1 {condition}, {ty} {a}, {ty} {b}"))
            }
            _ => {
                let (op, a, b) = (
                    self.pick(&["add", "sub", "mul", "and", "or", "xor"]),
                    self.value(depth - 1),
                    self.value(depth - 1),
                );
                self.define(format!("{op} {ty} {a}, {b}"))
            }
        }
    }

    fn condition(&mut self) -> String {
        let (predicate, a, b) = (self.pick(&["slt", "ugt", "sge"]), self.value(0), self.value(0));
        self.define(format!("icmp {predicate} {} {a}, {b}", self.ty))
    }

    fn start(&mut self, block: &str) {
        writeln!(self.text, "{block}:").unwrap();
        self.block = block.into();
    }

    fn branch(&mut self, depth: u32) {
        let (condition, join, before) = (self.condition(), self.name("join"), self.recurrences.clone());
        writeln!(self.text, "br i1 {condition}, label %{join}.a, label %{join}.b").unwrap();
        let [first, second] = ["a", "b"].map(|arm| {
            self.recurrences = before.clone();
            self.start(&format!("{join}.{arm}"));
            (0..self.rng.u8(..3)).for_each(|_| self.statement(depth - 1));
            writeln!(self.text, "br label %{join}").unwrap();
            (self.block.clone(), self.recurrences.clone())
        });
        self.start(&join);
        for index in 0..RECURRENCE_COUNT {
            self.recurrences[index] = self.define(format!(
                "phi {} [ {}, %{} ], [ {}, %{} ]",
                self.ty, first.1[index], first.0, second.1[index], second.0
            ));
        }
    }

    /// Loads `%b[%i]` in both arms of a branch on `%apart`, with a no-alias claim in the arm where that is true.
    fn load_in_both_arms(&mut self) -> String {
        let (join, claim, ty) = (self.name("join"), self.pick(&NO_ALIAS_CLAIMS), self.ty);
        let mut arms = [("apart", claim), ("overlap", ", !tbaa !13")];
        self.rng.shuffle(&mut arms);
        let condition = if arms[0].0 == "apart" { "%apart".into() } else { self.define("xor i1 %apart, true".into()) };
        writeln!(self.text, "br i1 {condition}, label %{join}.{}, label %{join}.{}", arms[0].0, arms[1].0).unwrap();
        let incoming = arms.map(|(arm, metadata)| {
            self.start(&format!("{join}.{arm}"));
            let loaded = self.define(format!("{ty} %b[%i]{metadata}"));
            writeln!(self.text, "br label %{join}").unwrap();
            format!("[ {loaded}, %{join}.{arm} ]")
        });
        self.start(&join);
        self.define(format!("phi {ty} {}", incoming.join(", ")))
    }

    fn statement(&mut self, depth: u32) {
        let ty = self.ty;
        match self.rng.u8(if depth == 0 { 0..7 } else { 0..10 }) {
            0..3 => {
                let value = if self.has_metadata && self.rng.bool() { self.load_in_both_arms() } else { self.value(2) };
                let (address, metadata) =
                    (self.array_element(&["%a", "%c"]), if self.has_metadata { STORE_METADATA } else { "" });
                writeln!(self.text, "{address} = {ty} {value}{metadata}").unwrap();
            }
            3 | 4 => {
                let value = self.value(1);
                self.recurrences[0] = self.define(format!("add {ty} {}, {value}", self.recurrences[0]));
            }
            5 => self.recurrences[1] = self.value(1),
            6 => {
                let value = self.value(0);
                self.recurrences[2] =
                    self.define(format!("call {ty} @llvm.smax.{ty}({ty} {}, {ty} {value})", self.recurrences[2]));
            }
            _ => self.branch(depth),
        }
    }
}

fn generate(seed: u64) -> String {
    let recurrences = std::array::from_fn(|index| format!("%carry{index}"));
    let mut generator = Generator {
        rng: Rng::with_seed(seed),
        ty: "",
        text: String::new(),
        name_count: 0,
        block: "loop".into(),
        recurrences,
        has_metadata: seed.is_multiple_of(3),
    };
    generator.ty = generator.pick(&["i8", "i16", "i32"]);
    (0..generator.rng.u8(1..4)).for_each(|_| generator.statement(2));
    let (ty, [sum, last, maximum]) = (generator.ty, generator.recurrences.clone());
    let mixed = generator.define(format!("xor {ty} {last}, {maximum}"));
    let phis: String = generator
        .recurrences
        .iter()
        .enumerate()
        .map(|(index, next)| format!("%carry{index} = phi {ty} [ {index}, %entry ], [ {next}, %latch ]\n"))
        .collect();
    let params = generator.pick(&["ptr noalias %a, ptr noalias %b, ptr noalias %c", "ptr %a, ptr %b, ptr noalias %c"]);
    let result = format!("{ty} {}", generator.pick(&[&sum, &sum, &mixed]));
    let case = Loop { params, body: &(phis + &generator.text), result: &result, ..INCREMENT };
    if !generator.has_metadata {
        return case.text();
    }
    let params = "ptr %a, ptr %other, ptr noalias %c, i1 %apart";
    Loop { params, module: METADATA_NODES, ..case }.text().replacen("entry:\n", OVERLAP, 1)
}

struct StageValidator<'a> {
    library: &'a Library,
    environment: &'a Environment,
    original: Function,
    stages: &'a Cell<usize>,
}

impl Observer for StageValidator<'_> {
    fn finished(&mut self, stage: &str, function: &Function) -> Result<(), Diagnostic> {
        verify(function)?;
        self.stages.set(self.stages.get() + 1);
        match validate(self.library, self.environment, [&self.original, function], &[], 3)? {
            Validation::Agree(_) => Ok(()),
            Validation::Skipped(reason) => {
                Err(Diagnostic::new(format!("after `{stage}`, nothing could be compared: {reason}")))
            }
            Validation::Differ(counterexample) => {
                Err(Diagnostic::new(format!("after `{stage}`, {}\n{function}", counterexample.problem)))
            }
        }
    }
}

#[test]
fn every_stage_preserves_semantics() {
    let (library, stages, mut vectorized_count) = (lanefold::library(), Cell::new(0), 0);
    let count = seeds(120).count() as u64;
    for seed in seeds(120) {
        let (text, mut rng) = (generate(seed), Rng::with_seed(seed));
        let (name, tail) = (
            *rng.choice(&["sse2", "avx2", "sve", "rvv"]).unwrap(),
            *rng.choice(&["scalar", "epilogue", "mask", "lane_mask", "lane_mask_control", "evl"]).unwrap(),
        );
        let settings = [
            ("vector_width", RuleValue::int(1 << rng.u8(1..3))),
            ("scalable_width", (["sve", "rvv"].contains(&name) && rng.bool()).into()),
            ("interleave_count", RuleValue::int(rng.u8(1..4))),
            ("tail_style", tail.into()),
        ];
        let target = library.find_target(name).unwrap();
        let pipeline = Pipeline::new(&library, ["vectorize"]).unwrap().with_target(target);
        let pipeline = settings
            .iter()
            .fold(pipeline, |pipeline, (name, value)| pipeline.with_setting(name, value.clone()).unwrap());
        let mut program = Program::parse(&library, Source::new("loop.ll", &*text), Format::Llvm)
            .unwrap_or_else(|error| panic!("{error}"));
        let environment = pipeline.engine(&program).environment(Some(target)).unwrap();
        let create_validator = |original: &Function| StageValidator {
            library: &library,
            environment: &environment,
            original: original.clone(),
            stages: &stages,
        };
        let stats = pipeline
            .run_observed(&mut program, create_validator)
            .unwrap_or_else(|error| panic!("seed {seed}, {name}, {settings:?}: {error}\n{text}"));
        vectorized_count += u64::from(stats.remarks[0].kind == RemarkKind::Passed);
    }
    assert!(
        vectorized_count > count / 2 && stages.get() as u64 > 15 * vectorized_count,
        "{vectorized_count} loops, {stages:?} stages"
    );
}
