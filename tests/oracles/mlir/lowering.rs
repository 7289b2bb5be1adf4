//! The library of MLIR's core dialects, against MLIR's own parser, printer and lowering.

use super::generator::generate_program;
use super::mlir_opt;
use crate::support::property::seeds;
use crate::support::{TestDirectory, assert_not_contains, run_lanefold};

const SCALARS: &str = include_str!("../../support/mlir/scalars.mlir");
const CONTROL: &str = include_str!("../../support/mlir/control.mlir");
const MEMREFS: &str = include_str!("../../support/mlir/memrefs.mlir");
const VECTORS: &str = include_str!("../../support/mlir/vectors.mlir");
const SCALABLE: &str = include_str!("../../support/mlir/scalable.mlir");
/// The ops that MLIR cannot lower.
const CLASSIFICATION: &str = "func.func @main() {
  %x = arith.constant dense<[0.0, 0x00000001, 0x00800000, -1.5, 0xFF800000, 0x7FC00000]> : vector<6xf32>
  %is_infinite = math.isinf %x : vector<6xf32>
  %is_normal = math.isnormal %x : vector<6xf32>
  vector.print %is_infinite : vector<6xi1>
  vector.print %is_normal : vector<6xi1>
  return
}";

/// The patterns that no pass of `mlir-opt` applies.
const PATTERNS: &str = r#"module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %functions = transform.structured.match ops{["func.func"]} in %root : (!transform.any_op) -> !transform.any_op
    transform.apply_patterns to %functions { transform.apply_patterns.vector.lower_scan } : !transform.any_op
    transform.yield
  }
}"#;
const MLIR_LOWERING: &str = "transform-preload-library{transform-library-paths=patterns.mlir},transform-interpreter,\
    lower-affine,scf-forall-to-for,func.func(lower-vector-mask,lower-vector-multi-reduction,convert-vector-to-scf,\
    expand-realloc,memref-expand,math-expand-ops{ops=clampf}),convert-math-to-funcs,expand-strided-metadata,lower-affine,convert-scf-to-cf,\
    convert-vector-to-llvm,func.func(arith-expand),convert-math-to-llvm,convert-math-to-libm,convert-vector-to-llvm,\
    convert-to-llvm,reconcile-unrealized-casts";
const RUNTIME: &str = "libraries=$(llvm-config-22 --libdir); \
    utilities=$libraries/libmlir_runner_utils.so.22.1; c_utilities=$libraries/libmlir_c_runner_utils.so.22.1";

/// Removes the addresses that the runtime library prints.
fn remove_addresses(output: &str) -> String {
    regex::Regex::new("0x[0-9a-f]+").unwrap().replace_all(output, "").into()
}

fn run_with_mlir(program: &str) -> String {
    let directory = TestDirectory::new().with_file("in.mlir", program).with_file("patterns.mlir", PATTERNS);
    let script = format!(
        "{RUNTIME}; mlir-opt-22 '--pass-pipeline=builtin.module({MLIR_LOWERING})' in.mlir -o lowered.mlir &&
         mlir-runner-22 lowered.mlir --entry-point-result=void --shared-libs=$utilities,$c_utilities"
    );
    remove_addresses(&directory.run_shell(&script).assert_success())
}

/// Compiles `program` by the lanefold `command`, links it with `c_source`, and runs it.
fn run_with_caller(command: &str, program: &str, c_source: &str) -> String {
    let directory = TestDirectory::new().with_file("in", program).with_file("caller.c", c_source);
    let script = format!(
        "{RUNTIME}; lanefold {command} in -o out.ll &&
         clang-22 -w out.ll caller.c -Wl,--wrap=main $utilities $c_utilities $libraries/libmlir_float16_utils.so.22.1 -Wl,-rpath,$libraries -lm -o program && ./program"
    );
    remove_addresses(&directory.run_shell(&script).assert_success())
}

fn run_with_lanefold(command: &str, program: &str) -> String {
    run_with_caller(command, program, "void __real_main(void); int __wrap_main(void) { __real_main(); return 0; }")
}

fn assert_same_lines(actual: &str, expected: &str, context: &str) {
    let differences =
        Vec::from_iter(actual.lines().zip(expected.lines()).filter(|(actual, expected)| actual != expected));
    assert!(differences.is_empty() && actual.len() == expected.len(), "{context}: (lanefold, MLIR) {differences:#?}");
}

/// Returns the ops of `program` as MLIR prints them in generic form, without constants and the names of values.
fn list_generic_ops(program: &str) -> String {
    let text = mlir_opt("--mlir-print-op-generic --mlir-print-local-scope", program);
    let text = regex::Regex::new(r"[%^][\w#:]+|\s*//.*").unwrap().replace_all(&text, "");
    text.lines().filter(|line| !line.contains("\"arith.constant\"")).map(|line| format!("{}\n", line.trim())).collect()
}

fn check_forms(program: &str) {
    let (expected, generic) = (list_generic_ops(program), mlir_opt("--mlir-print-op-generic", program));
    for input in [program, &mlir_opt("", program), &generic] {
        assert_not_contains(&run_lanefold("opt --passes flatten --from mlir --to lf", input), &["mlir.op"]);
        let output = run_lanefold("opt --passes flatten --from mlir", input);
        // A sparse attribute is written densely.
        let filter = |text: &str| Vec::from_iter(text.lines().filter(|line| !line.contains("\"few\""))).join("\n");
        assert_same_lines(&filter(&list_generic_ops(&output)), &filter(&expected), "the round trip");
    }
}

fn check_program(program: &str) {
    let expected = run_with_mlir(program);
    assert_same_lines(&run_with_lanefold("legalize --from mlir --target sse2", program), &expected, "legalize");
    assert_same_lines(
        &run_with_lanefold("vectorize --from mlir --target sse2", &mlir_opt("--mlir-print-op-generic", program)),
        &expected,
        "vectorize",
    );
    assert_same_lines(
        &run_with_lanefold("legalize --target scalar --from lf", &run_lanefold("opt --from mlir --to lf", program)),
        &expected,
        "`.lf`",
    );
    assert_same_lines(
        &remove_addresses(&TestDirectory::new().run_with_stdin("run --from mlir - main", program).assert_success()),
        &expected,
        "run",
    );
    check_forms(program);
}

#[test]
fn scalar_ops_match_mlir() {
    check_program(SCALARS);
}

#[test]
fn control_flow_matches_mlir() {
    check_program(CONTROL);
}

#[test]
fn memrefs_match_mlir() {
    check_program(MEMREFS);
}

#[test]
fn vector_accesses_and_masks_match_mlir() {
    check_program(VECTORS);
}

#[test]
fn scalable_vectors_run_at_fixed_vscale() {
    assert_eq!(run_with_lanefold("legalize --from mlir --target sse2 --vscale 2", SCALABLE), "66\n( 1, 2, 3, 4 )\n");
    check_forms(SCALABLE);
}

#[test]
fn floats_are_classified() {
    let output = run_with_lanefold("legalize --from mlir --target sse2", CLASSIFICATION);
    assert_eq!(output, "( 0, 0, 0, 0, 1, 0 )\n( 0, 0, 1, 1, 0, 0 )\n");
    check_forms(CLASSIFICATION);
}

#[test]
fn generated_programs_match_mlir_runner() {
    for seed in seeds(2) {
        let program = generate_program(seed);
        assert_same_lines(
            &run_with_lanefold("legalize --from mlir --target sse2", &program),
            &run_with_mlir(&program),
            &format!("seed {seed}"),
        );
    }
}

#[test]
fn generated_program_survives_both_forms() {
    check_forms(&generate_program(0));
}

#[test]
fn test_programs_have_every_declared_op() {
    let programs = [SCALARS, CONTROL, MEMREFS, VECTORS, SCALABLE, CLASSIFICATION, &generate_program(0)];
    let text = programs.map(|program| run_lanefold("opt --from mlir --to lf", program)).concat();
    let library = lanefold::with_mlir(lanefold::library());
    let is_missing = |name: &&str| !["(", "{", " ", "\n"].iter().any(|next| text.contains(&format!(" {name}{next}")));
    let declared = library.registry.ops().iter().filter(|op| op.def().syntax.is_some()).map(|op| op.name());
    // A constant is a literal in `.lf`.
    assert_eq!(Vec::from_iter(declared.filter(is_missing)), ["arith.constant"]);
}

#[test]
fn c_caller_passes_and_receives_descriptors() {
    let program =
        "func.func private @shift(memref<?xf32>, index) -> (memref<?xf32>, i32) attributes {llvm.emit_c_interface}
      func.func @second(%m: memref<?xf32>) -> (memref<*xf32>, f32) attributes {llvm.emit_c_interface} {
        %c1 = arith.constant 1 : index
        %rest, %size = call @shift(%m, %c1) : (memref<?xf32>, index) -> (memref<?xf32>, i32)
        %x = memref.load %rest[%c1] : memref<?xf32>
        %any = memref.cast %rest : memref<?xf32> to memref<*xf32>
        return %any, %x : memref<*xf32>, f32
      }";
    let caller = r#"#include <stdio.h>
      #include <stdlib.h>
      typedef struct { float *allocated, *aligned; long offset, size, stride; } Memref;
      typedef struct { Memref rest; int size; } Shifted;
      typedef struct { long rank; Memref *descriptor; float x; } Result;
      void _mlir_ciface_second(Result *, Memref *);
      void _mlir_ciface_shift(Shifted *out, Memref *m, long n) {
        *out = (Shifted){{m->allocated, m->aligned + n, 0, m->size - n, 1}, 0};
      }
      int __wrap_main(void) {
        float data[] = {1, 2, 3, 4};
        Result result;
        _mlir_ciface_second(&result, &(Memref){data, data, 0, 4, 1});
        printf("%ld %ld %g", result.rank, result.descriptor->size, result.x);
        free(result.descriptor);
        return 0;
      }"#;
    assert_eq!(run_with_caller("legalize --from mlir --target sse2", program, caller), "1 3 3");
}
