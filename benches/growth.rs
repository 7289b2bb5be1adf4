//! How time and memory grow when one dimension of the input grows tenfold.
//!
//! `cargo bench --bench growth [DIMENSION]` needs GNU `time` and `taskset`. It prints a Markdown table.

mod support;

use std::fs;

use support::{BenchResult, LANEFOLD, measure};

const VECTORIZE: &str = "vectorize --target avx2 --width 4 in.ll -o out.ll";
const EGRAPH: &str = "opt --simplify --driver egraph in.ll -o out.ll";

/// What grows, its smaller size, the program of a size, and the command.
type Dimension = (&'static str, usize, fn(usize) -> String, &'static str);
const DIMENSIONS: &[Dimension] = &[
    ("Ops in a function", 50_000, straight, VECTORIZE),
    ("Ops in a function, in the e-graph", 10_000, straight, EGRAPH),
    ("Blocks", 10_000, blocks, VECTORIZE),
    ("Functions", 1_000, functions, VECTORIZE),
    ("Loops in a function", 1_000, loops, VECTORIZE),
    ("Accesses in a loop", 90, accesses, VECTORIZE),
    ("Pointers that may alias", 90, generate_aliasing_pointers, VECTORIZE),
    ("Stores to one array", 90, generate_stores, VECTORIZE),
    ("Conditional loads in a loop", 90, generate_conditional_loads, VECTORIZE),
    ("Order of a recurrence", 400, generate_recurrence, VECTORIZE),
    ("Reductions in a loop", 400, generate_reductions, VECTORIZE),
    ("Switch cases in a loop", 300, cases, VECTORIZE),
    ("Metadata nodes", 100_000, metadata, VECTORIZE),
];

fn each(count: usize, text: impl Fn(usize) -> String) -> String {
    (0..count).map(text).collect()
}

fn function(number: usize, body: &str) -> String {
    format!("define void @f{number}(ptr noalias %a, ptr noalias %b, i64 %n, i32 %v0) {{\n{body}\nret void\n}}\n")
}

/// A loop that loads `%x{k}` from `%b`, runs `more`, and stores `stored` in `%a`.
fn one_loop(k: usize, more: &str, stored: &str) -> String {
    format!(
        "br label %before{k}\nbefore{k}:\nbr label %loop{k}\nloop{k}:
        %i{k} = phi i64 [0, %before{k}], [%next{k}, %latch{k}]
        %p{k} = getelementptr inbounds i32, ptr %b, i64 %i{k}\n%x{k} = load i32, ptr %p{k}\n{more}
        br label %latch{k}\nlatch{k}:\n%q{k} = getelementptr inbounds i32, ptr %a, i64 %i{k}
        store i32 {stored}, ptr %q{k}\n%next{k} = add nuw i64 %i{k}, 1\n%again{k} = icmp ult i64 %next{k}, %n
        br i1 %again{k}, label %loop{k}, label %after{k}\nafter{k}:\n"
    )
}

fn straight(count: usize) -> String {
    let step = |at: usize| format!("%v{} = {} i32 %v{at}, %v{}\n", at + 1, ["add", "xor", "mul"][at % 3], at / 2);
    function(0, &format!("{}store i32 %v{count}, ptr %a", each(count, step)))
}

fn blocks(count: usize) -> String {
    let block = |at: usize| {
        let (near, far) = (at + 1, count.min(at + 7));
        format!("b{at}:\n%c{at} = icmp eq i32 %v0, {at}\nbr i1 %c{at}, label %b{near}, label %b{far}\n")
    };
    function(0, &format!("br label %b0\n{}b{count}:", each(count, block)))
}

fn functions(count: usize) -> String {
    each(count, |number| function(number, &one_loop(0, "", "%x0")))
}

fn loops(count: usize) -> String {
    function(0, &each(count, |k| one_loop(k, "", &format!("%x{k}"))))
}

fn accesses(count: usize) -> String {
    let add = |at: usize| {
        let total = if at == 0 { "%x0".into() } else { format!("%s{at}") };
        format!(
            "%r{at} = getelementptr inbounds i32, ptr %p0, i64 {next}\n%y{at} = load i32, ptr %r{at}
            %s{next} = add i32 {total}, %y{at}\n",
            next = at + 1
        )
    };
    function(0, &one_loop(0, &each(count, add), &format!("%s{count}")))
}

fn generate_aliasing_pointers(count: usize) -> String {
    let store =
        |index| format!("%r{index} = getelementptr i32, ptr %c{index}, i64 %i0\nstore i32 %x0, ptr %r{index}\n");
    let params = each(count, |index| format!("ptr %c{index}, "));
    function(0, &one_loop(0, &each(count, store), "%x0")).replacen('(', &format!("({params}"), 1)
}

fn generate_stores(count: usize) -> String {
    let store = |index| {
        format!(
            "%r{index} = getelementptr [{count} x i32], ptr %c, i64 %i0, i64 {index}\nstore i32 %x0, ptr %r{index}\n"
        )
    };
    function(0, &one_loop(0, &each(count, store), "%x0")).replacen('(', "(ptr noalias %c, ", 1)
}

fn generate_conditional_loads(count: usize) -> String {
    let load = |index: usize| {
        let (next, total) = (index + 1, if index == 0 { "%x0".into() } else { format!("%s{index}") });
        format!(
            "br label %test{index}\ntest{index}:\n%c{index} = icmp eq i32 %x0, {index}
            br i1 %c{index}, label %load{index}, label %join{index}\nload{index}:
            %r{index} = getelementptr i32, ptr %p0, i64 {next}\n%y{index} = load i32, ptr %r{index}\nbr label %join{index}
            join{index}:\n%s{next} = phi i32 [{total}, %test{index}], [%y{index}, %load{index}]\n"
        )
    };
    function(0, &one_loop(0, &each(count, load), &format!("%s{count}")))
}

/// A delay line, with its oldest value first.
fn generate_recurrence(count: usize) -> String {
    let phi = |index: usize| {
        let source = if index + 1 == count { "%x0".into() } else { format!("%d{}", index + 1) };
        format!("%d{index} = phi i32 [0, %before0], [{source}, %latch0]\n")
    };
    function(0, &one_loop(0, "", "%d0").replace("%p0 =", &(each(count, phi) + "%p0 =")))
}

fn generate_reductions(count: usize) -> String {
    let phis = each(count, |index| format!("%r{index} = phi i32 [{index}, %before0], [%s{index}, %latch0]\n"));
    let steps = each(count, |index| format!("%s{index} = xor i32 %r{index}, %x0\n"));
    let uses = each(count, |index| format!("store volatile i32 %s{index}, ptr %a\n"));
    function(0, &(one_loop(0, &steps, "%x0").replace("%p0 =", &(phis + "%p0 =")) + &uses))
}

fn cases(count: usize) -> String {
    let switch = format!(
        "switch i32 %x0, label %join [\n{}]\n{}join:\n%w = phi i32 [0, %loop0]{}",
        each(count, |at| format!("i32 {at}, label %case{at}\n")),
        each(count, |at| format!("case{at}:\nbr label %join\n")),
        each(count, |at| format!(", [{}, %case{at}]", at * 7 % 1000)),
    );
    function(0, &one_loop(0, &switch, "%w"))
}

fn metadata(count: usize) -> String {
    functions(100) + &each(count, |at| format!("!{at} = !{{!{}, i32 {at}}}\n", (at + 1) % count))
}

/// The time to match `count` rules, none of which fires, against a million ops; less the time to load them.
fn matching(count: usize) -> BenchResult<f64> {
    let rule = |at: usize| {
        let (outer, inner) = (["add", "xor", "mul"][at % 3], ["sub", "or", "and", "shl"][at % 4]);
        format!("rule r{at}: scalar.{outer}(scalar.{inner}(a: i32, {}), b) => a - b\n", at + 2)
    };
    fs::write("many.rules", each(count, rule))?;
    let time = |ops| -> BenchResult<f64> {
        fs::write("in.ll", straight(ops))?;
        Ok(measure(LANEFOLD, "opt --rules many.rules in.ll -o out.ll")?.0)
    };
    Ok(time(1_000_000)? - time(1)?)
}

fn main() -> BenchResult<()> {
    let (only, _folder) = (support::get_name_filter(), support::enter_pinned_temp_directory()?);
    println!("| Dimension | Size | Time and memory | At ten times the size |\n|---|--:|---|---|");
    for (name, size, program, command) in DIMENSIONS.iter().filter(|dimension| dimension.0.contains(&only)) {
        let figures = |size| -> BenchResult<String> {
            fs::write("in.ll", program(size))?;
            Ok(measure(LANEFOLD, command)?.1)
        };
        println!("| {name} | {size} | {} | {} |", figures(*size)?, figures(10 * size)?);
    }
    if "Rules".contains(&only) {
        println!(
            "\nWith 10,000 rules loaded, a run takes {:.2} times as long as with 10.",
            matching(10_000)? / matching(10)?
        );
    }
    Ok(())
}
