//! Edge cases of vector predication expansion, checked by interpreting the legalized code.

use crate::support::machine::{POISON, call, lanes};
use crate::support::{build_function, run_lanefold};

const PARAMS: &str = "%a: vector<4 x i32>, %b: vector<4 x i32>, %m: vector<4 x i1>, %n: i32";
const V: &str = "vector<4 x i32>";
const ALL_TRUE: &[u64] = &[1; 4];
const MINUS_ONE: u64 = 0xFFFF_FFFF;

/// Checks the first lanes of `op` on `a`, `b`, a mask and an evl, once legalized with and without vectors.
#[track_caller]
fn assert_result_lanes(op: &str, result: &str, arguments: [&[u64]; 4], expected: &[u64]) {
    let input = build_function(PARAMS, result, &format!("%r = {op} : {result}"));
    let folded = run_lanefold("legalize --target rvv --vp-evl fold", &input);
    for (target, input) in [("scalar", &input), ("sse2", &input), ("sse2", &folded)] {
        let legal = run_lanefold(&format!("legalize --target {target}"), input);
        assert_eq!(call(&legal, &arguments).result[..expected.len()], lanes(expected), "{legal}");
    }
}

#[test]
fn reduction_respects_evl_and_mask() {
    let (sum, a) = ("vp.reduce.add(i32 100, %a, %m, %n)", &[1, 2, 4, 8]);
    assert_result_lanes(sum, "i32", [a, a, ALL_TRUE, &[2]], &[103]);
    assert_result_lanes(sum, "i32", [a, a, &[0, 1, 1, 1], &[3]], &[106]);
    assert_result_lanes(sum, "i32", [a, a, ALL_TRUE, &[0]], &[100]);
    let discarded =
        run_lanefold("legalize --target rvv --vp-evl discard", &build_function(PARAMS, "i32", &format!("%r = {sum}")));
    assert_eq!(call(&run_lanefold("legalize --target sse2", &discarded), &[a, a, ALL_TRUE, &[2]]).result, [Some(103)]);
}

#[test]
fn poison_mask_lane_past_evl_is_ignored() {
    let arguments: [&[u64]; 4] = [&[10, 20, 30, 40], &[5, 4, 0, 0], &[1, 1, POISON, POISON], &[2]];
    assert_result_lanes("vp.reduce.add(i32 0, %a, %m, %n)", "i32", arguments, &[30]);
    assert_result_lanes("vp.merge(%m, %a, %b, %n)", V, arguments, &[10, 20, 0, 0]);
    assert_result_lanes("vp.udiv(%a, %b, %m, %n)", V, arguments, &[2, 5]);
}

#[test]
fn reverse_splice_first_set_and_merge_depend_on_evl() {
    let (a, b) = (&[1, 2, 3, 4], &[5, 6, 7, 8]);
    assert_result_lanes("vp.reverse(%a, %m, %n)", V, [a, b, ALL_TRUE, &[3]], &[3, 2, 1]);
    assert_result_lanes("vp.splice{offset: 1}(%a, %b, %m, %n, %n)", V, [a, b, ALL_TRUE, &[3]], &[2, 3, 5]);
    assert_result_lanes("vp.splice{offset: -1}(%a, %b, %m, %n, %n)", V, [a, b, ALL_TRUE, &[3]], &[3, 5, 6]);
    assert_result_lanes("vp.first_set(%a, %m, %n)", "i32", [&[0, 0, 0, 9], b, ALL_TRUE, &[2]], &[2]);
    assert_result_lanes("vp.first_set(%a, %m, %n)", "i32", [&[9, 0, 9, 0], b, &[0, 1, 1, 1], &[4]], &[2]);
    assert_result_lanes("vp.merge(%m, %a, %b, %n)", V, [a, b, ALL_TRUE, &[1]], &[1, 6, 7, 8]);
}

#[test]
fn first_fault_load_count_is_bounded_by_evl() {
    let body = "%pair = vp.load_ff{align: 4}(%p, %m, %n) : struct<vector<4 x i32>, i32>
                %r = scalar.get_field{path: [1]}(%pair)";
    let input = build_function("%p: ptr, %m: vector<4 x i1>, %n: i32", "i32", body);
    let legal = run_lanefold("opt --passes legalize,fold,dce --target sse2", &input);
    assert_eq!(call(&legal, &[&[16], ALL_TRUE, &[0]]).result, [Some(0)]);
    assert!(matches!(call(&legal, &[&[16], ALL_TRUE, &[2]]).result[..], [Some(1 | 2)]));
}

#[test]
fn neutral_elements_depend_on_fast_math_flags() {
    let (nan, infinity, largest) = (f32::NAN, f32::INFINITY, f32::MAX);
    for (op, neutral) in [
        ("fadd", -0.0),
        ("fmul", 1.0),
        ("minnum", nan),
        ("minnum{nnan}", infinity),
        ("minnum{nnan, ninf}", largest),
        ("maxnum{nnan}", -infinity),
        ("maxnum{nnan, ninf}", -largest),
        ("minimum", infinity),
        ("minimum{ninf}", largest),
        ("maximum", -infinity),
        ("maximum{ninf}", -largest),
    ] {
        let body = format!("%r = vp.reduce.{op}(%s, %v, %m, i32 4)");
        let legal = run_lanefold(
            "legalize --target sse2",
            &build_function("%s: f32, %v: vector<4 x f32>, %m: vector<4 x i1>", "f32", &body),
        );
        let literal = legal.split_once("f32> splat(").and_then(|(_, rest)| rest.split_once(')')).expect(&legal).0;
        let actual = match literal.strip_prefix("0x") {
            Some(bits) => f32::from_bits(u32::from_str_radix(bits, 16).unwrap()),
            None => literal.parse().unwrap(),
        };
        assert!(actual.to_bits() == neutral.to_bits() || actual.is_nan() && neutral.is_nan(), "{op}: {legal}");
    }
}

#[test]
fn inactive_lanes_use_safe_divisor_to_avoid_overflow() {
    let arguments: [&[u64]; 4] = [&[6, 1 << 31, 1 << 31, 1 << 31], &[MINUS_ONE; 4], &[1, 0, 1, 1], &[2]];
    assert_result_lanes("vp.sdiv(%a, %b, %m, %n)", V, arguments, &[MINUS_ONE - 5]);
    assert_result_lanes("vp.sdiv(%a, vector<4 x i32> splat(-1), %m, %n)", V, arguments, &[MINUS_ONE - 5]);
    assert_result_lanes("vp.srem(%a, vector<4 x i32> splat(-1), %m, %n)", V, arguments, &[0]);
}
