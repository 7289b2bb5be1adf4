//! Discovering and loading rule files for testing and proving.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lanefold_check::{TestFailure, test_rule};
use lanefold_ir::Diagnostic;
use lanefold_lang::{FileId, Library, RuleId, RuleKind, TargetId};
use libtest_mimic::{Arguments, Trial};

use crate::{Loader, read_source};

/// One rule file, loaded in isolation with its imports.
#[derive(Clone)]
pub struct RuleFile {
    /// The library that contains the file.
    pub library: Arc<Library>,
    /// The file's id in `library`.
    pub file: FileId,
    /// The file's path.
    pub path: PathBuf,
}

/// Returns the relative paths of the built-in rule files, in load order.
fn built_in_paths(has_mlir: bool) -> impl Iterator<Item = &'static str> {
    let mlir = if has_mlir { lanefold_rules::MLIR } else { &[] };
    let paths = lanefold_rules::all().map(|file| file.0).chain(lanefold_rules::TESTS);
    paths.chain(mlir.iter().map(|file| file.0)).chain(has_mlir.then_some(lanefold_rules::MLIR_TESTS))
}

/// Returns the root directory of the copy of the built-in files that contains `path`, if the copy is complete.
fn find_built_in_root(path: &Path, has_mlir: bool) -> Option<&Path> {
    let relative = built_in_paths(has_mlir).find(|relative| path.ends_with(relative))?;
    let root = path.ancestors().nth(Path::new(relative).components().count())?;
    built_in_paths(has_mlir).all(|relative| root.join(relative).is_file()).then_some(root)
}

/// The `.rules` and `.target` files under the directory `path`, or else `path` itself.
pub fn find_rule_files(path: &Path) -> Result<Vec<PathBuf>, Diagnostic> {
    let is_rules = |path: &Path| {
        path.extension().is_some_and(|extension| {
            extension.eq_ignore_ascii_case("rules") || extension.eq_ignore_ascii_case("target")
        })
    };
    let entries = walkdir::WalkDir::new(path).sort_by_file_name().into_iter().collect::<Result<Vec<_>, _>>();
    let entries = entries.map_err(|error| {
        Diagnostic::new(format!("cannot read {}: {}", path.display(), std::io::Error::from(error).kind()))
    })?;
    let files: Vec<_> = entries
        .into_iter()
        .filter(|entry| !entry.path().is_dir() && (entry.depth() == 0 || is_rules(entry.path())))
        .map(|entry| entry.into_path())
        .collect();
    if files.is_empty() {
        Err(Diagnostic::new(format!("{} holds no .rules or .target file", path.display())))
    } else {
        Ok(files)
    }
}

impl RuleFile {
    /// Loads each rule and target file at or under `paths`, on top of `base`. A copy of the built-in files replaces
    /// them instead. A file that needs MLIR's dialects gets them. A file that fails to load yields its error.
    pub fn find(base: Library, paths: &[impl AsRef<Path>]) -> Result<Vec<Result<RuleFile, Diagnostic>>, Diagnostic> {
        let files = paths.iter().map(|path| find_rule_files(path.as_ref())).collect::<Result<Vec<_>, _>>()?.concat();
        let mut built_in_copies = [None, None];
        let load = |path: &PathBuf| {
            let find_root = |has_mlir| Some((find_built_in_root(path, has_mlir)?, has_mlir));
            if let Some((root, has_mlir)) = find_root(false).or_else(|| find_root(true)) {
                let copy = built_in_copies[usize::from(has_mlir)].get_or_insert_with(|| load_built_in(root, has_mlir));
                let (library, ids) = copy.clone()?;
                let file_index = built_in_paths(has_mlir).position(|relative| path.ends_with(relative)).unwrap_or(0);
                return Ok(RuleFile { file: ids[file_index], library, path: path.clone() });
            }
            let load_onto = |library| {
                let mut loader = Loader::new(library);
                Ok(RuleFile { file: loader.load(path)?, library: Arc::new(loader.library), path: path.clone() })
            };
            load_onto(base.clone()).or_else(|error| match base.files().all(|file| base.is_built_in(file)) {
                true => {
                    load_onto(crate::with_mlir(base.clone())).map_err(|other| crate::choose_load_error(error, other))
                }
                false => Err(error),
            })
        };
        let mut loaded: Vec<Result<RuleFile, Diagnostic>> = files.iter().map(load).collect();
        loaded.dedup_by(|a, b| matches!((a, b), (Err(a), Err(b)) if a.to_string() == b.to_string()));
        Ok(loaded)
    }

    /// Returns the file's rules whose names contain `filter`.
    pub fn rules<'a>(&'a self, filter: &'a str) -> impl Iterator<Item = RuleId> + 'a {
        self.library.rules().filter(move |&id| {
            let rule = self.library.rule(id);
            rule.location.file == self.file && rule.kind != RuleKind::Semantics && rule.name.as_str().contains(filter)
        })
    }

    /// Returns the targets that the file defines.
    pub fn targets(&self) -> impl Iterator<Item = TargetId> + '_ {
        self.library.targets().filter(|&id| self.library.target(id).location.file == self.file)
    }

    /// Formats `failure`: the error, any diff, and a command that replays any counterexample.
    pub fn report(&self, failure: &TestFailure) -> String {
        format!("{}{}", failure.error, self.evidence(failure))
    }

    /// Formats the diff and counterexample that follow the error in a [`report`](Self::report).
    pub fn evidence(&self, failure: &TestFailure) -> String {
        let mut text = format!("\n{}", failure.diff.as_deref().unwrap_or_default());
        let Some(counterexample) = &failure.counterexample else { return text };
        let rules = if self.library.is_built_in(self.file) {
            String::new()
        } else {
            format!(" --rules '{}'", self.path.display().to_string().replace('\'', "'\\''"))
        };
        let _ = match &counterexample.invocation {
            Some(call) => write!(
                text,
                "\nTo replay it, run this, then again with `before` for `after`:\n\nlanefold run{rules} - after{call} <<'END'\n{}END\n",
                counterexample.program
            ),
            None => write!(text, "\n{}", counterexample.program),
        };
        text
    }
}

fn load_built_in(root: &Path, has_mlir: bool) -> Result<(Arc<Library>, Vec<FileId>), Diagnostic> {
    let sources =
        built_in_paths(has_mlir).map(|relative| read_source(&root.join(relative))).collect::<Result<Vec<_>, _>>()?;
    let library = crate::library_from(crate::registry(), sources)?;
    let ids = library.files().collect();
    Ok((Arc::new(library), ids))
}

/// Runs the rules under `paths` as the tests of this program, one test for each rule, and exits.
///
/// [`rule_tests!`](crate::rule_tests) calls this with the built-in library. Call it yourself to add facts or dialects.
pub fn run_rule_tests(library: Library, paths: &[impl AsRef<Path>]) -> ! {
    let mut trials = Vec::new();
    for file in RuleFile::find(library, paths).unwrap_or_else(|error| vec![Err(error)]) {
        match file {
            Err(error) => trials
                .push(Trial::test(format!("load::{}", error.place().map_or("", |(name, _)| name)), move || {
                    Err(error.into())
                })),
            Ok(file) => trials.extend(file.rules("").map(|id| {
                let (file, rule) = (file.clone(), file.library.rule(id));
                Trial::test(format!("{}::{}", rule.set, rule.name), move || {
                    let failures: Vec<_> = test_rule(&file.library, id, 1, 0)
                        .failures
                        .iter()
                        .map(|failure| file.report(failure))
                        .collect();
                    if failures.is_empty() { Ok(()) } else { Err(failures.join("\n").into()) }
                })
            })),
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit()
}

/// Defines `main` for a test target with `harness = false`, with one test for each rule under the given paths.
///
/// ```no_run
/// lanefold::rule_tests!("rules");
/// ```
#[macro_export]
macro_rules! rule_tests {
    ($($path:expr),+ $(,)?) => {
        fn main() {
            $crate::run_rule_tests($crate::library(), &[$($path),+])
        }
    };
}
