//! Measures the run time of lanefold's output on this machine, as a speedup over LLVM's.
//!
//! `cargo bench --bench run [NAME]` needs `clang-22`, `rustc` and `taskset`. It prints Markdown tables, and plots the
//! first one in `target/tmp/loops.svg`.

mod support;

use std::fs;

use support::{BenchResult, LANEFOLD, SCALAR_C, TARGETS, run_command_line};

const LOOPS: &str = include_str!("programs/loops.c");
const ALGORITHMS: &str = include_str!("programs/algorithms.cpp");
const SLICES: &str = include_str!("programs/slices.rs");
const RUSTC_LLVM: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/rust/rustc_llvm");

/// A column heading, the percentage of true conditions, and the element count per call.
type Dataset = (&'static str, u32, u32);
const DATA: [Dataset; 4] = [("random", 50, 1000), ("all true", 100, 1000), ("3% true", 3, 1000), ("9 elements", 50, 9)];

/// Runs the rest of LLVM's optimizer on lanefold's output. Only the baseline runs LLVM's loop vectorizer.
const NO_LOOP_VECTORIZER: &str = "-O3 -fno-vectorize";

/// Each takes the mask `%m`, the vector `%v`, and the addresses `%from` and `%to`.
const MASKED: [(&str, &str); 4] = [
    ("load", "%r = call V @llvm.masked.load(ptr align 4 %from, M %m, V %v) \n store V %r, ptr %to, align 4"),
    ("store", "call void @llvm.masked.store(V %v, ptr align 4 %to, M %m)"),
    ("expand", "%r = call V @llvm.masked.expandload(ptr align 4 %from, M %m, V %v) \n store V %r, ptr %to, align 4"),
    ("compress", "call void @llvm.masked.compressstore(V %v, ptr align 4 %to, M %m)"),
];

const EGRAPH: [(&str, &str); 4] = [
    ("invariant", include_str!("../examples/egraph/invariant.ll")),
    ("narrowed", include_str!("../examples/egraph/narrowed.ll")),
    ("reversed", include_str!("../examples/egraph/reversed.ll")),
    ("shared", include_str!("../examples/egraph/shared.ll")),
];

/// A function's name and its speedups.
type Row = (&'static str, Vec<f64>);

/// The label of a row of geometric means, and the predicate that selects its functions.
type Group = (&'static str, fn(&str) -> bool);

fn build_shared_library(flags: &str, input: &str, output: &str) -> BenchResult<()> {
    run_command_line("clang-22", &format!("-w -ffp-contract=off -shared -fPIC {flags} {input} -o {output}.so"))
        .map(drop)
}

/// Builds the C or C++ file `source` into `theirs.so` with clang's loop vectorizer, and into `ours.so` with lanefold.
fn build_clang_libraries(source: &str, march: &str) -> BenchResult<()> {
    build_shared_library(&format!("-O3 {march}"), source, "theirs")?;
    run_command_line("clang-22", &format!("{SCALAR_C} -fPIC -ffp-contract=off {march} {source} -o in.ll"))?;
    run_command_line(LANEFOLD, "vectorize in.ll -o out.ll")?;
    build_shared_library(&format!("{NO_LOOP_VECTORIZER} {march}"), "out.ll", "ours")
}

/// Builds `slices.rs` into `theirs.so` with `rustc -O`, and into `ours.so` as `docs/rust.md` describes.
fn build_rust_libraries(march: &str) -> BenchResult<()> {
    let cpu = march.trim_start_matches("-march=");
    let run_rustc = |arguments: &str| {
        run_command_line("rustc", &format!("-O --edition 2024 --crate-type cdylib -C target-cpu={cpu} {arguments}"))
    };
    run_rustc("slices.rs -o theirs.so")?;
    run_rustc("-C linker-plugin-lto --emit llvm-ir slices.rs -o in.ll")?;
    run_command_line(LANEFOLD, "vectorize in.ll -o out.ll")?;
    run_command_line(RUSTC_LLVM, "out.ll out.bc")?;
    // rustc exports only the symbols of the crate that it links, which is empty.
    let exports: String = list_kernel_names(SLICES, "kernel!(").map(|name| format!("{name}; ")).collect();
    fs::write("exports.map", format!("{{ global: {exports}}};"))?;
    fs::write("empty.rs", "")?;
    let linker_flags = "-Wl,--lto-O3,-mllvm,-vectorize-loops=false,--version-script=exports.map";
    run_rustc(&format!("empty.rs -C link-arg=out.bc -C link-arg={linker_flags} -o ours.so")).map(drop)
}

/// Returns the first macro argument of each line of `source` that starts with `macro_prefix`.
fn list_kernel_names(source: &'static str, macro_prefix: &'static str) -> impl Iterator<Item = &'static str> {
    source.lines().filter_map(move |line| line.strip_prefix(macro_prefix)?.split(',').next())
}

/// Appends to each of `rows` the speedup of `ours.so` over `theirs.so` on each dataset in `data`.
fn measure_speedups(rows: &mut [Row], data: &[Dataset]) -> BenchResult<()> {
    for (name, ratios) in rows {
        for (_, percent, count) in data {
            let times = run_command_line("./timer", &format!("./theirs.so ./ours.so {name} {percent} {count}"))?;
            let (baseline_seconds, lanefold_seconds) = times.split_once(' ').ok_or("the timer printed no times")?;
            ratios.push(baseline_seconds.parse::<f64>()? / lanefold_seconds.parse::<f64>()?);
        }
    }
    Ok(())
}

fn generate_masked_loop((name, access): (&str, &str)) -> String {
    let text = format!(
        "define void @{name}(ptr %out, ptr %a, ptr %b, i64 %n) {{ \n entry: br label %loop \n loop:
         %i = phi i64 [0, %entry], [%next, %loop] \n %at = getelementptr i16, ptr %a, i64 %i
         %from = getelementptr i16, ptr %b, i64 %i \n %to = getelementptr i16, ptr %out, i64 %i
         %v = load V, ptr %at, align 2 \n %m = icmp sgt V %v, zeroinitializer \n {access}
         %next = add i64 %i, 8 \n %more = icmp ult i64 %next, %n \n br i1 %more, label %loop, label %exit
         exit: ret void \n }} \n"
    );
    text.replace('V', "<8 x i16>").replace('M', "<8 x i1>")
}

fn print_table(title: &str, headings: &[String], rows: &[Row], groups: &[Group]) {
    let print = |name: &str, ratios: &mut dyn Iterator<Item = f64>| {
        println!("| {name} |{}", ratios.map(|ratio| format!(" {ratio:.2} |")).collect::<String>());
    };
    println!("\n| {title} | {} |\n|---|{}", headings.join(" | "), "--:|".repeat(headings.len()));
    rows.iter().for_each(|(name, ratios)| print(&format!("`{name}`"), &mut ratios.iter().copied()));
    for (group, is_member) in groups {
        let members: Vec<_> = rows.iter().filter(|row| is_member(row.0)).collect();
        if members.is_empty() {
            continue;
        }
        let compute_geometric_mean =
            |column| (members.iter().map(|row| f64::ln(row.1[column])).sum::<f64>() / members.len() as f64).exp();
        print(&format!("**{group}**"), &mut (0..headings.len()).map(compute_geometric_mean));
    }
}

/// Renders a bar chart of the speedup of each loop and target on random data, on a logarithmic axis.
fn render_chart(rows: &[Row]) -> String {
    let (x, height) = (|ratio: f64| 190.0 + 80.0 * ratio.log2(), 24 * rows.len() + 50);
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="620" height="{height}" font-family="sans-serif" font-size="12"><rect width="100%" height="100%" fill="#fff"/>"##
    );
    for ratio in [1.0, 2.0, 4.0, 8.0, 16.0, 32.0] {
        svg += &format!(
            r##"<path d="M{0} 26V{1}" stroke="#ccc"/><text x="{0}" y="{2}" text-anchor="middle">{ratio}x</text>"##,
            x(ratio),
            height - 20,
            height - 6
        );
    }
    for (target_index, colour) in ["#e69f00", "#0072b2"].into_iter().enumerate() {
        svg += &format!(
            r#"<text x="{}" y="16" fill="{colour}">&#9632; {}</text>"#,
            190 + 70 * target_index,
            TARGETS[target_index].0
        );
        for (row_index, (_, ratios)) in rows.iter().enumerate() {
            let (y, end) = (34 + 24 * row_index + 9 * target_index, x(ratios[target_index * DATA.len()]));
            svg += &format!(r#"<path d="M190 {y}H{end:.0}" stroke="{colour}" stroke-width="8"/>"#);
        }
    }
    svg.extend(
        rows.iter()
            .enumerate()
            .map(|(row_index, row)| format!(r#"<text x="8" y="{}">{}</text>"#, 43 + 24 * row_index, row.0)),
    );
    svg + "</svg>\n"
}

fn main() -> BenchResult<()> {
    let (name_filter, _directory) = (support::get_name_filter(), support::enter_pinned_temp_directory()?);
    let build_rows = |names: &mut dyn Iterator<Item = &'static str>| -> Vec<Row> {
        names.filter(|name| name.contains(&name_filter)).map(|name| (name, Vec::new())).collect()
    };
    let mut loops = build_rows(&mut list_kernel_names(LOOPS, "LOOP("));
    let mut algorithms = build_rows(&mut list_kernel_names(ALGORITHMS, "LOOP("));
    let mut slices = build_rows(&mut list_kernel_names(SLICES, "kernel!("));
    let (mut masked, mut egraph) =
        (build_rows(&mut MASKED.iter().map(|entry| entry.0)), build_rows(&mut EGRAPH.iter().map(|entry| entry.0)));
    fs::write("timer.c", include_str!("programs/timer.c"))?;
    fs::write("loops.c", LOOPS)?;
    fs::write("algorithms.cpp", ALGORITHMS)?;
    fs::write("slices.rs", SLICES)?;
    fs::write("masked.ll", MASKED.map(generate_masked_loop).concat())?;
    run_command_line("clang-22", "-O2 timer.c -o timer")?;
    for (target, march) in TARGETS {
        for (source, rows) in [("loops.c", &mut loops), ("algorithms.cpp", &mut algorithms)] {
            build_clang_libraries(source, march)?;
            measure_speedups(rows, &DATA)?;
        }
        build_rust_libraries(march)?;
        measure_speedups(&mut slices, &DATA)?;
        let optimizer_flags = format!("{NO_LOOP_VECTORIZER} {march}");
        run_command_line(LANEFOLD, &format!("legalize --target {target} masked.ll -o out.ll"))?;
        build_shared_library(&optimizer_flags, "masked.ll", "theirs").and(build_shared_library(
            &optimizer_flags,
            "out.ll",
            "ours",
        ))?;
        measure_speedups(&mut masked, &DATA[..3])?;
    }
    for row in &mut egraph {
        fs::write("in.ll", EGRAPH.iter().find(|entry| entry.0 == row.0).map_or("", |entry| entry.1))?;
        for (library_name, driver) in [("theirs", "--simplify"), ("ours", "--driver egraph")] {
            run_command_line(LANEFOLD, &format!("legalize {driver} in.ll -o out.ll"))?;
            build_shared_library("-O2 -Xclang -disable-llvm-passes", "out.ll", library_name)?;
        }
        measure_speedups(std::slice::from_mut(row), &[("", 50, 1024)])?;
    }
    let build_headings = |data: &[Dataset]| -> Vec<_> {
        TARGETS.iter().flat_map(|(target, _)| data.iter().map(move |entry| format!("`{target}` {}", entry.0))).collect()
    };
    let groups: [Group; 5] = [
        ("With a condition", |name| name.starts_with("if_")),
        ("Without", |name| !["if_", "idiom_", "nest_", "search_"].iter().any(|prefix| name.starts_with(prefix))),
        ("Idioms", |name| name.starts_with("idiom_")),
        ("Loop nests", |name| name.starts_with("nest_")),
        ("Searches", |name| name.starts_with("search_")),
    ];
    let all_rows: [Group; 1] = [("All", |_| true)];
    print_table("Loop", &build_headings(&DATA), &loops, &groups);
    print_table("C++ algorithm", &build_headings(&DATA), &algorithms, &all_rows);
    print_table("Rust kernel", &build_headings(&DATA), &slices, &all_rows);
    print_table("Masked access", &build_headings(&DATA[..3]), &masked, &[]);
    print_table("Example", &["E-graph over greedy".into()], &egraph, &[]);
    Ok(fs::write(concat!(env!("CARGO_TARGET_TMPDIR"), "/loops.svg"), render_chart(&loops))?)
}
