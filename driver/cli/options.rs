//! The options that several commands share: which rules, which target and which program.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use lanefold::lang::{RuleValue, TargetId};
use lanefold::{Diagnostic, Driver, Format, Loader, Part, Pipeline, Source};

use crate::cli::{Failure, Outcome};

/// The pipeline that turns MLIR's ops into built-in ones. Only a library with MLIR's dialects has it.
pub const MLIR_LOWERING: &str = "lower_mlir";

#[derive(Args)]
pub struct Rules {
    /// Load a file of rules, dialects and targets
    #[arg(long = "rules", value_name = "FILE")]
    pub files: Vec<PathBuf>,
}

impl Rules {
    /// Loads the files on top of the whole built-in library. `has_mlir` is as for [`Rules::load_with`].
    pub fn load(&self, has_mlir: bool) -> Outcome<Loader> {
        self.load_with(Part::ALL, (has_mlir, None), |_| Ok(()), |_| Ok(())).map(|loaded| loaded.0)
    }

    /// Loads the files between what `before` and `after` load. A small run is mostly start-up, so the built-in parts beyond
    /// `parts` load only if a file needs them. The same holds for MLIR's dialects, unless `has_mlir`: they are then left
    /// out only if a file declares their ops itself. `only_program` is a text that is all that needs them.
    pub fn load_with<T>(
        &self,
        parts: &[Part],
        (has_mlir, only_program): (bool, Option<&str>),
        before: impl Fn(&mut Loader) -> Outcome,
        after: impl Fn(&mut Loader) -> Outcome<T>,
    ) -> Outcome<(Loader, T)> {
        let load = |parts, has_mlir: bool| {
            let library = lanefold::library_of(parts);
            let mut loader = Loader::new(match only_program.filter(|_| parts != Part::ALL && self.files.is_empty()) {
                _ if !has_mlir => library,
                Some(text) => lanefold::with_mlir_for(library, text),
                None => lanefold::with_mlir(library),
            });
            before(&mut loader)?;
            self.files.iter().try_for_each(|path| loader.load(path).map(|_| ()))?;
            after(&mut loader).map(|value| (loader, value))
        };
        let load_any = |has_mlir| match load(parts, has_mlir) {
            Err(_) if parts != Part::ALL => load(Part::ALL, has_mlir),
            result => result,
        };
        load_any(has_mlir).or_else(|first| load_any(!has_mlir).map_err(|second| first.choose_load_failure(second)))
    }
}

#[derive(Args)]
pub struct Target {
    /// A built-in target, one from --rules, or a target file [default: from the module's triple and features]
    #[arg(long, value_name = "NAME|FILE")]
    target: Option<PathBuf>,
    /// Keep the evl of vp ops, discard it where that is safe, or fold it into the mask
    #[arg(long, value_parser = ["legal", "discard", "fold"])]
    vp_evl: Option<String>,
    /// Keep vp ops, or convert them
    #[arg(long, value_parser = ["legal", "convert"])]
    vp_op: Option<String>,
    /// The vscale at which a target without scalable vectors runs them
    #[arg(long, value_name = "N", value_parser = parse_vscale)]
    pub vscale: Option<u32>,
    /// Overrule one of the target's settings
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_setting)]
    set: Vec<(String, RuleValue)>,
}

pub fn parse_vscale(text: &str) -> Result<u32, &'static str> {
    lanefold::check_vscale(text.parse().unwrap_or(0))
}

fn parse_setting(text: &str) -> Result<(String, RuleValue), &'static str> {
    let (name, value) = text.split_once('=').ok_or("a setting is NAME=VALUE")?;
    let rule_value = value
        .parse()
        .map(RuleValue::Bool)
        .or_else(|_| value.parse::<i64>().map(RuleValue::int))
        .unwrap_or_else(|_| value.into());
    Ok((name.into(), rule_value))
}

/// The target called `name`, or the last one in the file of that name.
pub fn find_target(name: &Path, loader: &mut Loader) -> Outcome<TargetId> {
    match loader.library.find_target(&name.to_string_lossy()) {
        Ok(target) => Ok(target),
        Err(error) if name.extension().is_none() && name.components().count() == 1 && !name.is_file() => {
            Err(Failure::Usage(error))
        }
        Err(_) => {
            let (file, library) = (loader.load(name)?, &loader.library);
            let missing =
                || Diagnostic::at(Default::default(), "this file defines no target").in_source(library.source(file));
            Ok(library.targets().rfind(|&id| library.target(id).location.file == file).ok_or_else(missing)?)
        }
    }
}

impl Target {
    pub fn load(&self, loader: &mut Loader) -> Outcome<Option<TargetId>> {
        self.target.as_ref().map(|name| find_target(name, loader)).transpose()
    }

    /// `pipeline` with `target` and the settings.
    pub fn configure<'a>(&self, mut pipeline: Pipeline<'a>, target: Option<TargetId>) -> Outcome<Pipeline<'a>> {
        let word = |word: &Option<String>| word.as_deref().map(RuleValue::from);
        let named = [
            ("vp_evl", word(&self.vp_evl)),
            ("vp_op", word(&self.vp_op)),
            ("known_vscale", self.vscale.map(RuleValue::int)),
        ];
        let named = named.into_iter().filter_map(|(name, value)| Some((name, value?)));
        for (name, value) in self.set.iter().map(|(name, value)| (name.as_str(), value.clone())).chain(named) {
            pipeline = pipeline.with_setting(name, value).map_err(Failure::Usage)?;
        }
        Ok(target.into_iter().fold(pipeline, Pipeline::with_target))
    }
}

#[derive(Args)]
pub struct Drivers {
    /// How rules are applied outside conversion; with egraph, legalize and vectorize also simplify
    #[arg(long, value_name = "greedy|egraph", default_value_t)]
    pub driver: Driver,
    /// Apply the built-in simplifier: first in opt, and otherwise just before legalizing
    #[arg(long)]
    pub simplify: bool,
}

impl Drivers {
    /// Whether the simplifier runs before a conversion.
    pub fn simplifies(&self) -> bool {
        self.simplify || self.driver == Driver::Egraph
    }

    pub fn configure<'a>(&self, pipeline: Pipeline<'a>) -> Pipeline<'a> {
        if self.simplifies() { pipeline.with_simplifier() } else { pipeline }.with_driver(self.driver)
    }
}

#[derive(Args)]
pub struct Input {
    /// The program: a .ll, .lf or .mlir file, or - for standard input
    #[arg(value_name = "IN")]
    pub path: PathBuf,
    /// The format of the input [default: by its extension, or else by its first word]
    #[arg(long, value_name = "ll|lf|mlir")]
    from: Option<Format>,
}

/// Whether a program may hold MLIR's ops: it is in MLIR, or in `.lf` and was read from MLIR.
pub fn is_from_mlir((source, format): &(Arc<Source>, Format)) -> bool {
    let is_marked = |line: &str| line.starts_with("module") && line.contains("mlir");
    *format == Format::Mlir || *format == Format::Lanefold && source.text().lines().take(8).any(is_marked)
}

impl Input {
    /// Returns the input at `path`, with the same options.
    pub fn with_path(&self, path: &std::path::Path) -> Input {
        Input { path: path.into(), from: self.from }
    }

    pub fn read(&self) -> Outcome<(Arc<Source>, Format)> {
        let source = lanefold::read_source(&self.path)?;
        let format = self.from.unwrap_or_else(|| Format::of_source(&source));
        Ok((source, format))
    }
}
