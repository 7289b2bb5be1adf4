//! A function's CPU, features, vector widths, streaming mode and coroutine state bound what is emitted for it.

use crate::support::loops::{INCREMENT, Loop};
use crate::support::{
    TestDirectory, assert_contains_in_order, assert_not_contains, assert_occurrence_count, run_lanefold, run_with_rules,
};

const X86: &str = "x86_64-unknown-linux-gnu";
const AARCH64: &str = "aarch64-unknown-linux-gnu";

fn build_module(triple: &str, case: Loop) -> String {
    format!("target triple = \"{triple}\"\n{}", case.text())
}

/// The remarks of `vectorize FLAGS` for an `i32` loop in a function with `attributes`.
fn collect_remarks(triple: &str, attributes: &str, flags: &str) -> String {
    let module = build_module(triple, Loop { attributes, ..INCREMENT });
    let run = TestDirectory::new().run_with_stdin(&format!("vectorize {flags} --remarks - -"), &module);
    assert_eq!(run.status, Some(0), "{}", run.stderr);
    run.stderr
}

#[test]
fn cpu_and_implied_features_select_the_width() {
    for (triple, attributes, width) in [
        (X86, r#""target-cpu"="x86-64-v2""#, "4"),
        (X86, r#""target-cpu"="x86-64-v3""#, "8"),
        (X86, r#""target-cpu"="znver2""#, "8"),
        (X86, r#""target-cpu"="znver4""#, "16"),
        (X86, r#""target-cpu"="x86-64-v4""#, "8"),
        (X86, r#""target-cpu"="x86-64-v4" "prefer-vector-width"="512""#, "16"),
        (X86, r#""target-features"="+avx512f""#, "8"),
        (X86, r#""target-features"="+avx512bw,+avx512vl""#, "16"),
        (X86, r#""target-cpu"="haswell" "target-features"="-avx2""#, "4"),
        (X86, r#""target-features"="+avx2,-sse4.1""#, "4"),
        (X86, r#""target-cpu"="znver4" "prefer-vector-width"="256""#, "8"),
        (X86, r#""target-cpu"="x86-64-v3" "prefer-vector-width"="128""#, "4"),
        ("i686-unknown-linux-gnu", r#""target-cpu"="pentium4""#, "4"),
        (AARCH64, r#""target-cpu"="neoverse-v2""#, "vscale x 4"),
        (AARCH64, r#""target-features"="+sve2""#, "vscale x 4"),
        ("riscv64-unknown-linux-gnu", r#""target-cpu"="spacemit-x60""#, "vscale x 4"),
    ] {
        assert_contains_in_order(
            &collect_remarks(triple, attributes, ""),
            &[&format!("loop vectorized: width {width},")],
        );
    }
}

#[test]
fn disabled_vector_registers_keep_loops_scalar() {
    for (triple, attributes, target) in [
        (X86, r#""target-features"="-sse""#, "avx2"),
        (X86, r#""target-features"="+sse,-sse2""#, "sse2"),
        (X86, r#""target-features"="+sse2,+soft-float""#, "sse2"),
        (X86, r#""use-soft-float"="true""#, "sse2"),
        (AARCH64, r#""target-features"="-neon""#, "neon"),
        (AARCH64, r#""target-features"="-fp-armv8""#, "sve"),
        (AARCH64, r#""target-features"="+sve,+sme" "aarch64_pstate_sm_enabled""#, "sve"),
        (AARCH64, r#""target-features"="+sme" "aarch64_pstate_sm_body""#, "sve"),
        (AARCH64, r#""aarch64_pstate_sm_compatible""#, "neon"),
    ] {
        for flags in [String::new(), format!("--target {target} --width 4")] {
            assert_contains_in_order(
                &collect_remarks(triple, attributes, &flags),
                &["loop not vectorized", "do not allow implicit vector"],
            );
        }
    }
    assert_contains_in_order(&collect_remarks(X86, r#""use-soft-float"="false""#, ""), &["loop vectorized"]);
}

#[test]
fn streaming_function_gets_no_gather() {
    let legalize = |attributes: &str| {
        let module = format!(
            "target triple = \"{AARCH64}\"
            define <vscale x 2 x i64> @f(<vscale x 2 x ptr> %p, <vscale x 2 x i1> %m) {attributes} {{
                %v = call <vscale x 2 x i64> @llvm.masked.gather(<vscale x 2 x ptr> align 8 %p, <vscale x 2 x i1> %m, <vscale x 2 x i64> poison)
                ret <vscale x 2 x i64> %v
            }}"
        );
        run_lanefold("legalize", &module)
    };
    assert_not_contains(&legalize(r#""target-features"="+sme" "aarch64_pstate_sm_enabled""#), &["masked.gather"]);
    assert_contains_in_order(
        &legalize(r#""target-features"="+sve,+sme,+sme-fa64" "aarch64_pstate_sm_enabled""#),
        &["masked.gather"],
    );
    assert_contains_in_order(&legalize(r#""target-features"="+sve""#), &["masked.gather"]);
}

#[test]
fn only_the_coroutine_of_a_module_loses_scratch_slots() {
    let define = |name: &str, attributes: &str| {
        format!(
            "define void @{name}(<8 x i16> %v, ptr %p, <8 x i1> %m) {attributes} {{
                call void @llvm.masked.store.v8i16.p0(<8 x i16> %v, ptr %p, <8 x i1> %m)
                ret void
            }}\n"
        )
    };
    let module = define("first", "") + &define("coroutine", "presplitcoroutine") + &define("last", "nounwind");
    let output = run_lanefold("legalize --target sse2", &module);
    assert_contains_in_order(&output, &["@first", "alloca", "@coroutine", "@last", "alloca"]);
    assert_occurrence_count(&output, "alloca", 2);
}

#[test]
fn min_legal_vector_width_is_raised_in_the_vectorized_function_only() {
    let module = r#"define void @other() #0 { ret void }
        attributes #0 = { nounwind alignstack=16 "min-legal-vector-width"="0" "target-cpu"="znver4" }"#;
    let output = run_lanefold("vectorize", &build_module(X86, Loop { attributes: "#0", module, ..INCREMENT }));
    assert_contains_in_order(
        &output,
        &["@f(", r#"alignstack(16) "min-legal-vector-width"="512" "target-cpu""#, "<16 x i32>", "@other() #0"],
    );
}

#[test]
fn min_legal_vector_width_is_not_raised_if_that_changes_the_calling_convention() {
    let attributes = r#""min-legal-vector-width"="0" "target-cpu"="znver4""#;
    let params = "ptr noalias %a, ptr noalias %b, <16 x i32> %v";
    let output = run_lanefold("vectorize", &build_module(X86, Loop { params, attributes, ..INCREMENT }));
    assert_not_contains(&output, &["\"512\"", "store <"]);
}

#[test]
fn vector_variant_needs_the_features_of_its_instruction_set() {
    let body = "%x = float %b[%i] \n %y = call float @g(float %x) #1 \n %a[%i] = float %y";
    let module = r#"declare float @g(float) nounwind willreturn memory(none)
        attributes #1 = { "vector-function-abi-variant"="_ZGVbN4v_g,_ZGVdN8v_g,_ZGV_LLVM_N16v_g(g16)" }"#;
    for (cpu, flags, callee) in [
        ("x86-64", "", "@_ZGVbN4v_g"),
        ("x86-64", "--target avx512", "@_ZGVbN4v_g"),
        ("haswell", "", "@_ZGVdN8v_g"),
        ("znver4", "", "@g16"),
    ] {
        let attributes = format!("\"target-cpu\"=\"{cpu}\"");
        let input = build_module(X86, Loop { body, module, attributes: &attributes, ..INCREMENT });
        let output = run_lanefold(&format!("vectorize --width 16 --interleave 1 {flags}"), &input);
        let calls: Vec<_> = output.lines().filter(|line| line.contains("call <")).collect();
        assert!(!calls.is_empty() && calls.iter().all(|call| call.contains(callee)), "{cpu} {flags}: {calls:?}");
    }
}

#[test]
fn built_call_uses_the_declared_calling_convention() {
    let rules = "dialect my { op twice(a: i32) -> i32 pure llvm \"@twice\" }\nrule double: scalar.add(a: i32, a) => my.twice(a)";
    for convention in ["fastcc", "cc 10"] {
        let module = format!(
            "declare {convention} i32 @twice(i32)\ndefine i32 @f(i32 %a) {{ %r = add i32 %a, %a \n ret i32 %r }}"
        );
        assert_contains_in_order(
            &run_with_rules("opt", rules, &module).assert_success(),
            &[&format!("call {convention} i32 @twice")],
        );
    }
}

#[test]
fn feature_condition_needs_a_sign() {
    let run = run_with_rules("opt", "target t extends base { set divergent = true with \"simt\" }", "");
    run.assert_failure(1, &["a feature condition starts with `+` or `-`", "\"+simt\""]);
}
