//! Translation validation: the `prove` command, `--prove`, and the options that they share with `check`.

use std::env::var_os;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use lanefold::check::{FunctionProof, ProofOptions};
use lanefold::ir::Function;
use lanefold::{Diagnostic, FunctionPair, Library, Pipeline, Program, SolverProgram};
use rayon::prelude::*;
use serde_json::json;

use crate::cli::messages::Message;
use crate::cli::options::{Input, Rules};
use crate::cli::test::{Effort, print_summary};
use crate::cli::validate::locate_fault;
use crate::cli::{Failure, Outcome};

#[derive(Args)]
#[command(next_help_heading = "Proofs")]
pub struct ProverOptions {
    #[command(flatten)]
    effort: Effort,
    /// Validate loops up to this trip count [default: two vector iterations, the epilogue and the remainder]
    #[arg(long, value_name = "N")]
    trip_count: Option<u16>,
    /// The command of an SMT solver that reads standard input
    #[arg(long, value_name = "COMMAND", default_value = "z3")]
    solver: String,
    /// A timeout for one solver query [default: none, since work limits apply]
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<u32>,
    /// The directory that caches proofs [default: lanefold in the user's cache directory]
    #[arg(long, value_name = "DIRECTORY")]
    cache: Option<PathBuf>,
    /// Neither read nor write the cache
    #[arg(long, conflicts_with = "cache")]
    no_cache: bool,
}

impl ProverOptions {
    pub fn get_proof_options(&self) -> ProofOptions {
        ProofOptions { effort: self.effort.effort, seed: self.effort.seed, trip_count: self.trip_count.map(u32::from) }
    }

    pub fn check_cache_path(&self) -> Outcome {
        let Some(path) = self.cache.as_ref().filter(|path| path.is_file()) else { return Ok(()) };
        Err(Failure::Usage(Diagnostic::new(format!("`--cache` takes a directory, but `{}` is a file", path.display()))))
    }

    pub fn create_solver(&self) -> Outcome<SolverProgram> {
        self.check_cache_path()?;
        let cache_root =
            || var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".cache")));
        let mut solver = SolverProgram::new(&self.solver)?;
        solver.timeout = self.timeout.map(|seconds| Duration::from_secs(seconds.into()));
        solver.cache = self.cache.clone().or_else(|| Some(cache_root()?.join("lanefold"))).filter(|_| !self.no_cache);
        Ok(solver)
    }

    /// Proves each of `pairs`, and passes its verdict to `print` when it is known.
    fn prove_pairs(
        &self,
        library: &Library,
        pairs: &[FunctionPair],
        print: impl Fn(Message) + Sync,
    ) -> Outcome<Vec<FunctionProof>> {
        let (solver, options) = (self.create_solver()?, self.get_proof_options());
        let prove_pair = |pair: &FunctionPair| {
            let (proof, verdict, detail) = pair.prove(library, &solver, &options);
            let name = &pair.functions[0].name;
            let fields = json!({ "type": "proof", "function": name, "verdict": verdict.to_string(), "detail": detail });
            print(Message::new(format!("{verdict:8}@{name}  ({detail})"), fields));
            proof
        };
        Ok(pairs.par_iter().with_max_len(1).map(prove_pair).collect())
    }

    /// Proves that each function of `program` refines its counterpart in `originals`, the input of `pipeline`.
    pub fn prove_program(
        &self,
        originals: &[Function],
        library: &Library,
        pipeline: &Pipeline,
        program: &Program,
    ) -> Outcome {
        let callees = FunctionPair::list_callees(originals, program);
        let pairs = FunctionPair::collect(&callees, pipeline, program)?;
        let (proofs, mut errors) = (self.prove_pairs(library, &pairs, Message::print_to_stderr)?, Vec::new());
        for (pair, proof) in pairs.iter().zip(proofs) {
            if let FunctionProof::Refuted(counterexample) = proof {
                errors.extend(locate_fault(library, pipeline, program, pair, &counterexample)?);
            }
        }
        if errors.is_empty() { Ok(()) } else { Err(program.located(errors).into()) }
    }
}

#[derive(Args)]
#[command(mut_arg("path", |path| path.value_name("BEFORE").index(1)))]
pub struct Prove {
    #[command(flatten)]
    before: Input,
    /// The program that must refine it
    #[arg(value_name = "AFTER", index = 2)]
    after: PathBuf,
    /// Take only this function
    #[arg(long, value_name = "NAME")]
    function: Option<String>,
    #[command(flatten)]
    rules: Rules,
    #[command(flatten)]
    prover: ProverOptions,
}

impl Prove {
    pub fn run(&self) -> Outcome {
        let inputs = [self.before.read()?, self.before.with_path(&self.after).read()?];
        let library = &self.rules.load(inputs.iter().any(crate::cli::options::is_from_mlir))?.library;
        let [before, after] = inputs.map(|(source, format)| Program::parse(library, source, format));
        let (before, after) = (before?, after?);
        let callees: Vec<_> = before.module.functions().collect();
        let pairs = FunctionPair::match_programs(library, [&before, &after], &callees, self.function.as_deref())?;
        let proofs = self.prover.prove_pairs(library, &pairs, |message| _ = message.print())?;
        let describe_problem = |(pair, proof): (&FunctionPair, &FunctionProof)| {
            Some(Message::of(&pair.describe_failure(proof)?.in_source(after.source()), ""))
        };
        let problems: Vec<_> = pairs.iter().zip(&proofs).filter_map(describe_problem).collect();
        let fields = json!({ "type": "summary", "functions": pairs.len(), "problems": problems.len() });
        let summary = Message::new(format!("{} function(s); {} problem(s)", pairs.len(), problems.len()), fields);
        print_summary(problems, summary)
    }
}
