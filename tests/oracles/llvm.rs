//! LLVM 22's `opt` accepts what lanefold writes, and sees no change in what only passed through.

use crate::support::{TARGETS, TestDirectory, list_trimmed_lines, run_lanefold, samples};
use lanefold::ir::Traits;
use lanefold::lang::Sampler;

/// `text` as LLVM prints it, after verifying it. Comments are left out.
#[track_caller]
fn verify_and_print(text: &str) -> String {
    let run = TestDirectory::new().run_program("opt-22", "-passes=verify -S", text);
    assert!(run.status == Some(0) && run.stderr.is_empty(), "{}\nin:\n{:.8000}", run.stderr, text);
    let code = list_trimmed_lines(&run.stdout).into_iter().map(|line| line.split("; preds").next().unwrap().trim_end());
    code.filter(|line| !line.starts_with(';')).collect::<Vec<_>>().join("\n")
}

#[test]
fn round_trip_through_lf_preserves_module() {
    for sample in samples::ALL {
        let printed = verify_and_print(sample);
        for input in [sample, &printed] {
            assert_eq!(
                verify_and_print(&run_lanefold("opt --to ll", &run_lanefold("opt --to lf", input))),
                verify_and_print(input)
            );
        }
    }
}

#[test]
fn every_target_legalizes_the_samples_to_valid_ir() {
    let examples = [
        include_str!("../../examples/divide.ll"),
        include_str!("../../examples/sum.ll"),
        include_str!("../../examples/clamp.lf"),
    ];
    for input in samples::ALL.into_iter().chain([samples::NUMBERED]).chain(examples) {
        for target in TARGETS {
            verify_and_print(&run_lanefold(&format!("legalize --target {target} --vscale 2 --to ll"), input));
        }
    }
}

/// Whether LLVM's verifier is stricter on `op` than lanefold's: it knows the address width and the range of vscale.
fn has_stricter_llvm_verifier(op: &str) -> bool {
    op.contains(".ptrtoaddr") || op.contains(".splice") && op.contains("vscale")
}

/// Builds a `.lf` module with random instances of each op that satisfies `is_selected`.
fn random_module(is_selected: impl Fn(&str) -> bool, seed: u64) -> String {
    let library = lanefold::library();
    let (mut sampler, mut module) = (Sampler::new(&library, seed), String::new());
    let ops = library.registry.ops().iter().filter(|op| op.def().llvm.is_some() && !op.is(Traits::TERMINATOR));
    for &opcode in ops.filter(|op| is_selected(op.name())) {
        let instances = (0..200).filter_map(|_| sampler.op(opcode));
        let valid = instances.filter(|it| !has_stricter_llvm_verifier(&it.function.describe(it.root)));
        for (index, mut instance) in valid.take(6).enumerate() {
            instance.function.name = format!("{opcode}.{index}");
            module += &format!("{}\n", instance.function);
        }
    }
    assert!(!module.is_empty());
    module
}

#[test]
fn random_ops_are_written_as_valid_ir() {
    verify_and_print(&run_lanefold("opt --to ll", &random_module(|_| true, 1)));
}

#[test]
fn random_predicated_ops_legalize_to_valid_ir() {
    let is_predicated = |name: &str| name.starts_with("masked.") || name.starts_with("vp.");
    let module = random_module(is_predicated, 2);
    for target in TARGETS {
        // LLVM cannot compile these types for SVE, so `sve` refuses them.
        let is_rejected =
            |function: &str| [4, 12, 24].iter().any(|n| function.contains(&format!("vscale x 1 x i{n}>")));
        let module: String = module.split_inclusive("\n}\n").filter(|it| target != "sve" || !is_rejected(it)).collect();
        verify_and_print(&run_lanefold(
            &format!("legalize --target {target} --vscale 2 --set half_vectors=true --to ll"),
            &module,
        ));
    }
}
