//! The wrapper's temporary directory and child processes.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use tempfile::TempDir;

use super::job::Job;
use super::platform;

/// A job whose arguments have more bytes than this gets them in a response file. It is below every system's limit.
const MAX_COMMAND_BYTES: usize = 30_000;
const STDIN_COPY: &str = "stdin";

/// A temporary directory, which is also removed if a signal terminates the process.
pub struct Workspace(TempDir);

impl Workspace {
    pub fn new() -> io::Result<Workspace> {
        platform::create_guarded_directory().map(Workspace)
    }

    pub fn get_directory(&self) -> &Path {
        self.0.path()
    }

    pub fn get_path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Copies standard input, so that several jobs can read it.
    pub fn save_stdin(&self) -> io::Result<()> {
        io::copy(&mut io::stdin(), &mut File::create(self.get_path(STDIN_COPY))?).map(|_| ())
    }

    /// What is equivalent to the unread standard input.
    pub fn open_stdin(&self) -> Stdio {
        File::open(self.get_path(STDIN_COPY)).map_or_else(|_| Stdio::inherit(), Stdio::from)
    }

    /// Runs one of the driver's own jobs.
    pub fn run_job(&self, job: &Job) -> io::Result<Output> {
        self.run_with_stdin(job, self.open_stdin())
    }

    /// Runs a job whose result may be discarded, and which therefore must not consume standard input.
    pub fn run_speculative_job(&self, job: &Job) -> io::Result<Output> {
        if job.reads_stdin() {
            return self.run_job(job);
        }
        // Reading a directory fails, which leaves a source that includes /dev/stdin to the original job.
        self.run_with_stdin(job, File::open(self.get_directory()).map_or_else(|_| Stdio::null(), Stdio::from))
    }

    fn run_with_stdin(&self, job: &Job, stdin: Stdio) -> io::Result<Output> {
        let mut command = Command::new(&job.program);
        command.stdin(stdin);
        if job.arguments.iter().map(|argument| argument.len() + 1).sum::<usize>() <= MAX_COMMAND_BYTES {
            command.args(&job.arguments);
        } else {
            let (mode, arguments) = job.arguments.split_at(job.is_cc1().into());
            let path = self.get_path("arguments.rsp");
            fs::write(&path, quote_arguments(arguments))?;
            let mut reference = OsString::from("@");
            reference.push(path);
            command.args(mode).arg(reference);
        }
        self.capture_output(command)
    }

    /// Runs `command` and collects what it prints. It sees a terminal on standard error if this process does.
    pub fn capture_output(&self, mut command: Command) -> io::Result<Output> {
        let (mut stderr_reader, stderr_writer) = platform::open_stderr_channel()?;
        let child = platform::spawn_guarded(command.stdout(Stdio::piped()).stderr(stderr_writer))?;
        // The reader sees the end only when this copy of the writer is closed too.
        drop(command);
        let mut stderr = Vec::new();
        let output = std::thread::scope(|scope| {
            // A pseudoterminal reports its end as an error.
            scope.spawn(|| stderr_reader.read_to_end(&mut stderr).ok());
            child.wait_with_output()
        });
        platform::release_child(output.as_ref().ok().map(|output| output.status));
        Ok(Output { stderr, ..output? })
    }
}

/// `arguments` in the GNU syntax for response files.
fn quote_arguments(arguments: &[OsString]) -> Vec<u8> {
    let mut contents = Vec::new();
    for argument in arguments {
        contents.push(b'"');
        for &byte in argument.as_encoded_bytes() {
            if matches!(byte, b'"' | b'\\') {
                contents.push(b'\\');
            }
            contents.push(byte);
        }
        contents.extend(b"\"\n");
    }
    contents
}
