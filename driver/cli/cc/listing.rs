//! Asking clang's driver for its jobs, with `-###`.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::job::{Job, is_rereadable};
use super::platform::decode_os_string;
use super::workspace::Workspace;

/// The starts of the flags that the driver acts on while it runs the jobs, so that no job shows them.
const DRIVER_FLAG_PREFIXES: &[&str] = &[
    "-###",
    "-MJ",
    "-gen-cdb-fragment-path",
    "-gen-reproducer",
    "-fproc-stat-report",
    "-ccc-print-",
    "-fdriver-only",
    "-save-temps",
    "--save-temps",
];
/// The starts of the environment variables of the same kind.
const DRIVER_VARIABLE_PREFIXES: &[&str] =
    &["CC_PRINT_", "CC_LOG_", "CCC_OVERRIDE_OPTIONS", "FORCE_CLANG_DIAGNOSTICS_CRASH"];
/// The starts of the lines that `-###` prints about the compiler itself.
const HEADER_PREFIXES: &[&str] = &[
    "Target: ",
    "Thread model: ",
    "InstalledDir: ",
    "Build config: ",
    "System configuration file directory: ",
    "User configuration file directory: ",
    " (in-process)",
];
/// The flags whose value is the driver's command line.
const RECORDING_FLAGS: &[&str] = &["-record-command-line", "-dwarf-debug-flags"];

/// What the driver would do for a command line.
#[derive(Default)]
pub struct Listing {
    pub jobs: Vec<Job>,
    /// The driver's own warnings, as it prints them.
    pub warnings: Vec<u8>,
    /// The response files and configuration files that it reads.
    pub argument_files: HashSet<PathBuf>,
    /// Clang's major version.
    pub major_version: u32,
}

impl Listing {
    /// Returns `None` unless running the jobs is all that the driver would do for `command`.
    pub fn query(command: &[OsString], workspace: &Workspace) -> Option<Listing> {
        let mut listing = Listing::default();
        for (name, _) in std::env::vars_os() {
            if has_any_prefix(name.as_encoded_bytes(), DRIVER_VARIABLE_PREFIXES) {
                return None;
            }
        }
        for argument in &command[1..] {
            listing.scan_argument(argument.as_encoded_bytes(), Path::new(""))?;
        }
        // Before the first flag, `-###` is not taken for a value, an input, or an argument of a launcher.
        let first_flag = command.iter().skip(1).position(|it| has_any_prefix(it.as_encoded_bytes(), &["-", "@"]));
        let (before, after) = command.split_at(first_flag.map_or(command.len(), |index| index + 1));
        let mut driver = Command::new(&before[0]);
        driver.args(&before[1..]).arg("-###").args(after).env("TMPDIR", workspace.get_directory());
        driver.stdin(Stdio::null());
        let output = workspace.capture_output(driver).ok().filter(|output| output.status.success())?;
        output.stdout.is_empty().then_some(())?;
        listing.parse_lines(&output.stderr)?;
        // The driver would merge its warnings into that file.
        let serializes = |job: &Job| job.arguments.iter().any(|argument| argument == "-serialize-diagnostic-file");
        (listing.warnings.is_empty() || !listing.jobs.iter().any(serializes)).then_some(listing)
    }

    /// Returns `None` if `argument` is a flag for the driver, or names a response file that has one.
    fn scan_argument(&mut self, argument: &[u8], directory: &Path) -> Option<()> {
        if let Some(name) = argument.strip_prefix(b"@") {
            return self.scan_file(directory.join(decode_os_string(name.to_vec())), directory);
        }
        if let Some(name) = argument.strip_prefix(b"--config=") {
            is_rereadable(Path::new(&decode_os_string(name.to_vec()))).then_some(())?;
        }
        (argument != b"-time" && !has_any_prefix(argument, DRIVER_FLAG_PREFIXES)).then_some(())
    }

    /// Scans the arguments in the file at `path`. The files that it names are relative to `directory`.
    fn scan_file(&mut self, path: PathBuf, directory: &Path) -> Option<()> {
        is_rereadable(&path).then_some(())?;
        // The driver takes `@name` literally if there is no such file.
        let Ok(contents) = fs::read(&path) else { return Some(()) };
        if !self.argument_files.insert(path) {
            return Some(());
        }
        // A NUL indicates UTF-16, which is not scanned.
        (!contents.contains(&0)).then_some(())?;
        let contents = contents.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&contents);
        split_arguments(contents).iter().try_for_each(|argument| self.scan_argument(argument, directory))
    }

    fn parse_lines(&mut self, mut text: &[u8]) -> Option<()> {
        while !text.is_empty() {
            if text.starts_with(b" \"") {
                self.jobs.push(parse_job(&mut text)?);
                continue;
            }
            let line = text.split_inclusive(|&byte| byte == b'\n').next()?;
            text = &text[line.len()..];
            let decoded = String::from_utf8_lossy(line);
            if let Some(name) = line.strip_prefix(b"Configuration file: ") {
                let path = PathBuf::from(decode_os_string(name.trim_ascii_end().to_vec()));
                self.scan_file(path.clone(), path.parent()?)?;
            } else if decoded.contains("warning: ") || decoded.contains("note: ") {
                self.warnings.extend(line);
            } else if let Some((_, version)) = decoded.split_once("clang version ") {
                self.major_version = version.split('.').next()?.parse().ok()?;
            } else if !has_any_prefix(line, HEADER_PREFIXES) {
                return None;
            }
        }
        Some(())
    }
}

fn has_any_prefix(text: &[u8], prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| text.starts_with(prefix.as_bytes()))
}

/// Removes one job from the start of `text`. Each argument is quoted, and may contain line breaks.
fn parse_job(text: &mut &[u8]) -> Option<Job> {
    let mut arguments: Vec<OsString> = Vec::new();
    while let Some(rest) = text.strip_prefix(b" \"") {
        let (mut bytes, mut argument) = (rest.iter(), Vec::new());
        loop {
            match *bytes.next()? {
                b'"' => break,
                b'\\' => argument.push(*bytes.next()?),
                byte => argument.push(byte),
            }
        }
        *text = bytes.as_slice();
        if arguments.last().is_some_and(|flag| RECORDING_FLAGS.iter().any(|name| flag == name)) {
            const LISTING_FLAG: &[u8] = b" -###";
            if let Some(offset) = argument.windows(LISTING_FLAG.len()).position(|window| window == LISTING_FLAG) {
                argument.drain(offset..offset + LISTING_FLAG.len());
            }
        }
        arguments.push(decode_os_string(argument));
    }
    *text = text.strip_prefix(b"\n").or_else(|| text.strip_prefix(b"\r\n"))?;
    Some(Job { program: arguments.remove(0), arguments })
}

/// Splits a response file at the white space that is neither quoted nor escaped.
fn split_arguments(contents: &[u8]) -> Vec<Vec<u8>> {
    let (mut arguments, mut argument, mut open_quote) = (Vec::new(), Vec::new(), None);
    let mut bytes = contents.iter().copied();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => argument.extend(bytes.next()),
            _ if open_quote == Some(byte) => open_quote = None,
            b'"' | b'\'' if open_quote.is_none() => open_quote = Some(byte),
            _ if open_quote.is_none() && byte.is_ascii_whitespace() => arguments.push(std::mem::take(&mut argument)),
            _ => argument.push(byte),
        }
    }
    arguments.push(argument);
    arguments
}
