//! An external SMT solver, with a cache of its answers.

use std::fs;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use lanefold_check::{Answer, Response, Solver};
use lanefold_ir::Diagnostic;
use sha2::{Digest, Sha256};

/// What follows each query to z3. After the reset, an answer does not depend on earlier queries.
const Z3_EPILOGUE: &str = "(get-info :rlimit)\n(reset)\n(echo \"end of response\")\n";
const END_OF_RESPONSE: &str = "end of response";

/// A running solver, which is killed when this is dropped.
#[derive(Debug)]
struct SolverProcess {
    child: Child,
    output_lines: Receiver<String>,
}

impl Drop for SolverProcess {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

impl SolverProcess {
    fn spawn(command: &[String]) -> io::Result<SolverProcess> {
        let (program, arguments) = command.split_first().ok_or_else(|| io::Error::other("the command is empty"))?;
        let mut child = Command::new(program)
            .args(arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        let (output, (sender, output_lines)) = (child.stdout.take().map(BufReader::new), mpsc::channel());
        std::thread::spawn(move || {
            output.into_iter().flat_map(BufRead::lines).map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        Ok(SolverProcess { child, output_lines })
    }

    /// Sends `input`, and returns the output up to the end of the response, or `None` after `timeout`.
    fn communicate(&mut self, input: &str, keeps_running: bool, timeout: Option<Duration>) -> Option<String> {
        let (deadline, mut output, mut stdin) =
            (timeout.map(|timeout| Instant::now() + timeout), String::new(), self.child.stdin.take()?);
        std::thread::scope(|scope| {
            // A solver that does not read its input must not block the timeout.
            let writer =
                scope.spawn(move || stdin.write_all(input.as_bytes()).ok().filter(|()| keeps_running).map(|()| stdin));
            loop {
                match self
                    .output_lines
                    .recv_timeout(deadline.map_or(Duration::MAX, |deadline| deadline - Instant::now()))
                {
                    Ok(line) if line.trim() != END_OF_RESPONSE => output.extend([&line, "\n"]),
                    Ok(_) | Err(RecvTimeoutError::Disconnected) => break,
                    Err(RecvTimeoutError::Timeout) => return self.child.kill().ok().and(None),
                }
            }
            self.child.stdin = writer.join().ok().flatten();
            Some(output)
        })
    }
}

/// Runs a solver program. A z3 process serves many queries; any other solver is started once for each.
#[derive(Clone, Debug)]
pub struct SolverProgram {
    command: Vec<String>,
    is_z3: bool,
    idle_processes: Arc<Mutex<Vec<SolverProcess>>>,
    /// The timeout for one query. Without one, only work limits apply, and no verdict depends on the machine.
    pub timeout: Option<Duration>,
    /// The directory that caches the answers other than `sat`.
    pub cache: Option<PathBuf>,
}

fn parse_response(output: &str) -> Response {
    let (output, statistics) = output.rsplit_once("(:rlimit ").unwrap_or((output, ""));
    // An error before the `check-sat` result means that the solver ignored part of the query.
    let answer = match output.split_once('\n').map_or((output.trim(), ""), |(first, rest)| (first.trim(), rest)) {
        ("unsat", _) => Answer::Unsat,
        ("unknown", _) => Answer::GaveUp,
        ("sat", model) => Answer::Sat(model.into()),
        ("", _) => Answer::Unknown("the solver ended with no answer".into()),
        (other, _) => Answer::Unknown(format!("unexpected solver output `{other}`")),
    };
    Response { answer, resource_count: statistics.trim_end().trim_end_matches(')').parse().unwrap_or(0) }
}

impl SolverProgram {
    /// Creates a solver for `command`, which must read SMT-LIB from standard input. Fails if it answers two trivial
    /// queries incorrectly.
    pub fn new(command: &str) -> Result<SolverProgram, Diagnostic> {
        let mut words: Vec<String> = if Path::new(command).is_file() {
            vec![command.into()]
        } else {
            command.split_whitespace().map(str::to_owned).collect()
        };
        let is_z3 = matches!(&words[..], [program] if Path::new(program).file_stem().is_some_and(|stem| stem.to_string_lossy().ends_with("z3")));
        words.extend(is_z3.then(|| "-in".into()));
        let solver =
            SolverProgram { command: words, is_z3, idle_processes: Arc::default(), timeout: None, cache: None };
        match [true, false]
            .map(|assertion| solver.run(&format!("(set-logic QF_BV)\n(assert {assertion})\n(check-sat)\n")).answer)
        {
            [Answer::Sat(_), Answer::Unsat] => Ok(solver),
            [Answer::Unknown(reason), _] | [_, Answer::Unknown(reason)] => Err(reason),
            _ => Err("it answers a trivial query wrongly".into()),
        }
        .map_err(|reason| {
            Diagnostic::new(format!("proofs need an SMT solver, but `{command}` does not work: {reason}"))
                .with_help("install z3 (Debian's `z3`), or name another solver with `--solver`")
        })
    }

    fn run(&self, script: &str) -> Response {
        let lock_pool = || self.idle_processes.lock().unwrap_or_else(PoisonError::into_inner);
        let fail = |reason| Response { answer: Answer::Unknown(reason), resource_count: 0 };
        let idle_process = lock_pool().pop();
        let mut process = match idle_process.map_or_else(|| SolverProcess::spawn(&self.command), Ok) {
            Ok(process) => process,
            Err(error) => return fail(error.to_string()),
        };
        let input = [script, if self.is_z3 { Z3_EPILOGUE } else { "" }].concat();
        let Some(output) = process.communicate(&input, self.is_z3, self.timeout) else {
            return fail(format!("the solver gave no answer in {} s", self.timeout.unwrap_or_default().as_secs()));
        };
        let response = parse_response(&output);
        if self.is_z3 && !matches!(response.answer, Answer::Unknown(_)) {
            lock_pool().push(process);
        }
        response
    }
}

impl Solver for SolverProgram {
    fn solve(&self, script: &str) -> Response {
        let Some(directory) = &self.cache else { return self.run(script) };
        let digest = Sha256::new().chain_update(self.command.join(" ")).chain_update([0]).chain_update(script);
        let digest: String = digest.finalize().iter().map(|byte| format!("{byte:02x}")).collect();
        // The digest ends an entry, so that a truncated one is not valid.
        let entry = directory.join(&digest);
        if let Some(output) =
            fs::read_to_string(&entry).ok().as_deref().and_then(|contents| contents.strip_suffix(&digest))
        {
            return parse_response(output);
        }
        let response = self.run(script);
        let keyword = match response.answer {
            Answer::Unsat => "unsat",
            Answer::GaveUp if self.is_z3 => "unknown",
            _ => return response,
        };
        // Cache write errors are ignored, since they affect only performance.
        let record = format!("{keyword}\n(:rlimit {})\n{digest}", response.resource_count);
        let _ = fs::create_dir_all(directory).and_then(|()| fs::write(entry, record));
        response
    }
}
