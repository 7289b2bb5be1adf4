//! Metadata, parameter attributes, hints and the data layout constrain what the vectorizer may do with a loop.

use crate::support::loops::{INCREMENT, Loop, vectorize};
use crate::support::{
    TestDirectory, assert_contains_in_order, assert_not_contains, assert_occurrence_count, run_lanefold,
};

const ALIAS_NODES: &str = r#"!10 = !{!"root"}
    !11 = !{!"first", !10, i64 0}
    !12 = !{!"second", !10, i64 0}
    !13 = !{!11, !11, i64 0}
    !14 = !{!12, !12, i64 0}
    !15 = distinct !{!15}
    !16 = distinct !{!16, !15}
    !17 = !{!16}
    !18 = !{i32 1, i32 0}"#;

/// Loads `%b[%i]` if `%c[%i]` is nonzero. `METADATA` stands for the load's metadata.
const CONDITIONAL_LOAD: &str = "%flag = i32 %c[%i] \n %on = icmp ne i32 %flag, 0 \n br i1 %on, label %load, label %join
    load: \n %x = i32 %b[%i]METADATA \n br label %join
    join: \n %y = phi i32 [ %x, %load ], [ 0, %loop ] \n %a[%i] = i32 %y";

/// The lines of `module` that contain `substring`.
fn select_lines(module: &str, substring: &str) -> String {
    let lines: Vec<_> = module.lines().filter(|line| line.contains(substring)).collect();
    assert!(!lines.is_empty(), "no line contains `{substring}` in:\n{module}");
    lines.join("\n")
}

#[test]
fn load_that_serves_both_arms_keeps_no_alias_claim_of_one_arm() {
    for claim in ["!tbaa !14", "!noalias !17"] {
        let body = format!(
            "br i1 %k, label %first, label %second \n first: \n %x = i32 %b[%i], {claim} \n br label %join
            second: \n %y = i32 %b[%i], !tbaa !13 \n br label %join
            join: \n %z = phi i32 [ %x, %first ], [ %y, %second ] \n %a[%i] = i32 %z, !tbaa !13, !alias.scope !17"
        );
        let case = Loop { params: "ptr %a, ptr %b, i1 %k", body: &body, module: ALIAS_NODES, ..INCREMENT };
        let output = case.vectorize("--width 4").assert_vectorized();
        assert_contains_in_order(&output, &["ptrtoint"]);
        assert_not_contains(&select_lines(&output, "load <4 x i32>"), &[claim]);
    }
}

#[test]
fn reused_load_keeps_only_common_alias_metadata() {
    let body = "%x = i32 %b[%i], !tbaa !14 \n %y = i32 %b[%i] \n %z = add i32 %x, %y \n %a[%i] = i32 %z, !tbaa !13";
    let output = Loop { params: "ptr %a, ptr %b", body, module: ALIAS_NODES, ..INCREMENT }
        .vectorize("--width 4")
        .assert_vectorized();
    assert_contains_in_order(&output, &["ptrtoint"]);
    assert_not_contains(&select_lines(&output, "load <4 x i32>"), &["!tbaa"]);
}

#[test]
fn masked_load_keeps_alias_metadata_and_drops_value_metadata() {
    let body =
        CONDITIONAL_LOAD.replace("METADATA", ", !range !18, !noundef !{}, !invariant.load !{}, !tbaa !13, !custom !{}");
    let case = Loop { params: "ptr noalias %a, ptr %b, ptr %c", body: &body, module: ALIAS_NODES, ..INCREMENT };
    for (flags, callee) in [
        ("--target avx2 --width 8", "masked.load"),
        ("--target rvv --width vscalex4", "call <vscale x 4 x i32> @llvm.vp.load"),
    ] {
        let loads = select_lines(&case.vectorize(flags).assert_vectorized(), callee);
        assert_contains_in_order(&loads, &["!tbaa"]);
        assert_not_contains(&loads, &["!range", "!noundef", "!invariant.load", "!custom"]);
    }
}

#[test]
fn lowering_to_a_masked_load_drops_range() {
    let module = "define <8 x i32> @f(ptr %p, <8 x i1> %m, i32 %n) {
        %v = call <8 x i32> @llvm.vp.load.v8i32.p0(ptr %p, <8 x i1> %m, i32 %n), !range !0, !nontemporal !1
        ret <8 x i32> %v
    }
    !0 = !{i32 1, i32 0}
    !1 = !{i32 1}";
    let output = run_lanefold("legalize --target avx2", module);
    assert_contains_in_order(&output, &["masked.load", "!nontemporal"]);
    assert_not_contains(&output, &["!range"]);
}

#[test]
fn dereferenceable_holds_only_until_memory_may_be_freed() {
    let body = CONDITIONAL_LOAD.replace("METADATA", "");
    let check = |parameter: &str, location: &str, call: &str, is_speculated: bool| {
        let params = format!("ptr noalias %a, ptr {parameter} align 4 dereferenceable(256) %b, ptr %c");
        let module = "declare void @release()\ndeclare void @log() nofree nosync";
        let text = Loop { params: &params, body: &body, module, ..INCREMENT }.text().replace("%next, %n", "%next, 64");
        let output =
            run_lanefold("vectorize --target avx2 --width 8", &text.replace(location, &format!("{location}\n{call}")));
        assert_contains_in_order(&output, &["store <8 x i32>"]);
        assert_eq!(!output.contains("masked.load"), is_speculated, "{parameter}, {call} in {location}\n{output}");
    };
    check("", "entry:", "call void @release()", false);
    check("", "entry:", "fence acquire", false);
    check("nofree", "entry:", "call void @release()", false);
    check("", "entry:", "call void @log()", true);
    check("", "end:", "call void @release()", true);
    check("noalias readonly", "entry:", "call void @release()", true);
}

#[test]
fn early_exit_does_not_read_ahead_in_memory_that_may_be_freed() {
    let body = "%x = i32 %b[%i] \n %found = icmp eq i32 %x, 0 \n br i1 %found, label %end, label %rest \n rest:";
    let case =
        Loop { params: "ptr align 4 dereferenceable(256) %b", body, module: "declare void @release()", ..INCREMENT };
    case.vectorize("--width 4").assert_vectorized();
    let after_free = case.text().replace("entry:", "entry:\ncall void @release()");
    vectorize("--width 4 --set page_size=0", &after_free).assert_not_vectorized(&[]);
}

#[test]
fn search_reads_ahead_only_where_memory_is_protected_by_pages() {
    let body = "%x = i8 %b[%i] \n %found = icmp eq i8 %x, 0 \n br i1 %found, label %end, label %rest \n rest:";
    let search = Loop { params: "ptr %b", body, ..INCREMENT };
    search.vectorize("").assert_vectorized();
    for attributes in ["sanitize_address", "sanitize_memtag", "\"target-features\"=\"+mte\"", "presplitcoroutine"] {
        Loop { attributes, ..search }.vectorize("").assert_not_vectorized(&["may fault"]);
    }
    for (triple, is_vectorized) in [
        ("aarch64-unknown-linux-gnu", true),
        ("aarch64-unknown-linux-android24", false),
        ("arm64-apple-macosx15.0.0", false),
        ("aarch64-unknown-none-elf", false),
    ] {
        let output = run_lanefold("vectorize", &format!("target triple = \"{triple}\"\n{}", search.text()));
        assert_eq!(output.contains(" x i8>"), is_vectorized, "{triple}\n{output}");
    }
}

#[test]
fn advice_suits_the_source_language() {
    let gather = Loop { params: "ptr %a, ptr %b", body: "%j = i64 %b[%i] \n %a[%j] = i64 0", ..INCREMENT };
    gather.vectorize("").assert_not_vectorized(&["add restrict"]);
    vectorize("", &gather.text().replace("@f(", "@_Z1f(")).assert_not_vectorized(&["add `__restrict`"]);
    let module = "!llvm.ident = !{!20}\n!20 = !{!\"rustc version 1.100.1\"}";
    Loop { module, ..gather }.vectorize("").assert_not_vectorized(&["pass each as a slice"]);
}

#[test]
fn tuning_selects_gathers_and_the_vector_width() {
    let body = "%j = i32 %b[%i] \n %k = sext i32 %j to i64 \n %x = i32 %b[%k] \n %a[%i] = i32 %x";
    for (attributes, has_gather) in [
        ("\"target-cpu\"=\"skylake\"", true),
        ("\"target-cpu\"=\"znver3\"", false),
        ("\"target-cpu\"=\"skylake\" \"tune-cpu\"=\"znver3\"", false),
    ] {
        let output = Loop { body, attributes, ..INCREMENT }.vectorize("--width 8").assert_vectorized();
        assert_eq!(output.contains("masked.gather"), has_gather, "{attributes}\n{output}");
    }
    for (cpu, vector_type) in [("icelake-server", "<8 x i32>"), ("znver4", "<16 x i32>")] {
        let attributes = format!("\"target-cpu\"=\"{cpu}\"");
        let output = run_lanefold("vectorize --target avx512", &Loop { attributes: &attributes, ..INCREMENT }.text());
        assert_contains_in_order(&output, &[&format!("add {vector_type}")]);
    }
}

#[test]
fn vector_variant_is_used_only_for_a_pure_function() {
    let body = "%x = i32 %b[%i] \n %y = call i32 @g(i32 %x) \"vector-function-abi-variant\"=\"_ZGV_LLVM_N4v_g(g4)\" \n %a[%i] = i32 %y";
    for (attributes, is_used) in [
        ("", false),
        ("nounwind willreturn memory(read)", false),
        ("willreturn memory(none)", false),
        ("nounwind memory(none)", false),
        ("nounwind willreturn memory(none) nomerge", false),
        ("nounwind willreturn memory(none)", true),
    ] {
        let module = format!("declare i32 @g(i32) {attributes}\ndeclare <4 x i32> @g4(<4 x i32>)");
        let output =
            run_lanefold("vectorize --target avx2 --width 4", &Loop { body, module: &module, ..INCREMENT }.text());
        assert_eq!(output.contains("call <4 x i32> @g4"), is_used, "{attributes}");
    }
}

#[test]
fn libmvec_replaces_only_library_functions() {
    const PURE: &str = "nounwind willreturn memory(none)";
    let (declared, defined) = (
        format!("declare float @sinf(float) {PURE}"),
        format!("define internal float @sinf(float %x) {PURE} {{ ret float %x }}"),
    );
    for (module, call_attributes, attributes, is_replaced) in [
        (&declared, "", "", true),
        (&defined, "", "", false),
        (&declared, "nobuiltin", "", false),
        (&declared, "", "\"no-builtins\"", false),
        (&declared, "", "\"no-builtin-sinf\"", false),
        (&declared, "", "\"no-builtin-cosf\"", true),
    ] {
        let body =
            format!("%x = float %b[%i] \n %y = call float @sinf(float %x) {call_attributes} \n %a[%i] = float %y");
        let text = Loop { body: &body, attributes, module, ..INCREMENT }.text();
        let output = run_lanefold("vectorize --target sse2 --width 4 --veclib libmvec", &text);
        assert_eq!(output.contains("_ZGVbN4v_sinf"), is_replaced, "{text}");
    }
}

#[test]
fn implied_data_layout_gives_the_stride() {
    let body = "%p = getelementptr { i32, FIELD }, ptr %b, i64 %i \n %x = load i32, ptr %p \n %a[%i] = i32 %x";
    for (triple, field, stride) in [
        ("x86_64-unknown-linux-gnu", "i128", 32),
        ("aarch64-unknown-linux-gnu", "i128", 32),
        ("s390x-unknown-linux-gnu", "fp128", 24),
        ("armv7-unknown-linux-gnueabihf", "double", 16),
        ("riscv32-unknown-elf", "i64", 16),
        ("i686-unknown-linux-gnu", "double", 12),
        ("i686-pc-windows-msvc", "double", 16),
    ] {
        let text = Loop { body: &body.replace("FIELD", field), ..INCREMENT }.text();
        let text = text.replace("datalayout = \"e-i64:64\"", &format!("triple = \"{triple}\""));
        let plan = run_lanefold(
            "opt --passes plan_loops --target avx2 --set vector_width=4 --set stop_after=count --to lf",
            &text,
        );
        assert_contains_in_order(&select_lines(&plan, "plan.linear(%b"), &[&format!(" {stride})")]);
    }
}

#[test]
fn stride_is_not_assumed_without_layout_or_triple() {
    let body = "%p = getelementptr { i32, i64 }, ptr %b, i64 %i \n %x = load i32, ptr %p \n %a[%i] = i32 %x";
    let text = Loop { body, ..INCREMENT }.text().replace("target datalayout = \"e-i64:64\"", "");
    assert_contains_in_order(
        &run_lanefold("vectorize --target avx512 --width 8", &text),
        &["getelementptr { i32, i64 }, ptr %b, <8 x i64>"],
    );
}

#[test]
fn non_integral_pointers_are_never_cast_to_integers() {
    let copy = "%p = getelementptr i32, ptr addrspace(1) %b, i64 %i \n %x = load i32, ptr addrspace(1) %p
        %q = getelementptr i32, ptr addrspace(1) %a, i64 %i \n store i32 %x, ptr addrspace(1) %q";
    let until_end = "%p = getelementptr i32, ptr addrspace(1) %a, i64 %i \n store i32 0, ptr addrspace(1) %p
        %done = icmp eq ptr addrspace(1) %p, %b \n br i1 %done, label %end, label %rest \n rest:";
    for layout in ["ni:1", "pu1:64:64", "p1:64:64:64:32"] {
        let run = |params, body| {
            let text = Loop { params, body, ..INCREMENT }.text().replace("e-i64:64", &format!("e-i64:64-{layout}"));
            run_lanefold("vectorize --target avx2 --width 4", &text)
        };
        for body in [copy, until_end] {
            assert_not_contains(&run("ptr addrspace(1) %a, ptr addrspace(1) %b", body), &["ptrtoint", "inttoptr"]);
        }
        assert_contains_in_order(&run("ptr addrspace(1) noalias %a, ptr addrspace(1) %b", copy), &["isvectorized"]);
    }
}

#[test]
fn options_do_not_override_hints_that_forbid() {
    let run = |hint, flags| Loop { hints: &[hint], ..INCREMENT }.vectorize(flags);
    for flags in ["--width 8", "--width 8 --interleave 4", "--interleave 4 --tail epilogue"] {
        assert_not_contains(&run("vectorize.width i32 1", flags).stdout, &["x i32>"]);
    }
    assert_contains_in_order(
        &run("interleave.count i32 1", "--width 8 --interleave 4").stderr,
        &["width 8, interleave 1,"],
    );
    assert_contains_in_order(
        &run("vectorize.predicate.enable i1 false", "--width 8 --tail mask").stderr,
        &["tail scalar"],
    );
    assert_contains_in_order(
        &run("vectorize.scalable.enable i1 false", "--target sve --width vscalex4").stderr,
        &["width 4,"],
    );
    assert_contains_in_order(&run("vectorize.width i32 4", "--width 8").stderr, &["width 8,"]);
}

#[test]
fn hoist_moves_invariants_out_of_every_structured_loop() {
    let for_loop = "%r = cf.for(i32 0, %n, i32 1, %a) : i32 {
        ^body(%i: i32, %s: i32): %m = scalar.mul(%a, %a) %t = scalar.add(%s, %m) cf.yield(%t) }";
    let do_while = "%r = cf.loop(%a) : i32 {
        ^body(%s: i32): %m = scalar.mul(%a, %a) %t = scalar.add(%s, %m)
        %c = scalar.icmp{predicate: ult}(%t, %n) cf.yield(%c, %t) }";
    for (body, name) in [(for_loop, "cf.for"), (do_while, "cf.loop")] {
        let function = crate::support::build_function("%a: i32, %n: i32", "i32", body);
        assert_contains_in_order(&run_lanefold("opt --passes hoist", &function), &["scalar.mul", name, "scalar.add"]);
        let trapping = function.replace("scalar.mul", "scalar.udiv");
        assert_contains_in_order(&run_lanefold("opt --passes hoist", &trapping), &[name, "scalar.udiv"]);
    }
}

#[test]
fn predicated_intrinsic_may_have_any_type_suffix() {
    for suffix in ["v4i23", "foo", "v4i32.bar.baz", "4xi32"] {
        let module = format!(
            "define <4 x i32> @f(<4 x i32> %a, <4 x i1> %m, i32 %n) {{
                %r = call <4 x i32> @llvm.vp.add.{suffix}(<4 x i32> %a, <4 x i32> %a, <4 x i1> %m, i32 %n)
                ret <4 x i32> %r
            }}"
        );
        assert_contains_in_order(&run_lanefold("legalize --target sse2", &module), &["%r = add <4 x i32> %a, %a"]);
    }
}

#[test]
fn disabled_i1_lane_does_not_overflow_in_signed_division() {
    for op in ["sdiv", "srem"] {
        let body = format!("%r = vp.{op}(%a, %a, vector<2 x i1> [false, false], i32 2)");
        let function = crate::support::build_function("%a: vector<2 x i1>", "vector<2 x i1>", &body);
        let run = |module: &str| {
            TestDirectory::new().execute(crate::support::get_lanefold_path(), ["run", "-", "f", "[true, true]"], module)
        };
        run(&run_lanefold("legalize --target sse2", &function)).assert_success();
        let unmasked = crate::support::build_function(
            "%a: vector<2 x i1>",
            "vector<2 x i1>",
            &format!("%r = vector.{op}(%a, %a)"),
        );
        assert_contains_in_order(&run(&unmasked).stderr, &["divided by -1"]);
    }
}

#[test]
fn external_call_with_a_converted_type_is_a_located_error() {
    let rules = include_str!("../../examples/complex/complex.rules");
    for call in [
        "%r = llvm.call(%z) : f32 [text `call float @g($0)`]",
        "%w = llvm.call() : complex.number [text `call float @g()`]  %r = complex.norm(%w)",
    ] {
        let function = crate::support::build_function("%z: complex.number", "f32", call);
        let run = crate::support::run_with_rules("opt --passes lower_complex", rules, &function);
        run.assert_failure(1, &["cannot convert a call or a return that passes `complex.number`", ":2:"]);
    }
}

#[test]
fn dominance_is_verified_in_nested_mlir_regions() {
    let wrap = |name: &str, region: &str| {
        format!(
            "\"func.func\"() <{{function_type = () -> (), sym_name = \"f\"}}> ({{
                \"{name}\"() ({{ {region} }}) : () -> ()
                \"func.return\"() : () -> ()
            }}) : () -> ()"
        )
    };
    let use_before_definition = "\"test.use\"(%x) : (i32) -> ()\n%x = \"test.def\"() : () -> i32";
    let use_in_sibling = "\"test.branch\"()[^a, ^b] : () -> ()
        ^a: %x = \"test.def\"() : () -> i32\n\"test.branch\"()[^b] : () -> ()
        ^b: \"test.use\"(%x) : (i32) -> ()";
    let run = |module: String| TestDirectory::new().run_with_stdin("opt --from mlir -", &module);
    for (name, region) in [
        ("scf.execute_region", use_before_definition),
        ("scf.execute_region", use_in_sibling),
        ("test.op", use_in_sibling),
    ] {
        run(wrap(name, region)).assert_failure(1, &["not defined on every path"]);
    }
    assert_occurrence_count(&run(wrap("test.graph_region", use_before_definition)).assert_success(), "test.use", 1);
}
