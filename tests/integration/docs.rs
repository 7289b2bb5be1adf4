//! The commands, rules and programs that the README and the manual show all work.

use std::path::Path;

use crate::support::TestDirectory;

const PAGES: &[&str] = &[
    "README.md",
    "docs/architecture.md",
    "docs/command.md",
    "docs/dialects.md",
    "docs/egraph.md",
    "docs/ir.md",
    "docs/mlir.md",
    "docs/mlir-lowering.md",
    "docs/proofs.md",
    "docs/rules.md",
    "docs/structure.md",
    "docs/targets.md",
    "docs/tools.md",
    "docs/vectorize.md",
    "docs/workbench.md",
    "docs/writing-rules.md",
];

fn get_repository_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// The fenced blocks in `language` of every page.
fn collect_code_blocks(language: &str) -> Vec<String> {
    let text: String =
        PAGES.iter().map(|page| std::fs::read_to_string(get_repository_root().join(page)).unwrap()).collect();
    let fenced = text.split("```").skip(1).step_by(2);
    let matches: Vec<String> =
        fenced.filter_map(|block| Some(block.strip_prefix(language)?.strip_prefix('\n')?.into())).collect();
    assert!(!matches.is_empty(), "no block of {language}");
    matches
}

/// Whether `text` matches `expected`, in which `...` is a wildcard.
fn matches_transcript(expected: &str, text: &str) -> bool {
    let Some((first, rest)) = expected.split_once("...") else { return expected == text };
    let (middle, last) = rest.rsplit_once("...").unwrap_or(("", rest));
    let between = text.strip_prefix(first).and_then(|text| text.strip_suffix(last));
    between
        .and_then(|text| middle.split("...").try_fold(text, |text, substring| Some(text.split_once(substring)?.1)))
        .is_some()
}

/// Runs one shell command of a transcript, and compares its output. It must fail if it shows an error.
fn check_transcript_command(directory: &TestDirectory, command: &str, expected: &str) {
    let output = directory.run_shell(&format!("export XDG_CACHE_HOME=\"$PWD/cache\"\n{command}"));
    let text = output.stdout + &output.stderr;
    assert!(
        matches_transcript(expected.trim_end(), text.trim_end()),
        "{command}\nis shown as:\n{expected}\nbut prints:\n{text}"
    );
    assert_eq!(output.status, Some(expected.contains("error:").into()), "{command}");
}

/// Runs the transcripts of `page` in order. A block that names a file is appended to it, or applied to it as a `diff`.
fn run_page_transcripts(page: &str, directory: TestDirectory) -> TestDirectory {
    let (text, mut command_count) = (std::fs::read_to_string(get_repository_root().join(page)).unwrap(), 0);
    for block in text.split("```").skip(1).step_by(2) {
        let (label, body) = block.split_once('\n').unwrap();
        if let Some((language, name)) = label.split_once(' ') {
            let old = std::fs::read_to_string(directory.path(name)).unwrap_or_default();
            let side = |sign| body.lines().filter_map(|line| line.strip_prefix(sign)).collect::<Vec<_>>().join("\n");
            let new = if language == "diff" { old.replace(&side('-'), &side('+')) } else { old + body };
            std::fs::write(directory.path(name), new).unwrap();
        } else if label == "console" {
            for entry in format!("\n{body}").split("\n$ ").skip(1) {
                let (command, expected) = entry.split_once('\n').unwrap_or((entry, ""));
                if cfg!(feature = "oracles") || !command.starts_with("lanefold check ") {
                    check_transcript_command(&directory, command, expected);
                    command_count += 1;
                }
            }
        }
    }
    assert!(command_count > 0, "{page} has no transcript");
    directory
}

#[test]
fn tutorial_transcripts_match_in_empty_directory() {
    run_page_transcripts("docs/tutorial.md", TestDirectory::new());
}

#[test]
fn workbench_transcripts_match() {
    run_page_transcripts("docs/workbench.md", TestDirectory::new().with_examples());
}

#[test]
#[cfg(feature = "oracles")]
fn proof_transcripts_match() {
    run_page_transcripts("docs/proofs.md", TestDirectory::new().with_examples());
}

#[test]
#[cfg(feature = "oracles")]
fn rust_recipe_builds_program_that_runs_and_unwinds() {
    let directory = run_page_transcripts("docs/rust.md", TestDirectory::new().with_examples());
    assert_eq!(directory.run_shell("./search 998001").assert_success(), "None\n");
    directory.run_shell("./search text").assert_failure(101, &["panicked", "THRESHOLD must be an i32"]);
}

#[test]
fn dialect_transcripts_match() {
    run_page_transcripts("docs/dialects.md", TestDirectory::new().with_examples());
}

#[test]
fn structure_transcripts_match() {
    run_page_transcripts("docs/structure.md", TestDirectory::new());
}

#[test]
fn mlir_lowering_transcripts_match() {
    run_page_transcripts("docs/mlir-lowering.md", TestDirectory::new().with_examples());
}

#[test]
fn toy_tutorial_transcripts_match() {
    run_page_transcripts("docs/toy.md", TestDirectory::new().with_examples());
}

#[test]
fn vectorizer_transcripts_match() {
    run_page_transcripts("docs/vectorize.md", TestDirectory::new().with_examples());
}

#[test]
fn egraph_transcripts_match() {
    run_page_transcripts("docs/egraph.md", TestDirectory::new().with_examples());
}

#[test]
fn each_plan_transform_names_existing_test() {
    let mut transform_count = 0;
    for row in include_str!("../../docs/transforms.md").lines().filter(|line| line.starts_with("| `")) {
        let cells: Vec<_> = row.split('|').collect();
        let test_name = cells[3].trim_matches([' ', '`']);
        if let Some((module, function)) = test_name.split_once("::") {
            let source =
                std::fs::read_to_string(get_repository_root().join(format!("tests/integration/{module}.rs"))).unwrap();
            crate::support::assert_contains_in_order(&source, &[&format!("fn {function}()")]);
        } else {
            let path = get_repository_root().join(format!("tests/filetests/vectorize/{test_name}.test"));
            assert!(path.is_file(), "{} does not exist", path.display());
        }
        transform_count += cells[1].split(',').count();
    }
    assert_eq!(transform_count, 48, "LLVM's 47 transforms, and `runPass`");
}

#[test]
fn every_command_succeeds() {
    let directory = TestDirectory::new().with_examples();
    for block in collect_code_blocks("sh") {
        for line in block.lines() {
            let Some(arguments) = line.strip_prefix("lanefold ").or(line.strip_prefix("cargo run --release -- "))
            else {
                continue;
            };
            let run = directory.run(arguments);
            assert_eq!(run.status, Some(0), "{line}\n{}", run.stderr);
            crate::support::assert_not_contains(&run.stderr, &["warning"]);
        }
    }
}

#[test]
fn every_rule_loads() {
    for block in collect_code_blocks("rules") {
        TestDirectory::new().with_file("my.rules", block).run("list rules --rules my.rules").assert_success();
    }
}

#[test]
fn every_program_verifies() {
    for block in collect_code_blocks("lf") {
        crate::support::run_lanefold("opt --from lf --to ll", &block);
    }
}

/// `LANEFOLD_BLESS=1` regenerates the pages.
#[test]
fn reference_pages_are_up_to_date() {
    for topic in ["ops", "facts", "rules"] {
        let (path, page) = (
            get_repository_root().join(format!("docs/reference/{topic}.md")),
            TestDirectory::new().run(&format!("list {topic} --markdown")).assert_success(),
        );
        if std::env::var_os("LANEFOLD_BLESS").is_some() {
            std::fs::write(&path, &page).unwrap();
        }
        assert!(
            std::fs::read_to_string(&path).unwrap() == page,
            "{} is stale: run this test with LANEFOLD_BLESS=1",
            path.display()
        );
    }
}

#[test]
fn links_resolve_to_files_and_headings() {
    let link = regex::Regex::new(r"\]\(([\w./-]*)(?:#([\w-]+))?\)").unwrap();
    let pages = std::fs::read_dir(get_repository_root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    for page in pages.chain(["README.md", "CONTRIBUTING.md"].map(|name| get_repository_root().join(name))) {
        let text: String = std::fs::read_to_string(&page).unwrap_or_default().split('`').step_by(2).collect();
        for matches in link.captures_iter(&text) {
            let path = if matches[1].is_empty() { page.clone() } else { page.with_file_name(&matches[1]) };
            let anchor = |line: &str| {
                line.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-").replace(['`', ',', '.', '"'], "")
            };
            let has_heading = |expected_anchor: &str| {
                std::fs::read_to_string(&path).unwrap().lines().any(|line| anchor(line) == expected_anchor)
            };
            assert!(
                path.exists() && matches.get(2).is_none_or(|it| has_heading(it.as_str())),
                "{}: {}",
                page.display(),
                &matches[0]
            );
        }
    }
}
