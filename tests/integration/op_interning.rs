//! Declared op definitions are interned structurally, and their `means` clauses are not shared.

use lanefold::check::Invocation;
use lanefold::ir::Opcode;
use lanefold::{Format, Library, Program, Source};

/// Declares a type, and an op `demo.scale` whose semantics multiply by `factor`.
fn build_rules(factor: u32) -> String {
    format!(
        "dialect demo {{\n  type pair means (i32, i32)\n  \
         op scale{{mode: [up, down] = up}}(x: i32) -> i32 pure means scalar.mul(x, {factor})\n}}\n"
    )
}

fn load_library(rules: &str) -> Library {
    let mut library = lanefold::library();
    library.load(Source::new("demo.rules", rules), &mut |_, _| Err("no imports".into())).unwrap();
    library
}

fn list_declared_opcodes(library: &Library) -> Vec<Opcode> {
    library.registry.ops().iter().copied().filter(|opcode| opcode.name().starts_with("demo.")).collect()
}

/// Interprets `demo.scale` on the argument 7.
fn run_scale(library: &Library) -> Vec<String> {
    let text = "func @f(%x: i32) -> i32 { %y = demo.scale(%x)  cf.return(%y) }";
    let program = Program::parse(library, Source::new("f.lf", text), Format::Lanefold).unwrap();
    program.run(library, "f", &Invocation { arguments: vec!["7".into()], ..Invocation::default() }).unwrap().results
}

#[test]
fn reloading_a_file_reuses_its_opcodes() {
    let [first, second] = [2, 2].map(|factor| list_declared_opcodes(&load_library(&build_rules(factor))));
    assert_eq!(first.len(), 3, "the op, and the pack and unpack ops of the type");
    assert_eq!(first, second);
}

#[test]
fn changed_declaration_gets_a_new_opcode() {
    let get_opcode = |rules: &str| load_library(rules).registry.get("demo.scale").unwrap();
    let rules = build_rules(2);
    for (old, new) in [("[up, down]", "[up, nearest]"), ("= up", "= down"), ("pure", "traps")] {
        assert_ne!(get_opcode(&rules), get_opcode(&rules.replace(old, new)), "`{old}` replaced by `{new}`");
    }
}

#[test]
fn equal_declarations_keep_separate_semantics() {
    let [doubling, tripling] = [2, 3].map(|factor| load_library(&build_rules(factor)));
    assert_eq!(list_declared_opcodes(&doubling), list_declared_opcodes(&tripling));
    assert_eq!(run_scale(&doubling), ["14"]);
    assert_eq!(run_scale(&tripling), ["21"]);
}

#[test]
fn redeclaring_an_interned_op_in_one_library_fails() {
    let mut library = load_library(&build_rules(2));
    let result = library.load(Source::new("other.rules", build_rules(3)), &mut |_, _| Err("no imports".into()));
    assert!(result.is_err_and(|error| error.message().contains("is already declared")));
    assert_eq!(run_scale(&library), ["14"]);
}
