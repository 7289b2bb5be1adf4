//! The report in Chromium, and graphs in Graphviz.

use crate::support::loops::INCREMENT;
use crate::support::{TestDirectory, assert_contains_in_order};
use serde_json::{Value, json};

/// Opens `report.html`, and returns the value of the JavaScript function body `probe`.
fn evaluate_in_browser(directory: TestDirectory, probe: &str) -> Value {
    let script = format!(
        "<script>
         const all = selector => [...document.querySelectorAll(selector)].map(it => it.textContent);
         const pick = (id, value) => {{ $(id).value = value; $(id).dispatchEvent(new Event(id == 'filter' ? 'input' : 'change')); }};
         document.documentElement.textContent = 'SEEN ' + encodeURIComponent(JSON.stringify((() => {{ {probe} }})())) + ' ';
         </script>"
    );
    let page = directory.read("report.html") + &script;
    let line = "chromium --headless --disable-gpu --disable-background-networking --disable-component-update --no-first-run \
        $([ $(id -u) = 0 ] && echo --no-sandbox) --user-data-dir=profile --dump-dom probed.html";
    let dump = directory.with_file("probed.html", page).run_shell(line).assert_success();
    let encoded = dump.split_once(">SEEN ").unwrap_or_else(|| panic!("the script failed")).1.split(' ').next().unwrap();
    let mut segments = encoded.split('%');
    let first = segments.next().unwrap().bytes();
    let rest = segments
        .flat_map(|segment| [u8::from_str_radix(&segment[..2], 16).unwrap()].into_iter().chain(segment[2..].bytes()));
    serde_json::from_slice(&first.chain(rest).collect::<Vec<_>>()).unwrap()
}

#[test]
fn report_shows_remarks_costs_diffs_and_rules() {
    let directory = TestDirectory::new().with_file("in.c", include_str!("../../examples/threshold.c"));
    directory
        .run_shell("clang-22 -O2 -gline-tables-only -march=x86-64-v3 -flto=thin -S -emit-llvm in.c -o in.ll")
        .assert_success();
    let plain = directory.run("vectorize in.ll").assert_success();
    assert_eq!(directory.run("vectorize in.ll --report report.html").assert_success(), plain);
    let observed = evaluate_in_browser(
        directory,
        "pick('filter', 'boost');
         const stage = name => [...$('from').options].find(it => it.text.endsWith(name)).value;
         const loop = all('.loop p'), widths = all('.loop tr:first-child td');
         pick('from', stage('skeleton')), pick('to', stage('widen'));
         [...document.querySelectorAll('.added a')].find(it => it.text == 'store_consecutive').click();
         const [added, removed, rule] = ['.added', '.removed', '#rule pre'].map(all);
         pick('from', stage('widen'));
         return { loop, widths, added, removed, rule, same: all('.added, .removed'), counts: all('#rules td') };",
    );
    assert_contains_in_order(&observed["loop"].to_string(), &["in.c:", "for (", "loop vectorized: width 8"]);
    assert_eq!((&observed["widths"], &observed["same"]), (&json!(["1", "2", "4", "8", "16", "32"]), &json!([])));
    assert_contains_in_order(&observed["added"].to_string(), &["vp.store", "store_consecutive"]);
    assert_contains_in_order(&observed["removed"].to_string(), &["scalar.store"]);
    assert_contains_in_order(&observed["rule"].to_string(), &["rule store_consecutive:", "store_lanes_at"]);
    assert_contains_in_order(&observed["counts"].to_string(), &["\"store_consecutive\",\""]);
}

#[test]
fn report_scales_to_1000_functions_and_escapes_names() {
    let name_with_markup = "</script><img src=x onerror='document.title=1'><!--DATA SCRIPT";
    let named = |name: String| INCREMENT.text().replace("@f(", &format!("@\"{name}\"("));
    let module: String =
        (0..1000).map(|number| format!("f {number}")).chain([name_with_markup.into()]).map(named).collect();
    let directory = TestDirectory::new().with_file("<b>.ll", module);
    directory.run("vectorize --target sse2 <b>.ll -o out.ll --report report.html").assert_success();
    assert!(directory.read("report.html").len() < 3 << 20);
    let observed = evaluate_in_browser(
        directory,
        "const listed = $('functions').length;
         pick('filter', 'onerror');
         return [listed, all('#name'), all('#input'), all('img, h1 b').length, document.querySelectorAll('*').length < 2000];",
    );
    assert_eq!(observed, json!([1001, [format!("@\"{name_with_markup}\"")], ["<b>.ll"], 0, true]));
}

#[test]
fn graphviz_renders_cfgs_lowerings_and_egraphs() {
    let flow = INCREMENT.text().replace("@f(", "@\"a\\\\ &lt; {b}\"(");
    let directory = TestDirectory::new()
        .with_file("flow.ll", flow)
        .with_file("divide.ll", include_str!("../../examples/divide.ll"))
        .with_file("narrowed.ll", include_str!("../../examples/egraph/narrowed.ll"));
    let draw = |arguments: &str| {
        let run =
            directory.run_program("dot", "-Tsvg", &directory.run(&format!("explain {arguments}")).assert_success());
        assert_eq!(run.stderr, "");
        run.assert_success()
    };
    let svg = draw("--dot flow.ll");
    assert_contains_in_order(&svg, &["a\\5C &amp;lt; {b}", "^loop(", "scalar.load"]);
    crate::support::assert_occurrence_count(&svg, "class=\"edge\"", 4);
    let svg = draw("--dot=lowering --target sse2 divide.ll").replace("&#45;&gt;", " to ");
    assert_contains_in_order(&svg, &["vp.sdiv to rule safe_divisor"]);
    assert_contains_in_order(&svg, &["rule safe_divisor to vector.sdiv"]);
    assert_contains_in_order(&draw("--dot=egraph narrowed.ll"), &["class=\"cluster\"", "vector.mul"]);
}

#[test]
fn report_resolves_source_directory_and_counts_egraph_rules() {
    let directory = TestDirectory::new()
        .with_file("in.c", "UNRELATED\n".repeat(20))
        .with_file("real.c", "void f(int *a, int n) {\n  for (int i = 0; i < n; i++) a[i] += 7;\n}")
        .with_file("invariant.ll", include_str!("../../examples/egraph/invariant.ll"));
    let compile = "mkdir sub; mv real.c sub/in.c; cd sub; clang-22 -O2 -g -flto=thin -S -emit-llvm in.c -o in.ll";
    directory.run_shell(compile).assert_success();
    directory.run("vectorize sub/in.ll --report report.html").assert_success();
    assert_contains_in_order(&directory.read("report.html"), &["a[i] += 7"]);
    directory.run("opt --simplify --driver egraph invariant.ll --report report.html").assert_success();
    assert_contains_in_order(&directory.read("report.html"), &["\"name\":\"reassociate\""]);
}
