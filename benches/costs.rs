//! Measures op costs on this machine, and compares them with the cost models of `sse2` and `avx2`.
//!
//! `cargo bench --bench costs [OP]` needs `clang-22`. A cost is a reciprocal throughput, relative to a full-register
//! `i32` addition.

mod support;

use std::fs;

use lanefold::{Format, Pipeline, Program, Source};
use support::{BenchResult, TARGETS, run_command_line};

const COPIES: usize = 8;
const INTS: &[&str] = &["i8", "i16", "i32", "i64"];
const FLOATS: &[&str] = &["float", "double"];

/// A name, the element types, and the instructions from `%a` and `%b` to `%r`. `V` is the vector type, and `T` the
/// element type.
const OPS: &[(&str, &[&str], &str)] = &[
    ("add", &["i32"], "%r = add V %a, %b"),
    ("mul", INTS, "%r = mul V %a, %b"),
    ("smin", INTS, "%r = call V @llvm.smin(V %a, V %b)"),
    ("umin", INTS, "%r = call V @llvm.umin(V %a, V %b)"),
    ("slt+sext", INTS, "%c = icmp slt V %a, %b; %r = sext <N x i1> %c to V"),
    ("ult+select", INTS, "%c = icmp ult V %a, %b; %d = xor V %a, %b; %r = select <N x i1> %c, V %d, V %b"),
    ("shl", INTS, "%r = shl V %a, %b"),
    ("lshr by 3", INTS, "%r = lshr V %a, splat (T 3)"),
    ("ashr by 3", INTS, "%r = ashr V %a, splat (T 3)"),
    // Division latency grows with the number of quotient bits.
    ("udiv", INTS, "%c = xor V %a, splat (T -1); %r = udiv V %c, %b"),
    ("udiv by 7", INTS, "%r = udiv V %a, splat (T 7)"),
    ("reverse", INTS, "%r = call V @llvm.vector.reverse(V %a)"),
    ("move a lane", INTS, "%c = extractelement V %a, i64 1; %d = add T %c, 1; %r = insertelement V %b, T %d, i64 0"),
    ("fdiv", FLOATS, "%r = fdiv V %a, %b"),
    ("sqrt", FLOATS, "%r = call V @llvm.sqrt(V %a)"),
    ("maxnum", FLOATS, "%r = call V @llvm.maxnum(V %a, V %b)"),
    (
        "fptosi+sitofp",
        &["double"],
        "%c = fptosi V %a to <N x i64>; %d = xor <N x i64> %c, splat (i64 1); %r = sitofp <N x i64> %d to V",
    ),
];

const TIMER_SOURCE: &str = r#"
#include <stdio.h>
#include <time.h>
void spin(long);
int main(void) {
  double best = 1e9;
  for (int round = 0; round < 7; round++) {
    struct timespec from, to;
    clock_gettime(CLOCK_MONOTONIC, &from), spin(100000), clock_gettime(CLOCK_MONOTONIC, &to);
    double seconds = to.tv_sec - from.tv_sec + (to.tv_nsec - from.tv_nsec) * 1e-9;
    best = seconds < best ? seconds : best;
  }
  printf("%g", best);
}"#;

/// Generates a loop that executes `body` repeatedly, on inputs behind an optimization barrier.
fn generate_timing_loop(body: &str, initial_value: &str) -> String {
    let format_copy = |copy_index: usize| {
        let emit_barrier = |name| format!("%{name} = call V asm sideeffect \"\", \"=x,0\"(V %{name}_last)\n");
        let text = [
            emit_barrier('a'),
            emit_barrier('b'),
            body.replace(';', "\n"),
            "\ncall void asm sideeffect \"\", \"x\"(V %r)\n".into(),
        ]
        .concat();
        let text = ["a", "b"]
            .iter()
            .fold(text, |text, name| text.replace(&format!("%{name}_last"), &format!("%v{copy_index}{name}")));
        ["a", "b", "c", "d", "r"]
            .iter()
            .fold(text, |text, name| text.replace(&format!("%{name}"), &format!("%v{}{name}", copy_index + 1)))
    };
    let format_phi =
        |name| format!("%v0{name} = phi V [splat (T {initial_value}), %entry], [%v{COPIES}{name}, %loop]\n");
    format!(
        "define void @spin(i64 %n) {{\nentry:\nbr label %loop\nloop:\n%i = phi i64 [0, %entry], [%next, %loop]\n{}{}{}\
         %next = add i64 %i, 1\n%more = icmp ult i64 %next, %n\nbr i1 %more, label %loop, label %exit\nexit:\nret void\n}}\n",
        format_phi('a'),
        format_phi('b'),
        (0..COPIES).map(format_copy).collect::<String>()
    )
}

fn get_modelled_cost(function: &str, target: &str) -> BenchResult<f64> {
    let library = lanefold::library();
    let program = Program::parse(&library, Source::new("op.ll", function), Format::Llvm)?;
    let pipeline = Pipeline::of_stages(&library, Vec::new());
    Ok(pipeline.engine(&program).cost(program.function("f")?, Some(library.find_target(target)?))?)
}

fn main() -> BenchResult<()> {
    let (name_filter, _directory) = (support::get_name_filter(), support::enter_pinned_temp_directory()?);
    fs::write("timer.c", TIMER_SOURCE)?;
    run_command_line("clang-22", "-O2 -c timer.c")?;
    for ((target, march), register_bits) in TARGETS.into_iter().zip([128, 256]) {
        let mut unit_seconds = None;
        println!("{target:<16}measured/stated");
        for &(name, types, body) in OPS.iter().filter(|op| op.0 == "add" || op.0.contains(&name_filter)) {
            print!("{name:<16}");
            for &ty in types {
                let lanes = register_bits / ty[1..].parse().unwrap_or(if ty == "float" { 32 } else { 64 });
                let substitute_types =
                    |text: &str| text.replace('V', "<N x T>").replace('N', &lanes.to_string()).replace('T', ty);
                fs::write(
                    "spin.ll",
                    substitute_types(&generate_timing_loop(body, if FLOATS.contains(&ty) { "3.0" } else { "3" })),
                )?;
                run_command_line(
                    "clang-22",
                    &format!("-w -O2 {march} -Xclang -disable-llvm-passes spin.ll timer.o -o spin"),
                )?;
                let seconds: f64 = run_command_line("./spin", "")?.parse()?;
                let function =
                    substitute_types(&format!("define V @f(V %a, V %b) {{\n{}\nret V %r\n}}", body.replace(';', "\n")));
                print!(
                    "{ty:>8} {:>5.1}/{:<5.1}",
                    seconds / *unit_seconds.get_or_insert(seconds),
                    get_modelled_cost(&function, target)?
                );
            }
            println!();
        }
    }
    Ok(())
}
