//! Generated C loops print the same once they are vectorized and compiled, at every width and with every tail.

use crate::support::TestDirectory;
use crate::support::property::{check_and_shrink, seeds};
use fastrand::Rng;

const LOOP_COUNT: usize = 24;
const TAILS: [&str; 6] = ["scalar", "epilogue", "mask", "lane-mask", "lane-mask-control", "evl"];

/// `V` stands for a value and `C` for a condition.
const STATEMENTS: &[&str] = &[
    "a[i] = V;",
    "if (C) a[i] = V;",
    "if (C) d[i] += V; else a[i] = V;",
    "if (C) d[count++] = V;",
    "if (C) a[i] = *from++;",
    "sum += V;",
    "if (C) sum ^= V;",
    "a[i] = sum += V;",
    "hash = hash * 31 + V;",
    "hash = (hash << 3) + V - 5;",
    "if (C) last = V;",
    "if (C) where = i;",
    "if (b[i] < best) best = b[i], where = i;",
    "if (c[i] >= best) best = c[i], where = i;",
    "if (real[i] > most) most = real[i], where = i;",
    "if (real[i] <= most) most = real[i];",
    "d[b[i] & 15] += V;",
    "d[c[i] & 7]++;",
    "if (c[i] > 0) a[i] = V / c[i];",
    "a[i] = last; last = V;",
    "a[n - i] = V;",
    "d[2 * i] = V, d[2 * i + 1] = V;",
    "a[i + 5] = a[i] + V;",
    "if (b[i] == 77) break;",
];
const VALUES: &[&str] = &["b[i]", "c[i + 1]", "(b[i] ^ c[i])", "i", "3", "b[c[i] & 63]", "(b[i] >> 2)", "c[2 * i]"];
const CONDITIONS: &[&str] = &["b[i] > 20", "c[i] & 1", "b[i] < c[i]", "real[i] < 0", "b[i] > 120", "c[i] != 9"];

const MAIN: &str = r#"
int printf(const char *, ...);
#define LOOP(name, T, ...) \
  static T name##a[600], name##b[600], name##c[600], name##d[600]; \
  __attribute__((noinline)) long name(long n) { \
    T *a = name##a, *b = name##b, *c = name##c, *d = name##d, *from = c, sum = 1, hash = 2, last = 3, best = 4; \
    long where = -1; int count = 0; float most = -2; \
    for (long i = 0; i < (n < 250 ? n : 250); i++) { __VA_ARGS__ } \
    return sum + 3L * hash + 5L * last + 7L * best + 11 * where + 13 * count + 17L * __builtin_bit_cast(int, most); \
  } \
  __attribute__((constructor, optnone)) static void name##_run(void) { \
    unsigned long all = 0; \
    for (long n = 0; n < 250; n += n / 4 + 1) { \
      for (int i = 0; i < 600; i++) name##b[i] = draw(), name##c[i] = draw() / 8, real[i] = REALS[draw() & 7]; \
      all = all * 1000003 + name(n); \
      for (int i = 0; i < 600; i++) all = all * 1000003 + name##a[i] + 3L * name##d[i]; \
    } \
    printf(#name " %lx\n", all); \
  }
static float real[600], REALS[] = {0.0f, -0.0f, -1, -3, __builtin_nanf(""), -0.0f, -1.5, 0};
static signed char draw(void) { static unsigned state; return (state = state * 1664525 + 1013904223) >> 24; }
int main(void) {}
"#;

/// The number of a loop, its type, and one of its statements.
type Statement = (usize, &'static str, String);

fn statements(rng: &mut Rng, number: usize) -> Vec<Statement> {
    let ty = rng.choice(["signed char", "unsigned char", "short", "int", "unsigned", "long"]).unwrap();
    let count = rng.choice([1, 1, 2, 3]).unwrap();
    let mut statement = |_| {
        let template = *rng.choice(STATEMENTS).unwrap();
        let fill = |letter| match letter {
            'V' => rng.choice(VALUES).unwrap().to_string(),
            'C' => rng.choice(CONDITIONS).unwrap().to_string(),
            _ => letter.to_string(),
        };
        (number, ty, template.chars().map(fill).collect::<String>())
    };
    (0..count).map(&mut statement).collect()
}

fn source(statements: &[Statement]) -> String {
    let function = |parts: &[Statement]| {
        let body: Vec<_> = parts.iter().map(|part| &*part.2).collect();
        format!("LOOP(f{}, {}, {})\n", parts[0].0, parts[0].1, body.join(" "))
    };
    MAIN.to_owned() + &statements.chunk_by(|a, b| a.0 == b.0).map(function).collect::<String>()
}

#[test]
fn compiled_vector_loops_match_scalar_loops() {
    let vectorized = std::cell::Cell::new(0);
    for seed in seeds(8) {
        let (mut rng, march) = (Rng::with_seed(seed), if seed % 2 == 0 { "-march=x86-64-v3" } else { "" });
        let flags = match TAILS.get(seed as usize % 8) {
            Some(tail) => {
                // Where a mispredicted branch costs nothing, all conditional work gets a test of its mask.
                let (width, parts, mispredict_penalty) = (2 << rng.u8(..3), rng.u8(1..3), 50 * rng.u8(..2));
                format!(
                    "--width {width} --interleave {parts} --tail {tail} --set branch_miss_cost={mispredict_penalty}"
                )
            }
            None => String::new(),
        };
        let check = |source: &str| {
            let directory = TestDirectory::new().with_file("in.c", source);
            let clang =
                |line: &str| directory.run_program("clang-22", &format!("-w {march} {line}"), "").assert_success();
            let output =
                |program| format!("{:#?}", directory.run_program(directory.path(program).to_str().unwrap(), "", ""));
            clang("-O2 -fwrapv -flto=thin -S -emit-llvm in.c -o in.ll");
            let run = directory.run(&format!("vectorize {flags} --remarks - in.ll -o out.ll"));
            (run.status == Some(0)).then_some(()).ok_or_else(|| format!("seed {seed}, {flags}: {}", run.stderr))?;
            vectorized.set(vectorized.get() + run.stderr.matches("loop vectorized").count());
            clang("-fwrapv in.c -o scalar");
            clang("-O1 out.ll -o vector");
            let (expected, actual) = (output("scalar"), output("vector"));
            (expected == actual)
                .then_some(())
                .ok_or_else(|| format!("seed {seed}, {march} {flags}:\n{actual}is not\n{expected}"))
        };
        check_and_shrink(
            "loops.c",
            (0..LOOP_COUNT).flat_map(|number| statements(&mut rng, number)).collect(),
            source,
            check,
        );
    }
    assert!(vectorized.get() > seeds(8).count() * LOOP_COUNT / 2, "only {vectorized:?} loops were vectorized");
}
