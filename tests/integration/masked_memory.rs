//! Edge cases of masked memory scalarization, checked by interpreting the legalized code.

use crate::support::loops::run;
use crate::support::machine::{Outcome, POISON, call, lanes};
use crate::support::{assert_not_contains, assert_occurrence_count, build_function, list_op_names, run_lanefold};

const BIG_ENDIAN: &str = "> target datalayout = \"E\"\n";

/// Runs `input` as legalized with no vectors, with bit tests, and with lane extracts.
fn run_on_each_target(input: &str, arguments: &[&[u64]]) -> [Outcome; 3] {
    ["scalar", "sse2", "gpu"]
        .map(|target| call(&run_lanefold(&format!("legalize --target {target}"), input), arguments))
}

/// A function of an address, a mask and a pass-through value.
fn build_load_function(op: &str, lanes: u32, element: &str) -> String {
    let v = format!("vector<{lanes} x {element}>");
    build_function(&format!("%p: ptr, %m: vector<{lanes} x i1>, %v: {v}"), &v, &format!("%r = masked.{op}(%p, %m, %v)"))
}

/// A function of an address, a mask and the value to store.
fn build_store_function(op: &str, lanes: u32, element: &str) -> String {
    let params = format!("%p: ptr, %m: vector<{lanes} x i1>, %v: vector<{lanes} x {element}>");
    build_function(&params, "", &format!("masked.{op}(%v, %p, %m)"))
}

/// The first four bits of `bits`, as a mask.
fn unpack_mask(bits: u64) -> [u64; 4] {
    [0, 1, 2, 3].map(|lane| bits >> lane & 1)
}

/// The addresses of the bytes that `accesses` cover, in order.
fn accessed_bytes(accesses: &[(u64, u64, u64)]) -> Vec<u64> {
    let mut accessed_bytes: Vec<_> = accesses.iter().flat_map(|&(address, size, _)| address..address + size).collect();
    accessed_bytes.sort();
    accessed_bytes
}

#[test]
fn lanes_are_packed_in_memory() {
    for outcome in
        run_on_each_target(&build_load_function("load{align: 1}", 4, "i24"), &[&[16], &[0, 1, 0, 1], &[7; 4]])
    {
        assert_eq!(outcome.result, lanes(&[7, 0x15_14_13, 7, 0x1B_1A_19]));
    }
    for outcome in
        run_on_each_target(&build_load_function("load{align: 1}", 4, "i1"), &[&[0b0101], &[1, 1, 1, 0], &[0, 1, 0, 1]])
    {
        assert_eq!(outcome.result, lanes(&[1, 0, 1, 1]));
    }
    for outcome in run_on_each_target(
        &build_store_function("store{align: 1}", 4, "i24"),
        &[&[16], &[0, 1, 0, 0], &[0xAA_BB_CC; 4]],
    ) {
        assert_eq!(outcome.memory[18..23], [18, 0xCC, 0xBB, 0xAA, 22]);
    }
}

#[test]
fn lane_alignment_follows_offset() {
    for element in ["i64", "ptr"] {
        let [_, redirected, branching] =
            run_on_each_target(&build_load_function("load{align: 32}", 4, element), &[&[32], &[0, 1, 1, 1], &[0; 4]]);
        assert_eq!(branching.reads, [(40, 8, 8), (48, 8, 16), (56, 8, 8)]);
        assert_eq!(redirected.reads, [(40, 8, 8), (48, 8, 8), (56, 8, 8)]);
    }
    for outcome in run_on_each_target(
        &build_store_function("compressstore{align: 16}", 4, "i32"),
        &[&[32], &[0, 1, 0, 1], &[0; 4]],
    ) {
        assert_eq!(outcome.writes.last(), Some(&(36, 4, 4)));
    }
}

#[test]
fn base_address_may_be_out_of_bounds() {
    let input = build_load_function("load{align: 1}", 4, "i8");
    assert_not_contains(&run_lanefold("legalize --target sse2 --to ll", &input), &["inbounds", "getelementptr nu"]);
    for outcome in run_on_each_target(&input, &[&[u64::MAX - 1], &[0, 0, 1, 1], &[9; 4]]) {
        assert_eq!(outcome.result, lanes(&[9, 9, 0, 1]));
    }
}

#[test]
fn inactive_lanes_are_not_accessed() {
    for target in ["scalar", "sse2", "gpu"] {
        let legalize = |input: String| run_lanefold(&format!("legalize --target {target}"), &input);
        let (load, store) = (
            legalize(build_load_function("load{align: 1}", 4, "i8")),
            legalize(build_store_function("store{align: 1}", 4, "i8")),
        );
        for mask in (0..16).map(unpack_mask) {
            let enabled: Vec<_> = (0..4).filter(|&lane| mask[lane as usize] == 1).map(|lane| 16 + lane).collect();
            let [loaded, stored] = [&load, &store].map(|legal| call(legal, &[&[16], &mask, &[0; 4]]));
            assert_eq!((accessed_bytes(&loaded.reads), accessed_bytes(&loaded.writes)), (enabled.clone(), vec![]));
            assert_eq!((accessed_bytes(&stored.reads), accessed_bytes(&stored.writes)), (vec![], enabled));
        }
    }
}

#[test]
fn sub_byte_store_writes_only_bytes_with_active_lanes() {
    for outcome in
        run_on_each_target(&build_store_function("store{align: 1}", 4, "i4"), &[&[0x20], &[0, 0, 0, 1], &[0xF; 4]])
    {
        assert_eq!((accessed_bytes(&outcome.writes), outcome.memory[0x21]), (vec![0x21], 0xF1));
    }
}

#[test]
fn big_endian_mask_has_lane_zero_in_highest_bit() {
    let input = BIG_ENDIAN.to_owned() + &build_load_function("load{align: 2}", 4, "i16");
    for outcome in run_on_each_target(&input, &[&[16], &[1, 0, 1, 0], &[7; 4]]) {
        assert_eq!(outcome.result, lanes(&[0x10_11, 7, 0x14_15, 7]));
    }
}

#[test]
fn expand_and_compress_permute_lanes_unless_mask_is_prefix() {
    let (expand, compress) = (
        build_load_function("expandload{align: 1}", 4, "i8"),
        build_store_function("compressstore{align: 1}", 4, "i8"),
    );
    for mask_text in ["%m", "vector<4 x i1> [false, true, false, true]"] {
        let arguments: &[&[u64]] = &[&[16], &[0, 1, 0, 1], &[1, 2, 3, 4]];
        for outcome in run_on_each_target(&expand.replace("%p, %m", &format!("%p, {mask_text}")), arguments) {
            assert_eq!(outcome.result, lanes(&[1, 16, 3, 17]));
        }
        for outcome in run_on_each_target(&compress.replace("%p, %m", &format!("%p, {mask_text}")), arguments) {
            assert_eq!(outcome.memory[16..20], [2, 4, 18, 19]);
        }
    }
    let prefix = build_load_function("expandload{align: 4}", 4, "i32")
        .replace("%p, %m", "%p, vector<4 x i1> [true, true, true, false]");
    assert_eq!(list_op_names(&run_lanefold("legalize --target avx2", &prefix)), ["masked.load"]);
}

#[test]
fn conflicting_lanes_are_stored_in_order() {
    let params = "%ps: vector<4 x ptr>, %m: vector<4 x i1>, %v: vector<4 x i8>";
    let arguments: &[&[u64]] = &[&[8, 8, 8, 8], &[1, 1, 1, 0], &[1, 2, 3, 4]];
    for outcome in run_on_each_target(&build_function(params, "", "masked.scatter{align: 1}(%v, %ps, %m)"), arguments) {
        assert_eq!(outcome.memory[8], 3);
    }
    for (update, expected) in [("add", 52), ("umax", 100), ("umin", 8), ("uadd_sat", 255)] {
        for outcome in run_on_each_target(
            &build_function(params, "", &format!("masked.histogram.{update}(%ps, i8 100, %m)")),
            arguments,
        ) {
            assert_eq!(outcome.memory[8], expected, "{update}");
        }
    }
}

#[test]
fn poison_mask_lane_is_frozen_once() {
    let mask: &[u64] = &[POISON, 0, 1, 0];
    for outcome in run_on_each_target(&build_load_function("expandload{align: 1}", 4, "i8"), &[&[16], mask, &[7; 4]]) {
        assert!([lanes(&[16, 7, 17, 7]), lanes(&[7, 7, 16, 7])].contains(&outcome.result), "{:?}", outcome.result);
    }
    for outcome in run_on_each_target(&build_store_function("store{align: 1}", 4, "i8"), &[&[16], mask, &[7; 4]]) {
        assert!([vec![16, 18], vec![18]].contains(&accessed_bytes(&outcome.writes)), "{:?}", outcome.writes);
    }
    let divide =
        build_function("%a: vector<4 x i8>, %m: vector<4 x i1>", "vector<4 x i8>", "%r = vp.udiv(%a, %a, %m, i32 4)");
    for outcome in run_on_each_target(&divide, &[&[5, 0, 5, 0], mask]) {
        assert_eq!(outcome.result[2], Some(1));
    }
}

#[test]
fn scalarization_is_linear_in_function_size() {
    let measure = |accesses: usize| {
        let body = "masked.store{align: 4}(%v, %p, %m)\n".repeat(accesses);
        let input = build_function("%p: ptr, %m: vector<4 x i1>, %v: vector<4 x i32>", "", &body);
        let library = lanefold::library();
        let source = lanefold::Source::new("in.lf", input);
        let mut program = lanefold::Program::parse(&library, source, lanefold::Format::Lanefold).unwrap();
        let pipeline = lanefold::Pipeline::new(&library, ["legalize"]).unwrap();
        let stats = pipeline.with_target(library.find_target("sse2").unwrap()).run(&mut program).unwrap();
        let function = program.function("f").unwrap();
        // The bounds also count what was built and then erased.
        let fired = stats.rules.values().map(|rule| rule.fired as usize).sum();
        [fired, function.op_bound(), function.value_bound(), function.block_bound()]
    };
    let (small, medium, large) = (measure(100), measure(200), measure(20_000));
    for ((small, medium), large) in small.into_iter().zip(medium).zip(large) {
        assert!(medium > small && large - small <= 199 * (medium - small), "{small}, {medium}, {large}");
    }
}

#[test]
fn compress_packs_active_lanes_over_passthru() {
    let params = "%v: vector<4 x i8>, %m: vector<4 x i1>, %old: vector<4 x i8>";
    let input = build_function(params, "vector<4 x i8>", "%r = vector.compress(%v, %m, %old)");
    for outcome in run_on_each_target(&input, &[&[1, 2, 3, 4], &[0, 1, 0, 1], &[5, 6, 7, 8]]) {
        assert_eq!(outcome.result, lanes(&[2, 4, 7, 8]));
    }
}

/// Makes one access for each byte of `%masks`, and sums what `%data` then holds and what was read.
fn build_access_loop(access: &str, lanes: u32) -> String {
    let (v, m) = (format!("vector<{lanes} x i16>"), format!("vector<{lanes} x i1>"));
    format!(
        "func @f(%data: ptr, %masks: ptr, %n: i64) -> {v} {{
          %all = cf.for(i64 0, %n, i64 1, {v} splat(1)) : {v} {{
          ^body(%i: i64, %v: {v}):
            %at = scalar.gep{{element: i8}}(%masks, %i)
            %word = scalar.load{{align: 1}}(%at) : i{lanes}
            %m = vector.bitcast(%word) : {m}
            %step = vector.step() : {v}
            %ps = vector.gep{{element: i16}}(%data, %step)
            %x = vector.add(%v, %step)
            {access}
            %seen = vector.load{{align: 2}}(%data) : {v}
            %mixed = vector.mul(%r, {v} splat(3))
            %next = vector.add(%mixed, %seen)
            cf.yield(%next)
          }}
          cf.return(%all)
        }}"
    )
}

#[test]
fn loop_accesses_are_correct_with_and_without_fast_path() {
    let reads = ["load{align: 2}(%data", "expandload{align: 2}(%data", "gather{align: 2}(%ps"];
    let writes = ["store{align: 2}(%x, %data", "compressstore{align: 2}(%x, %data", "scatter{align: 2}(%x, %ps"];
    let accesses = reads.map(|build_load_function| format!("%r = masked.{build_load_function}, %m, %x)")).into_iter();
    for access in accesses.chain(
        writes.map(|build_store_function| format!("masked.{build_store_function}, %m)  %r = vector.add(%x, %x)")),
    ) {
        for lanes in [4, 8] {
            // Each mask is followed by an all-false mask. A long run of those re-enables the fast path.
            let masks: Vec<_> = (0..1 << lanes).flat_map(|mask| [mask, 0]).chain([0; 20]).chain([5, 0]).collect();
            let (input, list) =
                (build_access_loop(&access, lanes), masks.iter().map(u32::to_string).collect::<Vec<_>>());
            let arguments = ["i16[9,8,7,6,5,4,3,2]", &format!("i8[{}]", list.join(",")), &masks.len().to_string()];
            let legal = run_lanefold("legalize --target sse2", &input);
            assert_occurrence_count(&legal, "scalar.alloca", 2);
            assert_eq!(run(&legal, &arguments), run(&input, &arguments), "{access} on {lanes} lanes");
        }
    }
}
