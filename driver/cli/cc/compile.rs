//! Compiling one source with lanefold between two jobs of clang. Only `install_outputs` writes outside the workspace.
//!
//! IR has neither diagnostic pragmas nor source ranges, so the back end's diagnostics are never shown. It runs with
//! the default warnings, and if it reports anything, the original job supplies the diagnostics and the exit status.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use lanefold::engine::RemarkKind;
use lanefold::{Diagnostic, Error};

use super::flags::Role;
use super::job::{CompileJob, Flag};
use super::platform::decode_os_string;
use super::workspace::Workspace;
use crate::cli::vectorize::Vectorize;
use crate::cli::{Failure, Outcome, files, messages};

pub const SCALAR_IR: &str = "scalar.ll";
pub const VECTOR_IR: &str = "vector.ll";
/// The attributes whose diagnostics depend on the exact machine code, so that only the original job can decide them.
const DIAGNOSTIC_ATTRIBUTES: &[&str] = &["\"warn-stack-size\"", "\"dontcall-"];
/// These passes have already run. The second name is the one that LLVM 22 gives to the whole inliner pipeline, which
/// includes the simplification of functions.
const DISABLED_PASSES: &str = "-opt-disable=inline,inliner-ml-advisor-release,ipsccp,called-value-propagation";
/// The first version of clang that has `-opt-disable`.
const MIN_OPT_DISABLE_VERSION: u32 = 22;

/// The result of trying lanefold on a source.
pub enum Compilation<'a> {
    /// No loop is vectorized.
    Unchanged,
    /// The back end failed, with this error. That is lanefold's fault if the original job succeeds.
    Rejected(String),
    Vectorized(VectorizedUnit<'a>),
}

/// The outputs for a source with a vectorized loop, which are still in the workspace.
pub struct VectorizedUnit<'a> {
    /// Each flag that names an output, with the file that has its contents.
    outputs: Vec<(&'a Flag<'a>, PathBuf)>,
    pub frontend_stderr: Vec<u8>,
    backend_stderr: Vec<u8>,
    pub needs_original_job: bool,
}

/// Compiles sources with the options of `--with`.
pub struct Compiler<'a> {
    pub workspace: &'a Workspace,
    pub vectorize: &'a Vectorize,
    pub major_version: u32,
}

impl Compiler<'_> {
    /// The files that preprocessing the source of `job` reads.
    pub fn list_dependencies(&self, job: &CompileJob) -> Vec<PathBuf> {
        let path = self.workspace.get_path("dependencies.d");
        let flags = ["-Eonly", "-w", "-sys-header-deps", "-MT", "target", "-dependency-file"].map(OsString::from);
        let preprocess = job.derive_frontend_job(flags.into_iter().chain([path.clone().into()]));
        let rule = self.workspace.run_speculative_job(&preprocess).and_then(|_| fs::read(path));
        parse_make_words(&rule.unwrap_or_default())
    }

    /// `job_index` keeps the files of different jobs apart.
    pub fn compile<'j>(&self, job: &'j CompileJob, job_index: usize) -> Outcome<Compilation<'j>> {
        let (scalar_path, vector_path) = (self.workspace.get_path(SCALAR_IR), self.workspace.get_path(VECTOR_IR));
        let mut outputs = Vec::new();
        let mut redirect_outputs = |role| {
            let mut arguments: Vec<OsString> = Vec::new();
            for flag in job.flags.iter().filter(|flag| flag.role == role) {
                let path = self.workspace.get_path(&format!("{job_index}{}", flag.name.display()));
                arguments.extend([flag.name.into(), path.clone().into()]);
                // The last occurrence of a flag overrides the others.
                outputs.retain(|(other, _): &(&Flag, _)| other.name != flag.name);
                outputs.push((flag, path));
            }
            arguments
        };

        // The pipeline before a thin link stops short of vectorizing and of unrolling by a count, pragmas or not.
        let mut arguments = redirect_outputs(Role::FrontendOutput);
        arguments.extend(["-emit-llvm".into(), "-flto=thin".into(), "-o".into(), scalar_path.clone().into()]);
        // This flag also makes the front end keep source lines in the IR. Only a back end writes its file.
        if job.has_flag("-stack-usage-file") {
            arguments.extend(["-stack-usage-file".into(), self.workspace.get_path("unused.su").into()]);
        }
        let frontend = self.workspace.run_speculative_job(&job.derive_frontend_job(arguments));
        let Some(frontend) = frontend.ok().filter(|it| it.status.success() && it.stdout.is_empty()) else {
            return Ok(Compilation::Unchanged);
        };
        let Ok(scalar_ir) = normalize_ir(&scalar_path) else { return Ok(Compilation::Unchanged) };
        if !self.vectorize_ir(job.source, &scalar_path)? {
            return Ok(Compilation::Unchanged);
        }

        let mut arguments = redirect_outputs(Role::BackendOutput);
        // A coroutine is split only in this job, and then needs the passes that precede the vectorizer.
        if self.major_version >= MIN_OPT_DISABLE_VERSION && !scalar_ir.contains("presplitcoroutine") {
            arguments.extend(["-mllvm".into(), DISABLED_PASSES.into()]);
        }
        arguments.extend(["-x".into(), "ir".into(), vector_path.clone().into()]);
        let backend = self.workspace.run_speculative_job(&job.derive_job(&[Role::Shared, Role::Action], arguments));
        let Ok(backend) = backend else { return Ok(Compilation::Unchanged) };
        if !backend.status.success() {
            let stderr = String::from_utf8_lossy(&backend.stderr);
            let first_line = anstream::adapter::strip_str(stderr.lines().next().unwrap_or_default()).to_string();
            return Ok(Compilation::Rejected(first_line));
        }
        // The entry for a function without a source location starts with the name of the back end's input.
        if let Some((_, path)) = outputs.iter().find(|(flag, _)| flag.name == "-stack-usage-file") {
            replace_line_prefix(path, vector_path.as_os_str(), job.source)?;
        }
        let has_diagnostic_attribute = DIAGNOSTIC_ATTRIBUTES.iter().any(|attribute| scalar_ir.contains(attribute));
        Ok(Compilation::Vectorized(VectorizedUnit {
            outputs,
            frontend_stderr: frontend.stderr,
            needs_original_job: has_diagnostic_attribute || !backend.stderr.is_empty(),
            backend_stderr: backend.stderr,
        }))
    }

    /// Runs lanefold on the IR at `scalar_path`. Returns `true` if it has vectorized a loop.
    fn vectorize_ir(&self, source: &OsStr, scalar_path: &Path) -> Outcome<bool> {
        let ir_name = scalar_path.display().to_string();
        let is_about_ir = |error: &Diagnostic| error.place().is_some_and(|(name, _)| name == ir_name);
        match self.vectorize.run() {
            Ok(stats) => Ok(stats.remarks.iter().any(|remark| remark.kind == RemarkKind::Passed)),
            Err(Failure::Run(Error::Input(errors))) if errors.iter().all(is_about_ir) => {
                if self.vectorize.has_remarks() {
                    warn_of_bypass(source, errors.first().map_or("", Diagnostic::message));
                }
                Ok(false)
            }
            Err(failure) => Err(failure),
        }
    }
}

impl VectorizedUnit<'_> {
    /// Whether more functions exceed `-Wframe-larger-than` than the original job has reported in `original_stderr`.
    pub fn exceeds_frame_limit(&self, original_stderr: &[u8]) -> bool {
        let count_warnings = |stderr| String::from_utf8_lossy(stderr).matches("stack frame size (").count();
        count_warnings(&self.backend_stderr) > count_warnings(original_stderr)
    }

    /// Writes the outputs that have one of `roles` to the files that the driver named, or appends them to `stdout`.
    pub fn install_outputs(&self, roles: &[Role], stdout: &mut Vec<u8>) -> Outcome {
        for (flag, path) in self.outputs.iter().filter(|(flag, path)| roles.contains(&flag.role) && path.exists()) {
            let Some(destination) = flag.value.map(Path::new).filter(|it| *it != "/dev/null") else { continue };
            if flag.writes_stdout() {
                stdout.extend(fs::read(path)?);
            } else if flag.name == "-o" || flag.name == "-split-dwarf-output" {
                // Clang replaces these two by renaming, even if they are links, and writes the others in place.
                files::replace(destination, None, |out| Ok(io::copy(&mut File::open(path)?, out)?))?;
            } else {
                fs::write(destination, fs::read(path)?)?;
            }
        }
        Ok(())
    }
}

pub fn warn_of_bypass(source: &OsStr, reason: &str) {
    let message = format!("{} is compiled without lanefold", source.display());
    messages::report(&Diagnostic::new(message).with_note(reason).into_warning());
}

/// Reads the IR at `path`. Its first comment has the source's name unescaped, and is removed if that breaks the text.
fn normalize_ir(path: &Path) -> io::Result<String> {
    let bytes = fs::read(path)?;
    let text = String::from_utf8_lossy(&bytes);
    let header_length = text.find("\nsource_filename = \"").unwrap_or(0);
    if text[..header_length].contains(['\n', '\r', char::REPLACEMENT_CHARACTER]) {
        fs::write(path, &text[header_length..])?;
    }
    Ok(text.into_owned())
}

fn replace_line_prefix(path: &Path, old_prefix: &OsStr, new_prefix: &OsStr) -> io::Result<()> {
    let Ok(contents) = fs::read(path) else { return Ok(()) };
    let mut replaced = Vec::new();
    for line in contents.split_inclusive(|&byte| byte == b'\n') {
        match line.strip_prefix(old_prefix.as_encoded_bytes()) {
            Some(rest) => replaced.extend([new_prefix.as_encoded_bytes(), rest].concat()),
            None => replaced.extend(line),
        }
    }
    fs::write(path, replaced)
}

/// The unescaped words of a rule in make's syntax.
fn parse_make_words(rule: &[u8]) -> Vec<PathBuf> {
    let (mut words, mut word) = (Vec::new(), Vec::new());
    let mut bytes = rule.iter().copied().peekable();
    while let Some(byte) = bytes.next() {
        match (byte, bytes.peek()) {
            (b'\\', Some(b' ' | b'#')) | (b'$', Some(b'$')) => word.extend(bytes.next()),
            (b' ' | b'\n', _) => words.push(decode_os_string(std::mem::take(&mut word)).into()),
            _ => word.push(byte),
        }
    }
    words
}
