//! The `vectorize` command.

use std::path::{Path, PathBuf};

use clap::Args;
use clap::builder::RangedI64ValueParser;
use lanefold::engine::{Remark, RemarkKind, Stats};
use lanefold::ir::ElementCount;
use lanefold::lang::RuleValue;
use lanefold::vectorize::{describe, to_yaml};
use lanefold::{Loader, Part, Pipeline, Source};

use crate::cli::cc::jump_threading;
use crate::cli::messages::Message;
use crate::cli::options::MLIR_LOWERING;
use crate::cli::overwrite::OutputFile;
use crate::cli::transform::Transform;
use crate::cli::{Failure, Outcome, files};

#[derive(Args)]
pub struct Vectorize {
    /// The lanes of a vector, such as 4 or vscalex4 [default: by the target's costs]
    #[arg(long, value_name = "N|vscalexN", value_parser = parse_width)]
    width: Option<ElementCount>,
    /// How many vectors one iteration of the vector loop works on
    #[arg(long, value_name = "N", value_parser = RangedI64ValueParser::<u32>::from(1..=16))]
    interleave: Option<u32>,
    /// What runs the iterations that do not fill a vector
    #[arg(long, value_name = "STYLE", value_parser = ["scalar", "epilogue", "mask", "lane-mask", "lane-mask-control", "evl"])]
    tail: Option<String>,
    /// Take only the loops that a hint marks for vectorizing
    #[arg(long)]
    only_forced: bool,
    /// Call a vector math library: libmvec, or a rule file
    #[arg(long, value_name = "NAME|FILE")]
    veclib: Option<PathBuf>,
    /// Say what became of each loop: for a person on standard error with -, in LLVM's format to a .yaml file
    #[arg(long, value_name = "FILE")]
    remarks: Option<PathBuf>,
    #[command(flatten)]
    transform: Transform,
}

fn parse_width(text: &str) -> Result<ElementCount, &'static str> {
    let (count, scalable) = text.strip_prefix("vscalex").map_or((text, false), |count| (count, true));
    let min = count.parse().ok().filter(|min: &u32| min.is_power_of_two() && *min <= 256);
    min.map(|min| ElementCount { min, scalable }).ok_or("a width is a power of two up to 256, perhaps after `vscalex`")
}

impl Vectorize {
    /// These options as `cc` applies them.
    pub fn into_wrapped(mut self) -> Vectorize {
        self.transform.is_wrapped = true;
        self
    }

    pub fn has_remarks(&self) -> bool {
        self.remarks.is_some()
    }

    /// The outputs other than `-o`.
    pub fn list_side_outputs(&self) -> Vec<OutputFile<'_>> {
        self.transform.list_side_outputs(self.remarks.as_deref())
    }

    pub fn run(&self) -> Outcome<Stats> {
        let add = |loader: &mut Loader| {
            loader.library.add_pass(jump_threading::create_pass());
            match &self.veclib {
                Some(file) if file.extension().is_some() => Ok(loader.load(file).map(|_| ())?),
                Some(name) => loader.load_vector_library(&name.to_string_lossy()).map(|_| ()).map_err(Failure::Usage),
                None => Ok(()),
            }
        };
        let settings = [
            ("vector_width", self.width.map(|width| RuleValue::int(width.min))),
            ("scalable_width", self.width.map(|width| width.scalable.into())),
            ("interleave_count", self.interleave.map(RuleValue::int)),
            ("tail_style", self.tail.as_ref().map(|tail| tail.replace('-', "_").as_str().into())),
            ("only_forced", self.only_forced.then_some(true.into())),
        ];
        let passes = |library| {
            let mut given = settings.into_iter().filter_map(|(name, value)| Some((name, value?)));
            let preparation = Pipeline::new(library, [MLIR_LOWERING]).map(|_| MLIR_LOWERING).ok();
            let cleanup = self.transform.is_wrapped.then_some(jump_threading::PASS_NAME);
            given.try_fold(
                Pipeline::new(library, preparation.into_iter().chain(["vectorize"]).chain(cleanup))?,
                |pipeline, (name, value)| pipeline.with_setting(name, value),
            )
        };
        self.transform.convert(Some(Part::Vectorizer), add, passes, self.remarks.as_deref())
    }
}

fn message(remark: &Remark, input: &Source) -> Message {
    let (file, line) = remark.get_location(input);
    let fields = serde_json::json!({
        "type": "remark", "verdict": <&str>::from(remark.kind), "name": remark.name,
        "function": remark.function, "message": remark.message, "file": file, "line": line,
    });
    Message::new(describe(remark, input), fields)
}

/// Writes `remarks` to `path`. A marked loop that stays scalar is reported in any case, with its reasons.
pub fn report(remarks: &[Remark], input: &Source, path: Option<&Path>) -> Outcome {
    let has_firing_test = path.is_some_and(|path| path.as_os_str() == "-");
    Remark::group_by_subject(remarks)
        .filter(|about| has_firing_test || about[0].kind == RemarkKind::Failure)
        .flatten()
        .for_each(|it| message(it, input).print_to_stderr());
    let Some(path) = path.filter(|_| !has_firing_test) else { return Ok(()) };
    let is_yaml = path.extension().is_some_and(|it| it.eq_ignore_ascii_case("yaml") || it.eq_ignore_ascii_case("yml"));
    let text = |remark| if is_yaml { to_yaml(remark) } else { describe(remark, input) + "\n" };
    files::write(path, |out| Ok(out.write_all(remarks.iter().map(text).collect::<String>().as_bytes())?))
}
