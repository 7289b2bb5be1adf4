//! Refusing the outputs that would destroy an input or another output.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use lanefold::Diagnostic;

use crate::cli::files::{follow_links, get_parent_directory, is_descriptor, is_standard};
use crate::cli::{Failure, Outcome};

/// The extensions of programs, rules, and the sources that `--report` quotes.
const INPUT_EXTENSIONS: &[&str] =
    &["ll", "lf", "mlir", "bc", "rules", "target", "c", "h", "cc", "cpp", "cxx", "hh", "hpp", "m", "mm", "rs"];
/// The starts of lines that identify a program whatever its name.
const PROGRAM_LINE_PREFIXES: &[&str] = &[
    "; ModuleID",
    "source_filename =",
    "target triple",
    "target datalayout",
    "define ",
    "declare ",
    "func @",
    "func.func ",
    "module {",
    "module [",
    "module @",
    "module attributes",
    "\"builtin.module\"",
    "\"func.func\"",
];
/// How much of a file is searched for such a line.
const MAX_SCANNED_BYTES: u64 = 1 << 16;

/// A file that a command writes. The path `-` is standard output.
#[derive(Clone, Copy)]
pub struct OutputFile<'a> {
    /// The option that names it.
    pub option: &'static str,
    pub path: &'a Path,
}

/// What is equal for all the names of one regular file.
#[derive(PartialEq)]
enum FileIdentity {
    #[cfg(unix)]
    Inode { device: u64, inode: u64 },
    /// The canonical path, for a file that may not exist yet.
    Path(PathBuf),
}

/// Returns `None` for a pipe or a device, which loses nothing by a write. The path `-` stands for `standard_path`.
fn identify_file(path: &Path, standard_path: &str) -> Option<FileIdentity> {
    let path = if is_standard(path) { Path::new(standard_path) } else { path };
    match fs::metadata(path) {
        Ok(metadata) if !metadata.is_file() => None,
        #[cfg(unix)]
        Ok(metadata) => {
            use std::os::unix::fs::MetadataExt;
            Some(FileIdentity::Inode { device: metadata.dev(), inode: metadata.ino() })
        }
        _ => {
            let path = follow_links(path);
            Some(FileIdentity::Path(get_parent_directory(&path).canonicalize().ok()?.join(path.file_name()?)))
        }
    }
}

impl OutputFile<'_> {
    fn identify(&self) -> Option<FileIdentity> {
        identify_file(self.path, "/dev/stdout")
    }

    /// Whether it is appended to, and not replaced.
    fn is_stream(&self) -> bool {
        is_standard(self.path) || is_descriptor(self.path)
    }

    fn build_error(&self, victim: &str) -> Diagnostic {
        Diagnostic::new(format!("`{} {}` would overwrite {victim}", self.option, self.path.display()))
    }

    /// Refuses this output if it is one of `inputs`, which `description` describes. The input `-` is standard input.
    pub fn check_inputs(&self, inputs: &[&Path], description: &str) -> Outcome {
        let Some(identity) = self.identify() else { return Ok(()) };
        match inputs.iter().find(|input| identify_file(input, "/dev/stdin").as_ref() == Some(&identity)) {
            Some(input) => Err(Failure::Usage(self.build_error(&format!("{description}, `{}`", input.display())))),
            None => Ok(()),
        }
    }

    /// Refuses this output if `other` is the same file.
    pub fn check_distinct(&self, other: &OutputFile) -> Outcome {
        let is_same_file = self.identify().is_some_and(|identity| Some(identity) == other.identify());
        if is_same_file && !(self.is_stream() && other.is_stream()) {
            return Err(Failure::Usage(self.build_error(&format!("`{} {}`", other.option, other.path.display()))));
        }
        Ok(())
    }

    /// Refuses to replace a program or rules. Such a path was meant as an input, and the option lacks its value.
    fn check_contents(&self) -> Outcome {
        if self.is_stream() || !fs::metadata(self.path).is_ok_and(|metadata| metadata.is_file() && metadata.len() > 0) {
            return Ok(());
        }
        let mut bytes = Vec::new();
        let _ = File::open(self.path).and_then(|file| file.take(MAX_SCANNED_BYTES).read_to_end(&mut bytes));
        let text = String::from_utf8_lossy(&bytes);
        let is_program_line = |line: &str| {
            let line = line.trim_start_matches([' ', '\t', '\u{feff}']);
            PROGRAM_LINE_PREFIXES.iter().any(|prefix| line.starts_with(prefix))
        };
        let has_input_extension = |path: &Path| {
            path.extension().is_some_and(|actual| INPUT_EXTENSIONS.iter().any(|it| actual.eq_ignore_ascii_case(it)))
        };
        let is_report = text.starts_with("<!doctype html>");
        if has_input_extension(self.path)
            || has_input_extension(&follow_links(self.path))
            || (!is_report && text.lines().any(is_program_line))
        {
            let help = format!("`{}` takes the file to write; to replace this one, remove it first", self.option);
            return Err(Failure::Usage(self.build_error("a program or a rule file").with_help(help)));
        }
        Ok(())
    }
}

/// Checks the outputs other than `-o` against `inputs`, which `description` describes, and against each other.
pub fn check_side_outputs(outputs: &[OutputFile], inputs: &[&Path], description: &str) -> Outcome {
    for (index, output) in outputs.iter().enumerate() {
        output.check_inputs(inputs, description)?;
        outputs[..index].iter().try_for_each(|other| output.check_distinct(other))?;
        output.check_contents()?;
    }
    Ok(())
}
