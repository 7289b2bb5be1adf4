//! The `lanefold` command.

mod cc;
mod check;
mod dot;
mod explain;
mod files;
mod list;
mod lsp;
mod messages;
mod migrate;
mod options;
mod overwrite;
mod prove;
mod recording;
mod report;
mod run;
mod test;
mod transform;
mod validate;
mod vectorize;
mod watch;

use std::ffi::OsString;
use std::io::Write;

use clap::{CommandFactory, Parser, Subcommand};
use lanefold::ir::Crash;
use lanefold::{Diagnostic, Error};

use messages::{Message, print_status, report};
pub use recording::record_report;

/// The exit status after a fault in lanefold itself: `EX_SOFTWARE`.
const CRASHED: u8 = 70;

/// Rewrites MLIR and LLVM IR with declarative rules.
#[derive(Parser)]
#[command(version, after_help = "Example:\n  lanefold legalize --target sse2 in.ll -o out.ll")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// How to print errors, remarks, test results and proofs
    #[arg(long, global = true, value_name = "FORMAT", default_value = "text", display_order = 100)]
    message_format: messages::Format,
}

#[derive(Subcommand)]
enum Command {
    /// Rewrite every op that the target does not accept
    #[command(after_help = "Example:\n  lanefold legalize --target avx2 --stats in.ll -o out.ll")]
    Legalize(transform::Transform),
    /// Vectorize loops, then legalize
    #[command(after_help = "Example:\n  lanefold vectorize --target avx2 --remarks - in.ll -o out.ll")]
    Vectorize(vectorize::Vectorize),
    /// Apply rules or passes; with neither, only convert between formats
    #[command(
        after_help = "Examples:\n  lanefold opt in.ll -o out.lf\n  lanefold opt --rules my.rules --passes my,dce in.lf"
    )]
    Opt(transform::Opt),
    /// Interpret a function, and print its results and buffers
    #[command(after_help = "Example:\n  lanefold run in.ll sum 'i32[1, 2, 3, 4]' '[true, true, false, true]' 3")]
    Run(run::Run),
    /// Run the tests beside rules, and try each rule on instances of its pattern
    #[command(after_help = "Example:\n  lanefold test my.rules --filter fuse")]
    Test(test::Test),
    /// Prove rules, and find loops, rules that never fire, and ops with no lowering
    #[command(after_help = "Examples:\n  lanefold check my.rules\n  lanefold check --target sve")]
    Check(check::Check),
    /// Prove that each function of one program refines its counterpart in another
    #[command(after_help = "Example:\n  lanefold prove in.ll out.ll --trip-count 20")]
    Prove(prove::Prove),
    /// Say why a rule does or does not fire, and which lowering an op gets
    #[command(after_help = "Example:\n  lanefold explain in.ll --target sse2 --line 7")]
    Explain(explain::Explain),
    /// Show the targets, dialects, ops, rules, passes, facts, types or settings
    #[command(after_help = "Example:\n  lanefold list ops --rules my.rules")]
    List(list::List),
    /// Rewrite the rule and target files of an earlier release in place
    #[command(after_help = "Example:\n  lanefold migrate rules/")]
    Migrate(migrate::Migrate),
    /// Run a C or C++ compiler, with lanefold as its loop vectorizer
    #[command(after_help = "Examples:\n  lanefold cc clang -O2 -c in.c\n  make CC='lanefold cc clang'")]
    Cc(cc::Cc),
    /// Serve an editor by the Language Server Protocol, on standard input and output
    #[command(after_help = "Example:\n  lanefold lsp --rules my.rules")]
    Lsp(lsp::Lsp),
    /// Print a script that makes a shell complete lanefold's commands and options
    #[command(after_help = "Example:\n  source <(lanefold completions bash)")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// Why a command failed.
enum Failure {
    /// The input or the rules are at fault, or the output could not be written.
    Run(Error),
    /// The command line is at fault.
    Usage(Diagnostic),
    /// The problems have been printed, and this is the exit status.
    Status(u8),
}

impl<E: Into<Error>> From<E> for Failure {
    fn from(error: E) -> Failure {
        Failure::Run(error.into())
    }
}

impl Failure {
    /// Chooses between the failures of loading rule files with and without MLIR's dialects.
    fn choose_load_failure(self, other: Failure) -> Failure {
        match (self, other) {
            (Failure::Run(Error::Input(mut first)), Failure::Run(Error::Input(mut second)))
                if first.len() == 1 && second.len() == 1 =>
            {
                lanefold::choose_load_error(first.remove(0), second.remove(0)).into()
            }
            (first, _) => first,
        }
    }
}

type Outcome<T = ()> = Result<T, Failure>;

impl Command {
    fn run(self) -> Outcome {
        match self {
            Command::Legalize(transform) => transform.legalize(),
            Command::Vectorize(vectorize) => vectorize.run().map(|_| ()),
            Command::Opt(opt) => opt.run(),
            Command::Run(run) => run.run(),
            Command::Test(test) => test.run(),
            Command::Check(check) => check.run(),
            Command::Prove(prove) => prove.run(),
            Command::Explain(explain) => explain.run(),
            Command::List(list) => list.run(),
            Command::Migrate(migrate) => migrate.run(),
            Command::Cc(cc) => cc.run(),
            Command::Lsp(lsp) => lsp.run(),
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "lanefold", &mut script);
                Ok(std::io::stdout().write_all(&script)?)
            }
        }
    }
}

/// Runs `command`, reports how it failed, and returns the exit status.
fn run_and_report(command: impl FnOnce() -> Outcome) -> u8 {
    let (errors, status) = match std::panic::catch_unwind(std::panic::AssertUnwindSafe(command)) {
        Ok(Ok(())) => return 0,
        Ok(Err(Failure::Run(Error::Output(error)))) if error.kind() == std::io::ErrorKind::BrokenPipe => return 0,
        Ok(Err(Failure::Run(Error::Output(error)))) => {
            (vec![Diagnostic::new(format!("cannot write the output: {error}"))], 1)
        }
        Ok(Err(Failure::Run(Error::Input(errors)))) => (errors, 1),
        Ok(Err(Failure::Status(status))) => return status,
        Ok(Err(Failure::Usage(error))) => (vec![error], 2),
        Err(payload) => {
            let error =
                Diagnostic::new("lanefold has a bug").with_help("please report it, with the input and the command");
            let notes = Crash::from_payload(payload).activities.into_iter().map(|activity| format!("while {activity}"));
            (vec![notes.fold(error, Diagnostic::with_note)], CRASHED)
        }
    };
    errors.iter().take(1).for_each(report);
    errors.iter().skip(1).for_each(|error| Message::of(error, "").spaced().print_to_stderr());
    status
}

/// Grows the heap in one step, so that the kernel can back it with huge pages. That saves 8% of a short run with glibc.
fn reserve_heap() {
    const RESERVED_BYTES: usize = 6 << 20;
    // Freeing the first buffer raises glibc's `mmap` threshold, so the second one comes from the heap, which keeps its size.
    for _ in 0..2 {
        drop(std::hint::black_box(Vec::<u8>::with_capacity(RESERVED_BYTES)));
    }
}

/// Runs the command line `arguments`, whose first is the program's name, and returns the exit status.
///
/// It may exit or replace the process, so it must be all that the process does.
pub fn run_command(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    reserve_heap();
    let arguments = Vec::from_iter(arguments);
    if let Some(cc) = cc::Cc::from_executable_name(&arguments) {
        return run_and_report(|| cc.run());
    }
    let cli = Cli::parse_from(arguments);
    messages::set_format(cli.message_format);
    run_and_report(|| cli.command.run())
}

#[test]
fn a_panic_has_a_run_and_report_its_own() {
    assert_eq!(run_and_report(|| panic!("injected panic")), CRASHED);
}
