//! The e-graph driver's costs and determinism, and the simplifier's rule set.

use crate::support::{build_function, run_lanefold};
use lanefold::{Driver, Format, Pipeline, Program, Source};

fn read_example(name: &str) -> String {
    std::fs::read_to_string(format!("{}/examples/egraph/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// Returns the cost of the example `program` after legalization with the simplifier and `rules`.
fn compute_cost(program: &str, rules: &str, target: &str, driver: Driver) -> f64 {
    let mut library = lanefold::library();
    library.load(Source::new("my.rules", rules), &mut |_, _| Err("no imports".into())).unwrap();
    let (target, text) = (library.find_target(target).unwrap(), read_example(program));
    let format = Format::of_path(program.as_ref()).unwrap();
    let mut program = Program::parse(&library, Source::new(program, text), format).unwrap();
    let pipeline =
        Pipeline::new(&library, ["legalize", "cse"]).unwrap().with_target(target).with_simplifier().with_driver(driver);
    pipeline.run(&mut program).unwrap();
    program.module.functions().map(|function| pipeline.engine(&program).cost(function, Some(target)).unwrap()).sum()
}

#[test]
fn egraph_cost_is_below_greedy_cost_in_either_rule_order() {
    for (program, rules, target) in [
        ("fused.lf", read_example("fused.rules"), "dsp"),
        ("average.lf", read_example("average.rules"), "scalar"),
        ("invariant.ll", String::new(), "sse2"),
        ("shared.ll", String::new(), "sse2"),
        ("reversed.ll", String::new(), "sse2"),
        ("narrowed.ll", String::new(), "sse2"),
    ] {
        let mut items: Vec<_> = rules.split("\n\n").collect();
        let rule_indices: Vec<_> = (0..items.len()).filter(|&index| items[index].starts_with("rule ")).collect();
        assert_eq!(rule_indices.len(), if rules.is_empty() { 0 } else { 2 });
        rule_indices.first().into_iter().for_each(|&first| items.swap(first, rule_indices[1]));
        for order in [rules.clone(), items.join("\n\n")] {
            let [greedy, egraph] =
                [Driver::Greedy, Driver::Egraph].map(|driver| compute_cost(program, &order, target, driver));
            assert!(egraph < greedy, "{program}: {egraph} against {greedy}");
        }
    }
}

fn build_add_chain(term_count: usize) -> String {
    let params: Vec<_> = (0..term_count).map(|index| format!("%x{index}: i32")).collect();
    let sums: String =
        (1..term_count).map(|index| format!("%s{index} = scalar.add(%s{}, %x{index})\n", index - 1)).collect();
    build_function(
        &params.join(", "),
        "i32",
        &format!("%s0 = scalar.add(%x0, i32 1)\n{sums}%r = scalar.add(%s{}, i32 2)", term_count - 1),
    )
}

#[test]
fn egraph_is_deterministic_across_thread_counts() {
    let module: String =
        (0..24).map(|index| build_add_chain(40 + 5 * index).replace("@f", &format!("@f{index}"))).collect();
    let run = |threads| run_lanefold(&format!("opt --passes simplify --driver egraph -j {threads}"), &module);
    assert_eq!(run(1), run(4));
}

#[test]
fn simplifier_has_at_least_150_provable_rules() {
    let library = lanefold::library();
    let simplifier_rules: Vec<_> =
        library.rules().map(|id| library.rule(id)).filter(|rule| rule.set.as_str() == "simplify").collect();
    assert!(simplifier_rules.len() >= 150 && simplifier_rules.iter().all(|rule| rule.only_tested.is_none()));
}
