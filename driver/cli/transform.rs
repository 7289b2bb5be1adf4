//! The commands that read a program, rewrite it and write it: `legalize`, `opt` and the most of `vectorize`.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use lanefold::engine::Stats;
use lanefold::lang::{Stage, TargetId};
use lanefold::{Diagnostic, Format, Library, Loader, Part, Pipeline, Program, Source};

use crate::cli::options::{Drivers, Input, Rules, Target, is_from_mlir};
use crate::cli::overwrite::{OutputFile, check_side_outputs};
use crate::cli::watch::Watch;
use crate::cli::{Failure, Outcome, files, print_status};

#[derive(Args)]
#[command(mut_arg("path", |path| path.required(false).default_value("-")))]
pub struct Transform {
    #[command(flatten)]
    input: Input,
    /// Where to write the result; its extension picks the format
    #[arg(short, long, value_name = "OUT", default_value = "-")]
    output: PathBuf,
    /// The format of the output [default: by its extension, or else the input's]
    #[arg(long, value_name = "ll|lf|mlir")]
    to: Option<Format>,
    #[command(flatten)]
    rules: Rules,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    drivers: Drivers,
    /// Keep the ops that cannot be legalized, instead of reporting them
    #[arg(long)]
    partial: bool,
    /// Print what each rule did to standard error
    #[arg(long)]
    stats: bool,
    /// The number of threads [default: one for each core]
    #[arg(short = 'j', long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    #[command(flatten)]
    watch: Watch,
    /// Whether `cc` runs it. It then changes only the functions with a vectorized loop, and warns only on request.
    #[arg(skip)]
    pub is_wrapped: bool,
}

#[derive(Args)]
pub struct Opt {
    /// The pipelines, primitives and rule sets to run, in order [default: the rules of --rules, greedily]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    passes: Vec<String>,
    #[command(flatten)]
    transform: Transform,
}

impl Opt {
    pub fn run(&self) -> Outcome {
        let drivers = &self.transform.drivers;
        let passes = |library| {
            let named = drivers
                .simplify
                .then_some(lanefold_rules::SIMPLIFY)
                .into_iter()
                .chain(self.passes.iter().map(|name| name.trim()));
            let mut stages = Pipeline::new(library, named)?.stages().to_vec();
            stages.extend(self.passes.is_empty().then(|| Stage::Greedy(Vec::new())));
            Ok(Pipeline::of_stages(library, stages).with_driver(drivers.driver))
        };
        let parts = if self.passes.is_empty() && !drivers.simplify { &[] } else { Part::ALL };
        let input = self.transform.input.read()?;
        // MLIR's generic form needs no declarations to pass through, and then keeps its constants where they are.
        let is_generic = || ["\"builtin.module\"(", "\"func.func\"("].iter().any(|op| input.0.text().contains(op));
        let has_mlir = is_from_mlir(&input) && !(parts.is_empty() && input.1 == Format::Mlir && is_generic());
        let to = self.transform.get_output_format().unwrap_or(input.1);
        self.transform
            .run(self.transform.loader(parts, (has_mlir, None), |_| Ok(()))?, (input, to), passes, None)
            .map(|_| ())
    }
}

impl Transform {
    pub fn legalize(&self) -> Outcome {
        self.convert(None, |_| Ok(()), |library| Pipeline::new(library, ["legalize"]), None).map(|_| ())
    }

    /// Runs passes that end in a conversion. They need `part` of the library, and what `add` loads.
    pub fn convert(
        &self,
        part: Option<Part>,
        add: impl Fn(&mut Loader) -> Outcome,
        passes: impl FnOnce(&'static Library) -> Result<Pipeline<'static>, Diagnostic>,
        remarks: Option<&Path>,
    ) -> Outcome<Stats> {
        let parts: Vec<_> = part.into_iter().chain(self.drivers.simplifies().then_some(Part::Simplifier)).collect();
        let input = self.input.read()?;
        let (loader, target) = self.loader(&parts, (is_from_mlir(&input), Some(input.0.text())), add)?;
        // The built-in lowerings leave ops that MLIR cannot spell.
        let is_lowered = input.1 == Format::Mlir && loader.list_paths().next().is_none();
        let to = self.get_output_format().unwrap_or(if is_lowered { Format::Llvm } else { input.1 });
        self.run((loader, target), (input, to), |library| Ok(self.drivers.configure(passes(library)?)), remarks)
    }

    fn get_output_format(&self) -> Option<Format> {
        self.to.or_else(|| Format::of_path(&self.output))
    }

    fn loader(
        &self,
        parts: &[Part],
        mlir: (bool, Option<&str>),
        add: impl Fn(&mut Loader) -> Outcome,
    ) -> Outcome<(Loader, Option<TargetId>)> {
        self.rules.load_with(parts, mlir, add, |loader| self.target.load(loader))
    }

    /// The outputs other than `-o`.
    pub fn list_side_outputs<'a>(&'a self, remarks: Option<&'a Path>) -> Vec<OutputFile<'a>> {
        // `--remarks -` is standard error.
        let remarks = remarks.filter(|path| !files::is_standard(path));
        let options = [("--remarks", remarks), ("--report", self.watch.report.as_deref())];
        options.into_iter().filter_map(|(option, path)| Some(OutputFile { option, path: path? })).collect()
    }

    /// Only `-o` may replace an input, and only the program.
    fn check_outputs(&self, loader: &Loader, remarks: Option<&Path>) -> Outcome {
        let (output, side_outputs) = (OutputFile { option: "-o", path: &self.output }, self.list_side_outputs(remarks));
        let rule_paths: Vec<_> = loader.list_paths().collect();
        output.check_inputs(&rule_paths, "a rule file")?;
        for side_output in &side_outputs {
            side_output.check_inputs(&rule_paths, "a rule file")?;
            side_output.check_distinct(&output)?;
        }
        check_side_outputs(&side_outputs, &[&self.input.path], "the input")
    }

    fn run(
        &self,
        (loader, target): (Loader, Option<TargetId>),
        ((source, from), to): ((Arc<Source>, Format), Format),
        passes: impl FnOnce(&'static Library) -> Result<Pipeline<'static>, Diagnostic>,
        remarks: Option<&Path>,
    ) -> Outcome<Stats> {
        self.check_outputs(&loader, remarks)?;
        // The process ends soon, and sooner if it does not take the library apart.
        let library = &Box::leak(Box::new(loader)).library;
        let pipeline =
            self.target.configure(passes(library).map_err(Failure::Usage)?, target)?.with_partial(self.partial);
        let pipeline = self.threads.into_iter().fold(pipeline, Pipeline::with_threads);
        let pipeline = if self.is_wrapped { pipeline.with_vectorized_only() } else { pipeline };
        let stats = files::write(&self.output, |out| {
            let stats = if self.watch.is_on() {
                let mut program = Program::parse(library, source.clone(), from)?;
                let stats = self.watch.run(library, &pipeline, &mut program)?;
                out.write_all(program.print(library, to)?.as_bytes())?;
                stats
            } else {
                pipeline.stream(&source, from, to, out)?
            };
            if !self.is_wrapped || remarks.is_some() {
                stats.collect_warnings(library).iter().for_each(crate::cli::report);
                crate::cli::vectorize::report(&stats.remarks, &source, remarks)?;
            }
            Ok(stats)
        })?;
        if self.stats {
            print_status(stats.format_table(library).trim_end());
        }
        Ok(stats)
    }
}
