//! The dependency order of the crates, and the independence of the generic layers from the vectorizer.

use std::fs;
use std::path::Path;

use regex::Regex;
use walkdir::WalkDir;

/// The directory of each library crate. A crate may depend only on earlier ones.
const CRATE_ORDER: &[&str] = &[
    "dialects/ir",
    "dialects/builtin",
    "dialects/plan",
    "dialects/llvm",
    "dialects/mlir",
    "rewrite/syntax",
    "rewrite/lang",
    "rewrite/analysis",
    "rewrite/rules",
    "driver/engine",
    "driver/vectorize",
    "driver/check",
    "driver/python",
];

/// The crates of the rule language.
const RULE_LANGUAGE: &[&str] = &["rewrite/syntax", "rewrite/lang"];

fn get_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// The directories of the workspace crates that the manifest in `directory` depends on.
fn read_dependencies(directory: &str) -> Vec<&'static str> {
    let manifest = fs::read_to_string(get_root().join(directory).join("Cargo.toml")).unwrap();
    let find_directory = |name: &str| {
        let directory = CRATE_ORDER.iter().find(|directory| directory.rsplit('/').next() == Some(name));
        *directory.unwrap_or_else(|| panic!("`lanefold-{name}` is not in CRATE_ORDER"))
    };
    let pattern = Regex::new(r"(?m)^(?:\[.*dependencies\.)?lanefold-(\w+)").unwrap();
    pattern.captures_iter(&manifest).map(|captures| find_directory(&captures[1])).collect()
}

#[test]
fn every_crate_is_listed() {
    let entries =
        ["dialects", "rewrite", "driver"].into_iter().flat_map(|parent| fs::read_dir(get_root().join(parent)).unwrap());
    for path in entries.map(|entry| entry.unwrap().path()).filter(|path| path.join("Cargo.toml").exists()) {
        assert!(CRATE_ORDER.iter().any(|directory| path.ends_with(directory)), "{path:?} is not in CRATE_ORDER");
    }
}

#[test]
fn crates_depend_only_on_earlier_crates() {
    assert!(read_dependencies("dialects/builtin").contains(&"dialects/ir"));
    for (index, directory) in CRATE_ORDER.iter().enumerate() {
        for dependency in read_dependencies(directory) {
            assert!(CRATE_ORDER[..index].contains(&dependency), "{directory} depends on {dependency}");
        }
    }
}

#[test]
fn analyses_depend_on_neither_rule_language_nor_llvm_reader() {
    for dependency in read_dependencies("rewrite/analysis") {
        assert!(
            dependency != "dialects/llvm" && !RULE_LANGUAGE.contains(&dependency),
            "analysis depends on {dependency}"
        );
    }
}

#[test]
fn generic_layers_name_no_plan_op() {
    let pattern = Regex::new(r"\bplan\.[a-z]|plan_ops|plan_loop|lanefold_plan|(?i:vectoriz|planner)").unwrap();
    for directory in ["dialects/ir", "dialects/builtin", "driver/engine"].iter().chain(RULE_LANGUAGE) {
        assert!(!read_dependencies(directory).contains(&"dialects/plan"), "{directory} depends on dialects/plan");
        let entries = WalkDir::new(get_root().join(directory).join("src")).into_iter().map(Result::unwrap);
        for entry in entries.filter(|entry| entry.file_type().is_file()) {
            let text = fs::read_to_string(entry.path()).unwrap();
            assert_eq!(pattern.find(&text).map(|mention| mention.as_str()), None, "in {:?}", entry.path());
        }
    }
}
