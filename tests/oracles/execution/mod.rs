//! Compiled code agrees with the interpreter.
//!
//! Each test draws instances of ops, compiles them into one program, and runs it and the interpreter on the same
//! inputs. Plain ops go to clang as they are, which tests the interpreter against LLVM. Predicated ops are legalized
//! first, which tests the lowerings against the interpreter. To sweep wider, set `LANEFOLD_SEED` to another seed and
//! `LANEFOLD_DRAWS` to the number of instances of each op.

mod case;
mod inputs;
mod machine;
mod run;

use fastrand::Rng;
use lanefold::ir::{ElementCount, Type};
use lanefold::lang::{RuleValue, Sampler};
use lanefold::{Format, Library, Pipeline, Program, Source};

use case::Case;
use machine::{Machine, VSCALE};
use run::Run;

const FIXED_LANES: [u32; 7] = [1, 2, 3, 4, 7, 8, 16];
const SCALABLE_LANES: [u32; 4] = [1, 2, 4, 8];
/// There is no `bf16`: LLVM rounds to it by a call that GCC's runtime lacks before version 13.
const LANE_TYPES: [&str; 12] = ["i1", "i4", "i8", "i16", "i24", "i32", "i32", "i64", "i128", "f16", "f32", "f64"];
/// The maximum number of rejected samples per accepted one.
const MAX_ATTEMPTS_PER_SAMPLE: usize = 5000;
/// The maximum number of runs per instance, and the minimum below which it is discarded.
const MAX_RUNS: usize = 16;
const MIN_RUNS: usize = 4;

#[test]
fn plain_ops() {
    let is_plain = |name: &str| {
        (name.starts_with("scalar.") || name.starts_with("vector."))
            && !["scalar.vscale", "scalar.scratch", "scalar.memo", "vector.speculative_load"].contains(&name)
    };
    Suite {
        target: None,
        machine: &machine::X86_64_UNLEGALIZED,
        covers: is_plain,
        sample_count: 6,
        min_total_runs: 12_000,
    }
    .check();
}

#[test]
fn scalar() {
    check_legalized_ops("scalar", &machine::X86_64);
}

#[test]
fn sse2() {
    check_legalized_ops("sse2", &machine::X86_64);
}

#[test]
fn avx2() {
    check_legalized_ops("avx2", &machine::X86_64_V3);
}

/// Few hosts have AVX-512, and qemu lacks it, so LLVM compiles this target's output for AVX2.
#[test]
fn avx512() {
    check_legalized_ops("avx512", &machine::X86_64_V3);
}

#[test]
fn neon() {
    check_legalized_ops("neon", &machine::NEON);
}

#[test]
fn sve() {
    check_legalized_ops("sve", &machine::SVE);
}

#[test]
fn rvv() {
    check_legalized_ops("rvv", &machine::RVV);
}

/// Runs the GPU target's lowerings on the host.
#[test]
fn gpu() {
    check_legalized_ops("gpu", &machine::X86_64);
}

fn check_legalized_ops(target: &'static str, machine: &'static Machine) {
    let covers = |name: &str| name.starts_with("vp.") || name.starts_with("masked.") || name == "scalar.vscale";
    Suite { target: Some(target), machine, covers, sample_count: 3, min_total_runs: 4_000 }.check();
}

struct Suite {
    /// The legalization target, if any.
    target: Option<&'static str>,
    machine: &'static Machine,
    covers: fn(&str) -> bool,
    /// The number of instances to sample per op.
    sample_count: u64,
    min_total_runs: usize,
}

impl Suite {
    fn check(&self) {
        let library = lanefold::library();
        let cases = self.generate_cases(&library);
        let runs = cases.iter().map(|(_, runs)| runs.len()).sum::<usize>();
        assert!(runs >= self.min_total_runs, "only {runs} runs have something to compare");

        let outputs = self.machine.execute(&self.build_module(&library, &cases), &cases);
        let mut outputs = outputs.iter();
        let mut failures = Vec::new();
        for (case, runs) in &cases {
            let differences: Vec<_> =
                runs.iter().zip(&mut outputs).filter_map(|(run, output)| run.find_difference(case, output)).collect();
            failures.extend(differences.into_iter().next());
        }
        assert!(failures.is_empty(), "{} of {} differ:\n\n{}", failures.len(), cases.len(), failures.join("\n\n"));
        println!("{runs} runs of {} functions agree", cases.len());
    }

    fn generate_cases(&self, library: &Library) -> Vec<(Case, Vec<Run>)> {
        // Each target gets a different seed.
        let salt = self.target.unwrap_or_default().bytes().fold(0, |salt, byte| salt << 8 | u64::from(byte));
        let mut rng = Rng::with_seed(read_env_number("LANEFOLD_SEED", 0) ^ salt << 16);
        let mut sampler = Sampler::new(library, rng.u64(..));
        sampler.lanes = FIXED_LANES.map(ElementCount::fixed).into();
        if self.target.is_some() {
            sampler.lanes.extend(SCALABLE_LANES.map(|min| ElementCount { min, scalable: true }));
        }
        sampler.scalars = LANE_TYPES.into_iter().filter_map(Type::from_word).chain([0, 1].map(Type::ptr)).collect();

        let sample_count = read_env_number("LANEFOLD_DRAWS", self.sample_count) as usize;
        let mut cases = Vec::new();
        let is_selected = |name| (self.covers)(name) && !self.machine.unsupported_ops.contains(&name);
        for &opcode in library.registry.ops().iter().filter(|opcode| is_selected(opcode.name())) {
            let previous_count = cases.len();
            let sampled =
                (0..sample_count * MAX_ATTEMPTS_PER_SAMPLE).filter_map(|_| sampler.op(opcode)).filter_map(Case::new);
            let with_runs = sampled.filter(|case| (self.machine.supports_case)(case)).filter_map(|case| {
                let program = parse(library, case.build_interpreted_function());
                let runs = (0..4 * MAX_RUNS).filter_map(|_| Run::generate(library, &program, &case, &mut rng));
                let runs: Vec<_> = runs.take(MAX_RUNS).collect();
                (runs.len() >= MIN_RUNS).then_some((case, runs))
            });
            cases.extend(with_runs.take(sample_count));
            assert!(cases.len() > previous_count, "no instance of `{opcode}` has a defined result");
        }
        cases
    }

    /// The cases as LLVM IR, named `@f0`, `@f1` and so on.
    fn build_module(&self, library: &Library, cases: &[(Case, Vec<Run>)]) -> String {
        let mut text = format!("> target triple = \"{}\"\n", self.machine.triple);
        text.extend(
            cases.iter().enumerate().map(|(index, (case, _))| case.build_compiled_function(&format!("f{index}"))),
        );
        let mut program = parse(library, text);
        if let Some(target) = self.target {
            let target = library.find_target(target).unwrap();
            let mut pipeline = Pipeline::new(library, ["legalize"]).unwrap().with_target(target);
            if !self.machine.is_scalable {
                pipeline = pipeline.with_setting("known_vscale", RuleValue::int(VSCALE)).unwrap();
            }
            pipeline.run(&mut program).unwrap_or_else(|error| panic!("{error}"));
        }
        program.print(library, Format::Llvm).unwrap_or_else(|error| panic!("{error}"))
    }
}

fn parse(library: &Library, text: String) -> Program {
    Program::parse(library, Source::new("case.lf", text), Format::Lanefold).unwrap_or_else(|error| panic!("{error}"))
}

fn read_env_number(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |text| text.parse().expect("a number"))
}
