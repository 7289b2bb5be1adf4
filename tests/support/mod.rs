//! Runs `lanefold` in a temporary directory, and asserts on its output.
#![allow(dead_code, reason = "each test binary uses a subset of the helpers")]

pub mod loops;
pub mod machine;
pub mod property;
pub mod samples;

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use lanefold::{Format, Program, Source};

/// The built-in targets that model hardware.
pub const TARGETS: [&str; 8] = ["scalar", "sse2", "avx2", "avx512", "neon", "sve", "rvv", "gpu"];

/// Returns the path of the executable under test: `LANEFOLD_UNDER_TEST` if it is set, otherwise the one that Cargo
/// built. Its file name is always `lanefold`, so its directory can be added to `PATH`.
pub fn get_lanefold_path() -> &'static str {
    static PATH: LazyLock<String> = LazyLock::new(|| match std::env::var_os("LANEFOLD_UNDER_TEST") {
        Some(executable) => link_as_lanefold(executable.as_ref()),
        None => env!("CARGO_BIN_EXE_lanefold").into(),
    });
    &PATH
}

/// Creates a symbolic link named `lanefold` to `executable`, and returns its path.
fn link_as_lanefold(executable: &Path) -> String {
    let executable = executable.canonicalize().expect("LANEFOLD_UNDER_TEST must name an existing file");
    let mut hasher = DefaultHasher::new();
    executable.hash(&mut hasher);
    let directory = format!("{}/under_test/{:x}", env!("CARGO_TARGET_TMPDIR"), hasher.finish());
    fs::create_dir_all(&directory).unwrap();
    let link = format!("{directory}/lanefold");
    let status = Command::new("ln").arg("-sf").arg(executable).arg(&link).status().unwrap();
    assert!(status.success(), "cannot create the symbolic link {link}");
    link
}

/// A temporary working directory for commands.
pub struct TestDirectory(tempfile::TempDir);

impl TestDirectory {
    pub fn new() -> TestDirectory {
        TestDirectory(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn with_file(self, name: &str, contents: impl AsRef<[u8]>) -> TestDirectory {
        fs::write(self.path(name), contents).unwrap();
        self
    }

    /// Adds a copy of the repository's `examples/` directory.
    pub fn with_examples(self) -> TestDirectory {
        let root = Path::new(env!("CARGO_MANIFEST_DIR"));
        for entry in walkdir::WalkDir::new(root.join("examples")) {
            let source = entry.unwrap().into_path();
            let destination = self.0.path().join(source.strip_prefix(root).unwrap());
            if source.is_dir() {
                fs::create_dir(destination).unwrap();
            } else {
                fs::copy(source, destination).unwrap();
            }
        }
        self
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Runs `lanefold` with whitespace-separated `arguments`.
    pub fn run(&self, arguments: &str) -> CommandOutput {
        self.run_with_stdin(arguments, "")
    }

    /// Runs `lanefold` with whitespace-separated `arguments`, and `stdin` as its standard input.
    pub fn run_with_stdin(&self, arguments: &str, stdin: &str) -> CommandOutput {
        self.run_program(get_lanefold_path(), arguments, stdin)
    }

    /// Runs `script` in bash, with `lanefold` on `PATH`.
    pub fn run_shell(&self, script: &str) -> CommandOutput {
        self.execute("bash", ["-c", &format!("PATH=\"${{0%/*}}:$PATH\"\n{script}"), get_lanefold_path()], "")
    }

    /// Runs `program` with whitespace-separated `arguments`.
    pub fn run_program(&self, program: &str, arguments: &str, stdin: &str) -> CommandOutput {
        self.execute(program, arguments.split_whitespace(), stdin)
    }

    /// Runs `program` with `arguments`, which may contain whitespace.
    pub fn execute<'a>(
        &self,
        program: &str,
        arguments: impl IntoIterator<Item = &'a str>,
        stdin: &str,
    ) -> CommandOutput {
        let stdin_file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&stdin_file, stdin).unwrap();
        let mut command = Command::new(program);
        command.args(arguments).current_dir(&self.0).stdin(File::open(&stdin_file).unwrap());
        let output = command.output().unwrap_or_else(|error| panic!("cannot run {program}: {error}"));
        let decode = |bytes| String::from_utf8(bytes).unwrap();
        CommandOutput { status: output.status.code(), stdout: decode(output.stdout), stderr: decode(output.stderr) }
    }
}

/// The exit status and output streams of a command.
#[derive(Debug)]
pub struct CommandOutput {
    /// `None` if a signal terminated the command.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl CommandOutput {
    /// Asserts exit status 0, and returns stdout.
    #[track_caller]
    pub fn assert_success(self) -> String {
        assert_eq!(self.status, Some(0), "{}", self.stderr);
        self.stdout
    }

    /// Asserts exit status `status`, an empty stdout, and that stderr contains `substrings` in order. Returns stderr.
    #[track_caller]
    pub fn assert_failure(self, status: i32, substrings: &[&str]) -> String {
        assert_eq!((self.status, &*self.stdout), (Some(status), ""), "{}", self.stderr);
        assert_contains_in_order(&self.stderr, substrings);
        self.stderr
    }
}

/// Runs `lanefold ARGUMENTS -` on `input`, asserts success, and returns stdout.
#[track_caller]
pub fn run_lanefold(arguments: &str, input: &str) -> String {
    TestDirectory::new().run_with_stdin(&format!("{arguments} -"), input).assert_success()
}

/// Runs `lanefold ARGUMENTS --rules my.rules -` on `input`, where `my.rules` contains `rules`.
pub fn run_with_rules(arguments: &str, rules: &str, input: &str) -> CommandOutput {
    let directory = TestDirectory::new().with_file("my.rules", rules);
    directory.run_with_stdin(&format!("{arguments} --rules my.rules -"), input)
}

/// Parses `text` in the format `from` and prints it in the format `to`, through the API.
#[track_caller]
pub fn convert_format(text: &str, from: Format, to: Format) -> String {
    let library = lanefold::library();
    let program = Program::parse(&library, Source::new("in", text), from);
    program.and_then(|program| program.print(&library, to)).unwrap_or_else(|error| panic!("{error}\nin:\n{text}"))
}

/// Returns the first of `substrings` that does not occur in `text` after the previous one.
pub fn find_missing_substring<'a>(text: &str, substrings: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let mut remaining = text;
    for substring in substrings {
        let Some((_, suffix)) = remaining.split_once(substring) else { return Some(substring) };
        remaining = suffix;
    }
    None
}

#[track_caller]
pub fn assert_contains_in_order(text: &str, substrings: &[&str]) {
    if let Some(substring) = find_missing_substring(text, substrings.iter().copied()) {
        panic!("`{substring}` is missing or out of order in:\n{text}");
    }
}

#[track_caller]
pub fn assert_not_contains(text: &str, substrings: &[&str]) {
    for substring in substrings {
        assert!(!text.contains(substring), "unexpected `{substring}` in:\n{text}");
    }
}

#[track_caller]
pub fn assert_occurrence_count(text: &str, substring: &str, expected_count: usize) {
    assert_eq!(text.matches(substring).count(), expected_count, "occurrence count of `{substring}` in:\n{text}");
}

/// Asserts exit status 1, with which `test` and `check` report problems, and returns the report from stdout.
#[track_caller]
pub fn assert_problems_reported(output: CommandOutput) -> String {
    assert_eq!(output.status, Some(1), "{output:?}");
    output.stdout
}

/// Returns the non-blank lines of `text`, trimmed.
pub fn list_trimmed_lines(text: &str) -> Vec<&str> {
    text.lines().map(str::trim).filter(|line| !line.is_empty()).collect()
}

/// Returns the op names in the `.lf` text `text`, in order, except for `cf.return`.
pub fn list_op_names(text: &str) -> Vec<&str> {
    fn parse_op_name(line: &str) -> Option<&str> {
        let line = if line.starts_with('%') { line.split_once(" = ")?.1 } else { line };
        line.split(['(', '{', ' ']).next().filter(|name| name.contains('.') && !name.starts_with('^'))
    }
    list_trimmed_lines(text).into_iter().filter_map(parse_op_name).filter(|&name| name != "cf.return").collect()
}

/// Builds the `.lf` text of a function `@f` that runs `body` and returns `%r`, or no value if `result_type` is empty.
pub fn build_function(params: &str, result_type: &str, body: &str) -> String {
    match result_type {
        "" => format!("func @f({params}) {{\n  {body}\n  cf.return\n}}\n"),
        _ => format!("func @f({params}) -> {result_type} {{\n  {body}\n  cf.return(%r)\n}}\n"),
    }
}
