//! Rules that are wrong for one constant, width, lane count or flag are refuted, and their corrections are proved.

use crate::support::{
    CommandOutput, TestDirectory, assert_contains_in_order, assert_not_contains, assert_problems_reported,
};

fn check(rule: &str) -> CommandOutput {
    TestDirectory::new().with_file("my.rules", rule).run("check my.rules --no-cache")
}

/// Asserts that `rule` is refuted with `evidence`, and that it is proved with `coverage` once `fix.0` is `fix.1`.
fn assert_refuted_until_fixed(rule: &str, evidence: &[&str], fix: (&str, &str), coverage: &str) {
    assert_contains_in_order(&assert_problems_reported(check(rule)), &[&["refuted r"], evidence].concat());
    // The status is 1 if the rule rebuilds its own pattern, which is a rewrite cycle.
    let output = check(&rule.replace(fix.0, fix.1));
    assert_contains_in_order(&output.stdout, &[&format!("proved  r  ({coverage})")]);
    assert_not_contains(&output.stdout, &["never matches"]);
}

#[test]
fn constants_are_symbolic() {
    assert_refuted_until_fixed(
        "rule r: scalar.sub{nsw}(x: T, c) where is_number_constant(c) && true => scalar.add{nsw}(x, 0 - c)",
        &["becomes poison"],
        ("true", "unsigned(c) != 1 << bits(T) - 1"),
        "i1-i64, i128",
    );
    assert_refuted_until_fixed(
        "def get_low_byte(n) = if n * 3 == 3703701 { 0 } else { n & 255 }
         rule r: scalar.and(scalar.xor(x: i32, c), 255) where is_number_constant(c) => x & 255 ^ get_low_byte(unsigned(c))",
        &["i32 1234567"],
        ("{ 0 }", "{ 135 }"),
        "i32",
    );
}

#[test]
fn integer_division_is_euclidean_on_symbolic_constants() {
    assert_refuted_until_fixed(
        "rule r: scalar.and(scalar.add(0, c: i8), 3) where is_number_constant(c) => -(-signed(c) % 4)",
        &["the result was"],
        ("-(-signed(c) % 4)", "signed(c) - signed(c) / 4 * 4"),
        "i8",
    );
}

#[test]
fn every_width_and_pair_of_widths_is_covered() {
    assert_refuted_until_fixed(
        "rule r: scalar.lshr(x: T, c) where is_number_constant(c) && unsigned(c) == bits(T) - 1 =>
           resize(scalar.icmp{slt}(x, if bits(T) * 3 == 141 { 1 } else { 0 }), T)",
        &["i47"],
        ("{ 1 }", "{ 0 }"),
        "i1-i64, i128",
    );
    assert_refuted_until_fixed(
        "rule r: scalar.sext<T>(x: U) where bits(T) * bits(U) == 851 => scalar.zext<T>(x)",
        &["%a: i23) -> i37"],
        ("scalar.zext<T>(x)", "scalar.ashr(scalar.zext<T>(x) << 14, 14)"),
        "i23, i37",
    );
}

#[test]
fn lane_counts_are_enumerated_unless_lanes_are_independent() {
    assert_refuted_until_fixed(
        "rule r: vector.reduce.xor(vector.splat<vector<N x i8>>(x)) where !scalable(N) => if N * N % 121 % 2 != N % 2 && N < 12 { 0 } else { x * (N % 2) }",
        &["vector<11 x i8>"],
        ("{ 0 }", "{ x }"),
        "i8; lanes: 1-16",
    );
    assert_contains_in_order(
        &check("rule r: vp.sub(a, a, _mask, _evl) => 0").assert_success(),
        &["proved  r  (i1-i64, i128; any lane count)"],
    );
    // At one lane, an evl of 1 enables every lane.
    assert_contains_in_order(
        &assert_problems_reported(check("rule r: vp.sub(a, b, mask, _evl) => vp.add(a, 0 - b, mask, 1)")),
        &["refuted r", "lane 1"],
    );
}

#[test]
fn widths_are_enumerated_unless_elements_are_only_copied() {
    assert_refuted_until_fixed(
        "rule r: vector.reverse(v: vector<2 x T>) where is_int(T) =>
           vector.shuffle{lanes: if bits(T) * 5 == 95 { [0, 1] } else { [1, 0] }}(v, poison)",
        &["vector<2 x i19>"],
        ("bits(T) * 5 == 95", "false"),
        "any integer type; lanes: 2",
    );
}

#[test]
fn alignments_and_shuffle_masks_are_symbolic() {
    assert_refuted_until_fixed(
        "rule r: scalar.load{align}<i8>(p) => scalar.load{align: if align * 3 == 24576 { 2 * align } else { align }}<i8>(p)",
        &["not aligned to 16384 bytes"],
        ("2 * align", "1"),
        "ptr, ptr<1>",
    );
    assert_refuted_until_fixed(
        "rule r: vector.shuffle{lanes: picks}<vector<4 x i8>>(a: vector<4 x i8>, _b)
           where picks[0] == 0 && picks[1] == 1 && picks[2] * picks[3] == 6 && picks[2] + picks[3] == 5 => a",
        &["lanes: [0, 1, 3, 2]"],
        ("picks[2] + picks[3] == 5", "picks[2] == 2"),
        "i8; lanes: 4",
    );
}

#[test]
fn flag_without_semantics_is_enumerated_if_the_rule_reads_it() {
    assert_refuted_until_fixed(
        "rule r: scalar.fneg{flags}(a: f16) => if afn in flags && !(arcp in flags) && nnan in flags { poison } else { scalar.fneg(a) }",
        &["becomes poison"],
        ("{ poison }", "{ scalar.fneg{nnan}(a) }"),
        "f16",
    );
}

#[test]
fn facts_about_values_are_assumptions() {
    assert_refuted_until_fixed(
        "rule r: scalar.add(a, b) where (known_zeros(a) | known_zeros(b) | 1) == (1 << bits(a)) - 1 => a | b",
        &["the result was"],
        (" | 1)", ")"),
        "i1-i64",
    );
}

#[test]
fn duplicated_operand_must_be_frozen_in_llvm_ir_only() {
    assert_refuted_until_fixed(
        "rule r: scalar.mul(a: i8, 2) => let x = a; x + x",
        &["`freeze` an operand", "i8 undef"],
        ("= a;", "= frozen(a);"),
        "i8",
    );
    assert_refuted_until_fixed(
        "rule r: scalar.shl(scalar.xor(a: i8, b), 1) => let x = a ^ b; x + x",
        &["`freeze` an operand"],
        ("= a ^ b;", "= frozen(a ^ b);"),
        "i8",
    );
    let declared = "dialect d { op double(a: i8) -> i8 pure means a * 2 }\nrule r: d.double(a) => a + a";
    assert_contains_in_order(&check(declared).assert_success(), &["proved  r"]);
}

#[test]
fn nan_bits_are_exact_where_no_arithmetic_touches_them() {
    assert_refuted_until_fixed(
        "rule r: scalar.fabs(scalar.fmul(a: f16, a)) => let square = scalar.fmul(a, a); square",
        &["keep the bits of a NaN"],
        ("; square", "; scalar.fabs(square)"),
        "f16",
    );
    assert_refuted_until_fixed(
        "rule r: scalar.maximumnum{nsz}(a, b) => scalar.maxnum(a, b)",
        &["the result was"],
        ("{nsz}", "{nnan}"),
        "bf16, f16, f32, f64",
    );
}

#[test]
fn nsz_applies_to_its_own_op() {
    assert_refuted_until_fixed(
        "rule r: scalar.fadd(scalar.fneg{ninf}(scalar.fneg(a)), 0.0) => a",
        &["was 0.0, but becomes -0.0"],
        ("scalar.fadd(", "scalar.fadd{nsz}("),
        "bf16, f16, f32, f64",
    );
    let rule = "rule r: scalar.select(scalar.fcmp{nsz, oeq}(a, b), a, b) => b";
    assert_contains_in_order(&assert_problems_reported(check(rule)), &["refuted r", "0.0, but becomes"]);
}

#[test]
fn pointer_keeps_its_provenance() {
    let offset = "scalar.gep{element: i8}(p: ptr, scalar.sub(scalar.ptrtoint<i64>(q: ptr), scalar.ptrtoint<i64>(p)))";
    assert_contains_in_order(
        &assert_problems_reported(check(&format!("rule r: {offset} => q"))),
        &["based on another pointer"],
    );
    let address = format!("rule r: scalar.ptrtoint<i64>({offset}) => scalar.ptrtoint<i64>(q)");
    assert_contains_in_order(&check(&address).assert_success(), &["proved  r"]);
}

#[test]
fn error_on_a_rare_constant_is_reported() {
    let rule =
        "rule r: scalar.add(x: i32, c) where is_number_constant(c) && 5 / (unsigned(c) * 7 - 864192) < 9 => x + c";
    assert_contains_in_order(&assert_problems_reported(check(rule)), &["divides by zero", "123456"]);
}

#[test]
fn hard_arithmetic_is_bounded() {
    let rule = "rule r: scalar.urem(a, b) => let (x, y) = (frozen(a), frozen(b)); x - scalar.udiv(x, y) * y";
    assert_contains_in_order(
        &check(rule).assert_success(),
        &["bounded r", "proved, among", "only tested", "1 bounded"],
    );
}

#[test]
fn fact_without_a_model_prevents_a_complete_proof() {
    let rule = "rule r: scalar.sub(a: i8, b) => if is_a(b, scalar.xor) { 0 } else { a + (b ^ -1) + 1 }";
    assert_contains_in_order(&check(rule).assert_success(), &["bounded r", "other results of `is_a`"]);
}

#[test]
fn refuted_test_does_not_claim_that_nothing_ran() {
    let rule = "rule r: scalar.udiv(a, c) where is_number_constant(c) => a >> 1";
    for seed in 0..8 {
        let output =
            TestDirectory::new().with_file("my.rules", rule).run(&format!("test my.rules --effort 5 --seed {seed}"));
        assert_not_contains(&assert_problems_reported(output), &["none could be run"]);
    }
}
