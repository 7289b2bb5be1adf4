//! Runs each `.test` file under this directory as one test. CONTRIBUTING.md describes the format.

#[path = "../support/mod.rs"]
mod support;

mod parser;
mod runner;
mod self_test;

use std::fs;
use std::path::Path;

use libtest_mimic::{Arguments, Failed, Trial};

fn main() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/filetests");
    let is_blessing = std::env::var_os("LANEFOLD_BLESS").is_some_and(|value| value == "1");
    let mut trials = Vec::new();
    for entry in walkdir::WalkDir::new(&root).min_depth(2).sort_by_file_name() {
        let path = entry.unwrap().into_path();
        if path.is_file() {
            let name = path.strip_prefix(&root).unwrap().with_extension("").display().to_string();
            trials.push(Trial::test(name, move || run_file(&path, is_blessing)));
        }
    }
    assert!(!trials.is_empty(), "no test case under {}", root.display());
    trials.extend(self_test::create_trials());
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

fn run_file(path: &Path, is_blessing: bool) -> Result<(), Failed> {
    if path.extension().is_none_or(|extension| extension != "test") {
        return Err(format!("{}: expected the extension `.test`", path.display()).into());
    }
    let text = fs::read_to_string(path)?;
    let updated_text = runner::run_case(&text, is_blessing).map_err(|error| format!("{}:{error}", path.display()))?;
    if updated_text != text {
        fs::write(path, updated_text)?;
    }
    Ok(())
}
