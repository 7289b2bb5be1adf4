//! LLVM IR round-trips, and block arguments are written as valid phis.

use crate::support::{
    assert_contains_in_order, assert_not_contains, assert_occurrence_count, convert_format, list_trimmed_lines,
    run_lanefold, samples,
};
use lanefold::Format::{Lanefold, Llvm};

/// The lines of `text`, less the declarations of intrinsics, which the writer adds.
fn list_non_intrinsic_lines(text: &str) -> Vec<&str> {
    list_trimmed_lines(text)
        .into_iter()
        .filter(|line| !(line.starts_with("declare") && line.contains("@llvm.")))
        .collect()
}

/// The lines of the block `label`, after the label.
fn list_block_lines<'a>(text: &'a str, label: &str) -> Vec<&'a str> {
    let rest = list_trimmed_lines(text).into_iter().skip_while(|line| line.strip_suffix(':') != Some(label)).skip(1);
    rest.take_while(|line| !line.ends_with(':') && *line != "}").collect()
}

#[test]
fn module_round_trips_directly_and_through_lf() {
    for sample in samples::ALL {
        let direct = convert_format(sample, Llvm, Llvm);
        assert_eq!(list_non_intrinsic_lines(&direct), list_non_intrinsic_lines(sample));
        assert_eq!(convert_format(&convert_format(sample, Llvm, Lanefold), Lanefold, Llvm), direct);
    }
}

#[test]
fn invoke_result_uses_normal_edge_and_landingpad_stays_first() {
    assert_contains_in_order(
        &convert_format(samples::INVOKE, Llvm, Lanefold),
        &["%made = llvm.invoke", "^join(%made), ^pad(%x)"],
    );
    for target in ["sse2", "scalar"] {
        let legal = run_lanefold(&format!("legalize --target {target}"), samples::INVOKE);
        assert_contains_in_order(&legal, &["%made = invoke <2 x i32> @make() to label %", " unwind label %pad"]);
        let first = list_block_lines(&legal, "pad").into_iter().find(|line| !line.contains(" = phi "));
        assert_eq!(first, Some("%thrown = landingpad { ptr, i32 } cleanup"), "{legal}");
        convert_format(&legal, Llvm, Llvm);
    }
}

#[test]
fn duplicate_edges_repeat_phi_entries_or_are_split() {
    assert_occurrence_count(&run_lanefold("legalize --target sse2", samples::DUPLICATE_EDGES), "[ %x, %entry ]", 3);
    let differing = "func @f(%c: i1) -> i32 {
        ^entry:
          cf.cond_br(%c) ^out(i32 1), ^out(i32 2)
        ^out(%r: i32):
          cf.return(%r)
        }";
    let written = convert_format(differing, Lanefold, Llvm);
    assert_eq!(list_block_lines(&written, "entry"), ["br i1 %c, label %out, label %0"]);
    assert_eq!(list_block_lines(&written, "0"), ["br label %out"]);
    assert_eq!(list_block_lines(&written, "out")[0], "%r = phi i32 [ 1, %entry ], [ 2, %0 ]");
}

#[test]
fn unnamed_values_and_block_addresses_are_renumbered() {
    for input in [samples::NUMBERED, &convert_format(samples::NUMBERED, Llvm, Lanefold)] {
        let legal = run_lanefold("legalize --target sse2 --to ll", input);
        let number = |line: &str| line.trim_start_matches('%').split([' ', ':']).next()?.parse::<usize>().ok();
        let numbers: Vec<_> = list_trimmed_lines(&legal).into_iter().filter_map(number).collect();
        assert!(numbers.len() > 6 && numbers.iter().copied().eq(3..3 + numbers.len()), "{legal}");
        let label = legal.split_once("blockaddress(@f, %").unwrap().1.split_once(')').unwrap().0;
        assert_occurrence_count(&legal, &format!("blockaddress(@f, %{label})"), 2);
        assert_contains_in_order(list_block_lines(&legal, label)[0], &["mul i32"]);
        assert_not_contains(&legal, &["uselistorder"]);
    }
}

#[test]
fn new_declarations_are_unique_and_in_function_order() {
    let function = |(index, bits)| {
        let call =
            format!("call i{bits} @llvm.vp.reduce.add.v2i{bits}(i{bits} 0, <2 x i{bits}> %v, <2 x i1> %m, i32 2)");
        let padding = " ".repeat(40_000);
        format!(
            "define i{bits} @f{index}(<2 x i{bits}> %v, <2 x i1> %m) {{\n%r = {call}{padding}\nret i{bits} %r\n}}\n"
        )
    };
    let input: String = [64, 8, 64, 32, 16, 8].into_iter().enumerate().map(function).collect();
    let legal = run_lanefold("legalize --target sse2 -j 4", &input);
    let declared: Vec<_> = legal.lines().filter(|line| line.starts_with("declare")).collect();
    assert_eq!(declared, [64, 8, 32, 16].map(|n| format!("declare i{n} @llvm.vector.reduce.add.v2i{n}(<2 x i{n}>)")));
}

fn build_store_function(constant: &str) -> String {
    format!("define void @f(ptr %p) {{\n  store {constant}, ptr %p\n  ret void\n}}\n")
}

#[test]
fn llvm_23_float_literals_are_parsed_bit_exactly() {
    for (ty, read, written) in [
        ("float", "1.000000e-01", "0x3FB99999A0000000"),
        ("float", "1.401300e-45", "0x36A0000000000000"),
        // Just above halfway between two floats, but halfway as a double.
        ("float", "1.00000005960464477539062500001", "0x3FF0000020000000"),
        ("float", "f0x40490FDB", "0x400921FB60000000"),
        ("float", "-0x1.8p-1", "-7.500000e-01"),
        ("float", "+inf", "0x7FF0000000000000"),
        ("float", "-qnan", "0xFFF8000000000000"),
        ("float", "+nan(0x1)", "0x7FF8000020000000"),
        ("double", "+snan(0x4000000000123)", "0x7FF4000000000123"),
        ("half", "1.000980e+00", "0xH3C01"),
        ("bfloat", "7.873530e-03", "0xR3C01"),
        ("x86_fp80", "1.000000e-01", "0xK3FFBCCCCCCCCCCCCCCCD"),
        ("x86_fp80", "+snan(0x1)", "0xK7FFF8000000000000001"),
        ("fp128", "f0x3FFF0000000000000000000000000001", "0xL00000000000000013FFF000000000000"),
        ("ppc_fp128", "f0x3C000000000000013FF0000000000000", "0xM3FF00000000000003C00000000000001"),
        ("ppc_fp128", "0.1", "0xM3FB999999999999ABC5999999999999A"),
    ] {
        assert_contains_in_order(
            &convert_format(&build_store_function(&format!("{ty} {read}")), Llvm, Llvm),
            &[&format!("store {ty} {written},")],
        );
    }
}

#[test]
fn llvm_23_types_and_instructions_pass_through() {
    let text = "define b32 @f(ptr %p, i32 %i, <4 x i32> %v) {\n  %a = bitcast i32 %i to b32\n  \
        store <2 x b8> <b8 -1, b8 2>, ptr %p, align 1\n  \
        %b = atomicrmw elementwise add ptr %p, <4 x i32> %v monotonic, align 16\n  ret b32 %a\n}\n";
    assert_eq!(
        list_trimmed_lines(&convert_format(&convert_format(text, Llvm, Lanefold), Lanefold, Llvm)),
        list_trimmed_lines(text)
    );
    assert_contains_in_order(
        &convert_format(
            &text.replace("bitcast i32 %i to b32\n", "freeze b32 1\n  %x = uitofp nnan nneg i32 %i to float\n"),
            Llvm,
            Llvm,
        ),
        &["uitofp nneg i32"],
    );
}
