//! Vectorized code keeps the floating-point environment clean, and LLVM compiles it under the function's attributes.

use crate::support::{TestDirectory, assert_contains_in_order};

/// Each loop divides only where the divisor is valid. The disabled lanes hold zero divisors and overflowing quotients.
const DIVISIONS: &str = r#"
#define DIVIDE(name, T, op) \
  void name(T *restrict out, T *restrict a, T *restrict b, char *restrict on, long n) { \
    for (long i = 0; i < n; i++) if (on[i]) out[i] = a[i] op b[i]; \
  }
DIVIDE(sdiv32, int, /) DIVIDE(srem32, int, %) DIVIDE(udiv32, unsigned, /) DIVIDE(udiv16, unsigned short, /)
DIVIDE(urem8, unsigned char, %)
"#;

const DIVISION_DRIVER: &str = r#"
#define _GNU_SOURCE
#include <fenv.h>
#include <stdio.h>
#define CHECK(name, T, op) { \
  void name(T *, T *, T *, char *, long); \
  T out[64] = {0}, a[64], b[64]; char on[64]; \
  for (int i = 0; i < 64; i++) { \
    on[i] = i % 4 < 2; a[i] = on[i] ? -7 - i : 1u << (8 * sizeof(T) - 1); b[i] = on[i] ? 1 + i % 3 : -(i & 1); \
  } \
  name(out, a, b, on, 61); \
  for (int i = 0; i < 61; i++) wrong_count += out[i] != (on[i] ? (T)(a[i] op b[i]) : 0); \
}
int main(void) {
  int wrong_count = 0;
  feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW);
  CHECK(sdiv32, int, /) CHECK(srem32, int, %) CHECK(udiv32, unsigned, /) CHECK(udiv16, unsigned short, /)
  CHECK(urem8, unsigned char, %)
  printf("%d wrong\n", wrong_count);
}
"#;

#[test]
fn integer_division_in_floats_raises_no_exception() {
    let directory = TestDirectory::new().with_file("kernel.c", DIVISIONS).with_file("main.c", DIVISION_DRIVER);
    directory
        .run_shell("clang-22 -O2 -flto=thin -S -emit-llvm kernel.c -o in.ll && clang-22 -c main.c")
        .assert_success();
    for flags in ["--width 2", "--width 4", "--width 8 --tail mask"] {
        let build = format!("lanefold vectorize {flags} in.ll -o out.ll && clang-22 -O2 out.ll main.o -lm -o program");
        assert_eq!(directory.run_shell(&format!("{build} && ./program")).assert_success(), "0 wrong\n", "{flags}");
        assert_contains_in_order(&directory.read("out.ll"), &["fdiv <"]);
    }
}

#[test]
fn sum_of_absolute_differences_compiles_at_every_avx512_width() {
    let source = "int f(unsigned char *a, unsigned char *b, long n) {
        int sum = 0;
        for (long i = 0; i < n; i++) sum += __builtin_abs(a[i] - b[i]);
        return sum;
    }";
    let directory = TestDirectory::new().with_file("in.c", source);
    for preference in ["", "-mprefer-vector-width=256", "-mprefer-vector-width=128"] {
        let clang = format!("clang-22 --target=x86_64-linux-gnu -march=x86-64-v4 {preference} -O2");
        for flags in ["", "--width 64", "--width 16 --interleave 4"] {
            let vectorize =
                format!("{clang} -flto=thin -S -emit-llvm in.c -o - | lanefold vectorize {flags} -o out.ll");
            directory.run_shell(&format!("{vectorize} && {clang} -fno-crash-diagnostics -c out.ll")).assert_success();
            assert_contains_in_order(&directory.read("out.ll"), &[" x i8>"]);
        }
    }
}
