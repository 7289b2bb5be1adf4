//! The `lanefold` executable.

use std::process::ExitCode;

fn main() -> ExitCode {
    lanefold::cli::run_command(std::env::args_os()).into()
}
