//! Parses a test case into input files, commands and expectations.

/// The names of the output streams, and the prefixes of their snapshot lines.
pub const STREAMS: [(&str, char); 2] = [("stdout", '>'), ("stderr", '!')];

pub enum Step<'a> {
    WriteFile { path: &'a str, contents: String },
    Run(Command<'a>),
}

#[derive(Default)]
pub struct Command<'a> {
    pub script: &'a str,
    pub line_index: usize,
    /// The expected exit status; `None` means 0.
    pub status: Option<i32>,
    /// The expectations for stdout and stderr.
    pub streams: [Expectation<'a>; 2],
    /// The number of status, assertion and snapshot lines, which directly follow the command.
    pub expectation_line_count: usize,
}

#[derive(Default)]
pub struct Expectation<'a> {
    pub assertions: Vec<Assertion>,
    /// The exact output, each line with its prefix. Blessing rewrites only these lines.
    pub snapshot: Vec<&'a str>,
    pub is_inexact: bool,
}

pub enum Assertion {
    Contains(Vec<String>),
    Excludes(Vec<String>),
    Count(usize, String),
    Ops(Vec<String>),
    Equals(String),
}

impl Expectation<'_> {
    /// Whether the stream is compared with `snapshot`.
    pub fn uses_snapshot(&self) -> bool {
        !self.is_inexact && !self.assertions.iter().any(|assertion| matches!(assertion, Assertion::Equals(_)))
    }
}

/// Parses `text`. An error message starts with a line number.
pub fn parse_case(text: &str) -> Result<Vec<Step<'_>>, String> {
    if !text.starts_with("# ") {
        return Err("1: a test case must start with a `# ` comment that describes it".into());
    }
    let starts_item = |line: &str| ["# ", "--- ", "$ "].iter().any(|prefix| line.starts_with(prefix));
    let mut lines = text.split_terminator('\n').enumerate().peekable();
    let mut steps = Vec::new();
    while let Some((line_index, line)) = lines.next() {
        if let Some(path) = line.strip_prefix("--- ") {
            let mut contents = String::new();
            while let Some((_, line)) = lines.next_if(|(_, line)| !starts_item(line)) {
                contents.extend([line, "\n"]);
            }
            let trimmed = contents.trim_end_matches('\n');
            let contents = if trimmed.is_empty() { String::new() } else { format!("{trimmed}\n") };
            steps.push(Step::WriteFile { path, contents });
        } else if let Some(script) = line.strip_prefix("$ ") {
            let mut command = Command { script, line_index, ..Command::default() };
            while let Some((index, line)) = lines.next_if(|(_, line)| !line.is_empty() && !starts_item(line)) {
                parse_expectation(&mut command, line).map_err(|error| format!("{}: {error}", index + 1))?;
                command.expectation_line_count += 1;
            }
            validate_command(&command).map_err(|error| format!("{}: {error}", line_index + 1))?;
            steps.push(Step::Run(command));
        } else if !line.is_empty() && !line.starts_with("# ") {
            return Err(format!("{}: expected `# COMMENT`, `--- FILE` or `$ COMMAND`, found `{line}`", line_index + 1));
        }
    }
    if !steps.iter().any(|step| matches!(step, Step::Run(_))) {
        return Err("1: the test case has no command".into());
    }
    Ok(steps)
}

fn parse_expectation<'a>(command: &mut Command<'a>, line: &'a str) -> Result<(), String> {
    let (keyword, arguments) = line.split_once(' ').unwrap_or((line, ""));
    if keyword == "status" {
        command.status = Some(arguments.parse().map_err(|_| format!("invalid exit status `{arguments}`"))?);
        return Ok(());
    }
    for ((name, prefix), expectation) in STREAMS.into_iter().zip(&mut command.streams) {
        if line.starts_with(prefix) {
            expectation.snapshot.push(line);
        } else if keyword != name {
            continue;
        } else if arguments == "inexact" {
            expectation.is_inexact = true;
        } else {
            expectation.assertions.push(parse_assertion(arguments)?);
        }
        return Ok(());
    }
    Err(format!("expected `status`, `stdout`, `stderr`, `>` or `!`, found `{keyword}`"))
}

fn parse_assertion(text: &str) -> Result<Assertion, String> {
    let (head, literals) = text.split_at(text.find('"').unwrap_or(text.len()));
    let strings: Result<Vec<String>, _> = serde_json::Deserializer::from_str(literals).into_iter().collect();
    let strings = strings.map_err(|error| format!("invalid JSON string in `{literals}`: {error}"))?;
    let has_substrings = !strings.is_empty() && strings.iter().all(|string| !string.is_empty());
    match (&head.split_whitespace().collect::<Vec<_>>()[..], strings.len()) {
        (["contains"], _) if has_substrings => Ok(Assertion::Contains(strings)),
        (["excludes"], _) if has_substrings => Ok(Assertion::Excludes(strings)),
        (["count", count], 1) if has_substrings => {
            Ok(Assertion::Count(count.parse().map_err(|_| format!("invalid count `{count}`"))?, strings.concat()))
        }
        (["ops"], _) => Ok(Assertion::Ops(strings)),
        (["equals"], 1) => Ok(Assertion::Equals(strings.concat())),
        _ => Err(format!("invalid assertion `{text}`")),
    }
}

fn validate_command(command: &Command) -> Result<(), String> {
    for ((name, _), expectation) in STREAMS.into_iter().zip(&command.streams) {
        if expectation.is_inexact && expectation.assertions.is_empty() {
            return Err(format!("`{name} inexact` requires an assertion on {name}"));
        }
        if !expectation.uses_snapshot() && !expectation.snapshot.is_empty() {
            return Err(format!("{name} cannot have both a snapshot and `inexact` or `equals`"));
        }
    }
    Ok(())
}
