//! The jobs of clang's driver, and which of them can be split around lanefold.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::Path;

use super::flags::{Role, classify_flag};
use crate::cli::files;

const LANGUAGES: &[&str] = &["c", "c++", "cpp-output", "c++-cpp-output", "objective-c", "objective-c++"];

/// One program that the driver would run.
pub struct Job {
    pub program: OsString,
    pub arguments: Vec<OsString>,
}

impl Job {
    pub fn is_cc1(&self) -> bool {
        self.arguments.first().is_some_and(|argument| argument == "-cc1")
    }

    pub fn reads_stdin(&self) -> bool {
        self.is_cc1() && self.arguments.last().is_some_and(|source| source == "-")
    }

    /// The value of `-o`.
    pub fn get_output(&self) -> Option<&OsString> {
        self.arguments.iter().skip_while(|argument| *argument != "-o").nth(1)
    }
}

/// An allowed flag.
pub struct Flag<'a> {
    pub role: Role,
    pub name: &'a OsStr,
    pub value: Option<&'a OsStr>,
}

impl Flag<'_> {
    /// Whether its file is the standard output.
    pub fn writes_stdout(&self) -> bool {
        self.name == "-o" && self.value.is_some_and(|path| path == "-" || path == "/dev/stdout")
    }

    /// Whether its file, if it names one, can be read or written more than once.
    fn is_repeatable(&self) -> bool {
        match (self.role, self.value) {
            (Role::Input, Some(path)) => is_rereadable(Path::new(path)),
            (Role::FrontendOutput | Role::BackendOutput, Some(path)) => {
                let is_read_only = || fs::metadata(path).is_ok_and(|metadata| metadata.permissions().readonly());
                self.writes_stdout() || (path != "-" && is_rereadable(Path::new(path)) && !is_read_only())
            }
            _ => true,
        }
    }
}

/// Whether `path` is neither a pipe, a device with contents, nor an open file descriptor.
pub fn is_rereadable(path: &Path) -> bool {
    let is_special = || fs::metadata(path).is_ok_and(|metadata| !metadata.is_file());
    path == "/dev/null" || !(files::is_descriptor(path) || is_special())
}

/// A job that compiles one source to machine code, with the loop vectorizer on and only allowed flags.
pub struct CompileJob<'a> {
    pub program: &'a OsStr,
    pub flags: Vec<Flag<'a>>,
    pub language: &'a OsStr,
    pub source: &'a OsStr,
}

impl<'a> CompileJob<'a> {
    pub fn parse(job: &'a Job) -> Option<CompileJob<'a>> {
        let [mode, arguments @ .., language_flag, language, source] = &job.arguments[..] else { return None };
        if mode != "-cc1" || language_flag != "-x" || !LANGUAGES.contains(&language.to_str()?) {
            return None;
        }
        let mut arguments = arguments.iter().map(OsString::as_os_str).peekable();
        let mut flags = Vec::new();
        while let Some(name) = arguments.next() {
            let next = arguments.peek().map(|next| next.to_string_lossy()).unwrap_or_default();
            let (role, value_count) = classify_flag(&name.to_string_lossy(), &next)?;
            let value = if value_count == 0 { None } else { Some(arguments.next()?) };
            flags.push(Flag { role, name, value });
        }
        Some(CompileJob { program: &job.program, flags, language, source }).filter(CompileJob::is_splittable)
    }

    pub fn has_flag(&self, name: &str) -> bool {
        self.flags.iter().any(|flag| flag.name == name)
    }

    fn is_splittable(&self) -> bool {
        // CodeView records the arguments of the job that emits the object, which would name lanefold's IR.
        let records_arguments = self.has_flag("-gcodeview") && !self.has_flag("-gno-codeview-command-line");
        self.has_flag("-vectorize-loops")
            && self.has_flag("-o")
            && self.flags.iter().any(|flag| flag.role == Role::Action)
            && !records_arguments
            && self.flags.iter().all(Flag::is_repeatable)
            && is_rereadable(Path::new(self.source))
    }

    /// A job with the flags that have one of `roles`, and then `extra_arguments`.
    pub fn derive_job(&self, roles: &[Role], extra_arguments: impl IntoIterator<Item = OsString>) -> Job {
        let mut arguments = vec!["-cc1".into()];
        for flag in self.flags.iter().filter(|flag| roles.contains(&flag.role)) {
            arguments.push(flag.name.into());
            arguments.extend(flag.value.map(OsString::from));
        }
        arguments.extend(extra_arguments);
        Job { program: self.program.into(), arguments }
    }

    /// A job that reads the source, and writes only the files that `extra_arguments` name.
    pub fn derive_frontend_job(&self, extra_arguments: impl IntoIterator<Item = OsString>) -> Job {
        let input = ["-x".into(), self.language.into(), self.source.into()];
        self.derive_job(&[Role::Shared, Role::Frontend, Role::Input], extra_arguments.into_iter().chain(input))
    }
}
