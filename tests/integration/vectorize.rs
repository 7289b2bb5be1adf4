//! Vectorizer tests that generate their input or compute on their output.

use crate::support::loops::{INCREMENT, Loop, run, vectorize};
use crate::support::{TestDirectory, assert_contains_in_order, assert_not_contains, assert_occurrence_count};

const OVERLAPPING: Loop = Loop { params: "ptr %a, ptr %b", ..INCREMENT };

/// Vectorizes `module` with `flags`, asserts that `@f` gives the same result on `arguments`, and returns the output.
#[track_caller]
fn vectorize_and_compare(module: &str, flags: &str, arguments: &[&str]) -> String {
    let out = vectorize(flags, module).stdout;
    assert_eq!(run(&out, arguments), run(module, arguments), "{flags}\n{out}");
    out
}

fn format_zero_buffer(ty: &str, count: usize) -> String {
    format!("{ty}{:?}", vec![0; count])
}

#[test]
fn modular_or_wrapping_index_is_not_affine() {
    for index in ["%j = and i64 %i, 15", "%j = urem i64 %i, 16"] {
        let body = format!("{index} \n %x = i32 %a[%j] \n %y = add i32 %x, 1 \n %a[%j] = i32 %y");
        let out = vectorize_and_compare(
            &Loop { body: &body, ..INCREMENT }.text(),
            "--width 4",
            &[&format_zero_buffer("i32", 16), "i32[0]", "70"],
        );
        assert_not_contains(&out, &["load <4 x i32>", "store <4 x i32>"]);
    }
    let body = "%k = phi i8 [ -6, %entry ], [ %l, %latch ] \n %l = add i8 %k, 1 \n %j = zext i8 %k to i64 \n %x = i8 %b[%j] \n %a[%i] = i8 %x";
    let table = format!("i8{:?}", (0..=255).map(|n: i32| n as i8).collect::<Vec<_>>());
    vectorize_and_compare(
        &Loop { body, ..INCREMENT }.text(),
        "--width 4",
        &[&format_zero_buffer("i8", 12), &table, "12"],
    );
}

#[test]
fn find_last_lane_index_is_never_poison() {
    let body = "%r = phi i8 [ 3, %entry ], [ %s, %latch ] \n %x = i8 %b[%i] \n %on = icmp ugt i8 %x, 120 \n %s = select i1 %on, i8 %x, i8 %r";
    let text = Loop { body, result: "i8 %s", ..INCREMENT }.text();
    let out = vectorize_and_compare(&text, "--width 8 --interleave 2", &["i8[0]", &format_zero_buffer("i8", 32), "32"]);
    let (before, after) = out.split_once("@llvm.ctlz.i16(i16 ").unwrap();
    assert_contains_in_order(before, &[&format!("{} = or i16", after.split(',').next().unwrap())]);
}

#[test]
fn runtime_check_cost_raises_minimum_trip_count() {
    let get_min_trip_count = |params| {
        let body = "%x = i64 %b[%i] \n %a[%i] = i64 %x \n %c[%i] = i64 %x \n %d[%i] = i64 %x \n %e[%i] = i64 %x";
        let out = Loop { params, body, ..INCREMENT }.vectorize("--target sse2").assert_vectorized();
        out.lines().find(|line| line.contains("icmp uge")).unwrap().rsplit(' ').next().unwrap().parse::<u32>().unwrap()
    };
    assert!(
        get_min_trip_count("ptr %a, ptr %b, ptr %c, ptr %d, ptr %e")
            > get_min_trip_count("ptr noalias %a, ptr noalias %b, ptr noalias %c, ptr noalias %d, ptr %e")
    );
}

#[test]
fn vectorization_is_deterministic_across_thread_counts() {
    let text = Loop { body: "%x = i32 %b[%i] \n %j = shl i64 %i, 1 \n %a[%j] = i32 %x", ..OVERLAPPING }.text();
    let function = &text[text.find("define").unwrap()..text.find("!0 = ").unwrap()];
    let module: String =
        (0..200).map(|index| function.replace("@f", &format!("@f{index}"))).chain([text.clone()]).collect();
    let [one, four] = [1, 4].map(|threads| {
        TestDirectory::new()
            .run_with_stdin(&format!("vectorize --target avx2 --width 4 --remarks - -j {threads} -"), &module)
    });
    assert_eq!((&one.stdout, &one.stderr), (&four.stdout, &four.stderr));
    assert_occurrence_count(&one.stderr, "loop vectorized", 201);
}
