//! The `cc` command: a compiler wrapper that puts `vectorize` between clang's simplifier and the rest of it.
//!
//! It first tries lanefold on each source, with no effect outside a temporary directory. If no loop is vectorized,
//! the original command replaces this process. Otherwise the wrapper runs the driver's jobs, and buffers what they
//! print, so that it can still defer to the driver for a failure that only the driver can report.

mod compile;
mod flags;
mod job;
pub mod jump_threading;
mod listing;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(not(unix), path = "portable.rs")]
mod platform;
mod workspace;

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, Output, Stdio};

use clap::{Args, Parser};
use lanefold::Diagnostic;

use crate::cli::overwrite::check_side_outputs;
use crate::cli::vectorize::Vectorize;
use crate::cli::{Failure, Outcome};
use compile::{Compilation, Compiler, SCALAR_IR, VECTOR_IR, warn_of_bypass};
use flags::Role;
use job::{CompileJob, Job};
use listing::Listing;
use workspace::Workspace;

#[derive(Args)]
pub struct Cc {
    /// Options for `lanefold vectorize`, such as --with='--veclib libmvec --remarks -'
    #[arg(long, value_name = "OPTIONS", default_value = "", hide_default_value = true, allow_hyphen_values = true)]
    with: String,
    /// The compiler, and all its arguments
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true, value_name = "COMPILER")]
    command: Vec<OsString>,
}

#[derive(Parser)]
#[command(name = "lanefold cc --with", no_binary_name = true)]
struct With {
    #[command(flatten)]
    vectorize: Vectorize,
}

/// What the jobs have printed, and whether one has reported an error.
#[derive(Default)]
struct BuildOutput {
    stdout: Vec<u8>,
    stderr: Vec<u8>,
    has_failed: bool,
}

/// The executable is the wrapper if its name is this prefix and then that of a clang.
const NAME_PREFIX: &str = "lanefold-";
/// The compiler flag that then stands for `--with`, so that caches and remote builds see it.
const WITH_FLAG: &str = "--lanefold-with=";

impl Cc {
    /// The command for `arguments`, if the first is a name such as `lanefold-clang++-22`.
    pub fn from_executable_name(arguments: &[OsString]) -> Option<Cc> {
        let (executable, arguments) = arguments.split_first()?;
        let name = Path::new(executable).file_name()?.to_str()?;
        let compiler = name.strip_prefix(NAME_PREFIX).filter(|compiler| compiler.starts_with("clang"))?;
        let (mut options, mut command) = (Vec::new(), vec![compiler.into()]);
        for argument in arguments {
            match argument.to_str().and_then(|argument| argument.strip_prefix(WITH_FLAG)) {
                Some(option) => options.push(option),
                None => command.push(argument.clone()),
            }
        }
        Some(Cc { with: options.join(" "), command })
    }

    pub fn run(&self) -> Outcome {
        let Ok(workspace) = Workspace::new() else { return self.exec_compiler(Stdio::inherit()) };
        let output = self.build(&workspace)?;
        let stdin = workspace.open_stdin();
        drop(workspace);
        let Some(output) = output else { return self.exec_compiler(stdin) };
        let _ = io::stderr().write_all(&output.stderr);
        io::stdout().write_all(&output.stdout).and_then(|()| io::stdout().flush())?;
        if output.has_failed { Err(Failure::Status(1)) } else { Ok(()) }
    }

    /// Runs the original command.
    fn exec_compiler(&self, stdin: Stdio) -> Outcome {
        let program = &self.command[0];
        let status = platform::exec_command(Command::new(program).args(&self.command[1..]).stdin(stdin))
            .map_err(|error| Diagnostic::new(format!("cannot run {}: {error}", program.display())))?;
        let code = status.code().and_then(|code| u8::try_from(code).ok()).unwrap_or(1);
        if status.success() { Ok(()) } else { Err(Failure::Status(code)) }
    }

    fn parse_options(&self, workspace: &Workspace) -> Outcome<Vectorize> {
        let words =
            shlex::split(&self.with).ok_or_else(|| Failure::Usage(Diagnostic::new("`--with` has an open quote")))?;
        // An option that lacks its value must not take one of these files, so they come first.
        let files = [workspace.get_path(SCALAR_IR).into(), "-o".into(), workspace.get_path(VECTOR_IR).into()];
        match With::try_parse_from(files.into_iter().chain(words.into_iter().map(OsString::from))) {
            Ok(options) => Ok(options.vectorize.into_wrapped()),
            // `parse_from` would exit without removing the workspace.
            Err(error) => {
                error.print()?;
                Err(Failure::Status(if error.use_stderr() { 2 } else { 0 }))
            }
        }
    }

    /// Does the work of the command, or returns `None` to leave it to the compiler.
    fn build(&self, workspace: &Workspace) -> Outcome<Option<BuildOutput>> {
        let vectorize = self.parse_options(workspace)?;
        let Some(listing) = Listing::query(&self.command, workspace) else { return Ok(None) };
        let compile_jobs: Vec<_> = listing.jobs.iter().map(CompileJob::parse).collect();
        let stdin_reader_count = listing.jobs.iter().filter(|job| job.reads_stdin()).count();
        if compile_jobs.iter().all(Option::is_none) || stdin_reader_count > 1 {
            return Ok(None);
        }
        if stdin_reader_count == 1 {
            workspace.save_stdin()?;
        }
        let compiler = Compiler { workspace, vectorize: &vectorize, major_version: listing.major_version };
        self.check_outputs(&compiler, &listing, &compile_jobs)?;

        let mut compilations = Vec::new();
        for (job_index, job) in compile_jobs.iter().enumerate() {
            compilations.push(match job {
                Some(job) => compiler.compile(job, job_index)?,
                None => Compilation::Unchanged,
            });
        }
        if compilations.iter().all(|compilation| matches!(compilation, Compilation::Unchanged)) {
            return Ok(None);
        }
        Ok(run_jobs(workspace, &listing, &compilations))
    }

    /// Refuses an output of `--with` that the compiler reads or writes.
    fn check_outputs(&self, compiler: &Compiler, listing: &Listing, compile_jobs: &[Option<CompileJob>]) -> Outcome {
        let outputs = compiler.vectorize.list_side_outputs();
        if outputs.is_empty() {
            return Ok(());
        }
        let mut dependencies = Vec::new();
        if outputs.iter().any(|output| output.path.is_file()) {
            dependencies.extend(compile_jobs.iter().flatten().flat_map(|job| compiler.list_dependencies(job)));
        }
        let mut paths: Vec<&Path> = dependencies.iter().chain(&listing.argument_files).map(AsRef::as_ref).collect();
        paths.extend(self.command.iter().map(Path::new));
        for job in &listing.jobs {
            paths.push(job.program.as_ref());
            // Every argument counts, since those of a linker are not parsed. `-Wl,-Map=FILE` ends in a path.
            for argument in &job.arguments {
                paths.push(argument.as_ref());
                paths.extend(argument.to_str().and_then(|it| it.rsplit_once('=')).map(|(_, value)| Path::new(value)));
            }
        }
        check_side_outputs(&outputs, &paths, "a file of the compiler")
    }
}

/// Runs the jobs as the driver does: after a failure it removes that job's output, and skips only its consumers.
///
/// Returns `None` if the driver would add a message of its own, as for a crash or a failed link.
fn run_jobs(workspace: &Workspace, listing: &Listing, compilations: &[Compilation]) -> Option<BuildOutput> {
    let mut build = BuildOutput { stderr: listing.warnings.clone(), ..BuildOutput::default() };
    let mut missing_files: Vec<&OsString> = Vec::new();
    for (job, compilation) in listing.jobs.iter().zip(compilations) {
        let output_path = job.get_output().filter(|path| *path != "-");
        let is_missing = |argument| missing_files.contains(&argument) && Some(argument) != output_path;
        if job.arguments.iter().any(is_missing) {
            missing_files.extend(output_path);
            continue;
        }
        let output = finish_job(workspace, job, compilation).ok()?;
        build.stdout.extend(output.stdout);
        build.stderr.extend(output.stderr);
        if output.status.success() {
            continue;
        }
        if !job.is_cc1() || output.status.code() != Some(1) {
            return None;
        }
        build.has_failed = true;
        missing_files.extend(output_path);
        if let Some(path) = output_path.map(Path::new).filter(|path| path.is_file() && job::is_rereadable(path)) {
            let _ = fs::remove_file(path);
        }
    }
    Some(build)
}

/// Produces the outputs of `job`, and runs it only if `compilation` lacks them or their diagnostics.
fn finish_job(workspace: &Workspace, job: &Job, compilation: &Compilation) -> Outcome<Output> {
    if let Compilation::Vectorized(unit) = compilation
        && !unit.needs_original_job
    {
        let mut stdout = Vec::new();
        unit.install_outputs(&[Role::FrontendOutput, Role::BackendOutput], &mut stdout)?;
        return Ok(Output { status: Default::default(), stdout, stderr: unit.frontend_stderr.clone() });
    }
    let mut output = workspace.run_job(job)?;
    match compilation {
        _ if !output.status.success() => {}
        Compilation::Vectorized(unit) if !unit.exceeds_frame_limit(&output.stderr) => {
            output.stdout.clear();
            unit.install_outputs(&[Role::BackendOutput], &mut output.stdout)?;
        }
        Compilation::Rejected(error) => {
            let source = job.arguments.last().map_or(OsStr::new(""), OsString::as_os_str);
            warn_of_bypass(source, &format!("the compiler has refused lanefold's IR: {error}"));
        }
        _ => {}
    }
    Ok(output)
}
