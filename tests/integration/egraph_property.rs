//! Both drivers preserve the semantics of generated functions, and the e-graph's cost never exceeds the greedy cost.

use std::fmt::Write;

use fastrand::Rng;
use lanefold::check::{Validation, validate};
use lanefold::ir::verify;
use lanefold::{Driver, Format, Pipeline, Program, Source};

/// Writes a function of `.lf` whose values all have one type.
struct Generator {
    rng: Rng,
    is_vector: bool,
    text: String,
    name_count: usize,
    /// The values in scope.
    values: Vec<String>,
}

impl Generator {
    fn ty(&self, lane: &str) -> String {
        if self.is_vector { format!("vector<4 x {lane}>") } else { lane.into() }
    }

    fn pick<'a>(&mut self, items: &[&'a str]) -> &'a str {
        items[self.rng.usize(..items.len())]
    }

    fn name(&mut self) -> String {
        self.name_count += 1;
        format!("%v{}", self.name_count)
    }

    fn define(&mut self, op: String) -> String {
        let name = self.name();
        writeln!(self.text, "{name} = {}.{op}", if self.is_vector { "vector" } else { "scalar" }).unwrap();
        name
    }

    fn constant(&mut self) -> String {
        let number = self.pick(&["0", "1", "1", "2", "3", "4", "7", "-1", "-1", "64"]);
        if self.is_vector { format!("{} splat({number})", self.ty("i8")) } else { format!("i8 {number}") }
    }

    /// Picks a value, biased towards recent ones so that multi-op patterns occur.
    fn value(&mut self) -> String {
        let window_size = if self.rng.bool() { 3.min(self.values.len()) } else { self.values.len() };
        self.values[self.values.len() - 1 - self.rng.usize(..window_size)].clone()
    }

    fn operand(&mut self) -> String {
        if self.rng.u8(..3) == 0 { self.constant() } else { self.value() }
    }

    fn term(&mut self) -> String {
        let (a, b) = (self.value(), self.operand());
        match self.rng.u8(..16) {
            0..7 => {
                let (op, flags) =
                    (self.pick(&["add", "add", "sub", "mul"]), self.pick(&["", "", "", "{nsw}", "{nuw}"]));
                self.define(format!("{op}{flags}({a}, {b})"))
            }
            7..10 => {
                let op = self.pick(&["and", "or", "xor", "xor", "smin", "umax"]);
                self.define(format!("{op}({a}, {b})"))
            }
            10 => {
                let (op, amount) = (self.pick(&["shl", "lshr", "ashr"]), self.constant());
                self.define(format!("{op}({a}, {})", amount.replace("-1", "5").replace("64", "6")))
            }
            11 | 12 => {
                let (predicate, other) = (self.pick(&["eq", "ne", "ult", "sgt"]), self.operand());
                let condition = self.define(format!("icmp{{predicate: {predicate}}}({a}, {b})"));
                self.define(format!("select({condition}, {a}, {other})"))
            }
            13 => {
                let (cast, op) = (self.pick(&["zext", "sext"]), self.pick(&["add{nsw}", "mul", "and"]));
                let [a, b] = [a, b].map(|it| self.define(format!("{cast}({it}) : {}", self.ty("i16"))));
                let wide = self.define(format!("{op}({a}, {b})"));
                self.define(format!("trunc({wide}) : {}", self.ty("i8")))
            }
            14 if self.is_vector => self.define(format!("reverse({a})")),
            _ if self.is_vector => {
                let (name, op) = (self.name(), self.pick(&["add", "sub", "xor", "mul"]));
                writeln!(self.text, "{name} = vp.{op}({a}, {b}, %mask, i32 3)").unwrap();
                name
            }
            _ => self.define(format!("freeze({a})")),
        }
    }

    /// Writes a region that may start with `label`, which declares `params`.
    fn region(&mut self, label: &str, params: &[String], depth: u32) {
        let outer = self.values.len();
        writeln!(self.text, "{{ {label}").unwrap();
        self.values.extend_from_slice(params);
        (0..self.rng.u8(1..7)).for_each(|_| self.statement(depth - 1));
        writeln!(self.text, "cf.yield({}) }}", self.values[self.values.len() - 1]).unwrap();
        self.values.truncate(outer);
    }

    fn statement(&mut self, depth: u32) {
        let (ty, name, value) = (self.ty("i8"), self.name(), self.value());
        let result = match self.rng.u8(if depth == 0 { 2..16 } else { 0..16 }) {
            0 => {
                write!(self.text, "{name} = cf.if(%flag) : {ty} ").unwrap();
                (0..2).for_each(|_| self.region("", &[], depth));
                name
            }
            1 => {
                write!(self.text, "{name} = cf.for(i32 0, i32 3, i32 1, {value}) : {ty} ").unwrap();
                let iter_arg = format!("{name}.carry");
                self.region(&format!("^b{}({name}.i: i32, {iter_arg}: {ty}):", self.name_count), &[iter_arg], depth);
                name
            }
            2 => {
                let dialect = if self.is_vector { "vector" } else { "scalar" };
                return writeln!(self.text, "{dialect}.store{{align: 1}}({value}, %p)").unwrap();
            }
            3 => self.define(format!("load{{align: 1}}(%p) : {ty}")),
            _ => self.term(),
        };
        self.values.push(result);
    }
}

fn generate(seed: u64) -> String {
    let values = ["%a", "%b", "%c"].map(String::from).into();
    let mut generator = Generator {
        rng: Rng::with_seed(seed),
        is_vector: seed.is_multiple_of(3),
        text: String::new(),
        name_count: 0,
        values,
    };
    (0..generator.rng.u8(4..24)).for_each(|_| generator.statement(2));
    let (ty, results) = (generator.ty("i8"), [(); 3].map(|()| generator.value()).join(", "));
    let params = format!("%a: {ty}, %b: {ty}, %c: {ty}, %p: ptr, %flag: i1, %mask: vector<4 x i1>");
    format!("func @f({params}) -> {ty}, {ty}, {ty} {{\n{}cf.return({results})\n}}\n", generator.text)
}

#[test]
fn both_drivers_preserve_semantics() {
    let library = lanefold::library();
    let (target, mut compared_count, mut improved_count) = (library.find_target("sse2").unwrap(), 0, 0);
    let seeds = crate::support::property::seeds(300).count() as u64;
    for seed in crate::support::property::seeds(300) {
        let text = generate(seed);
        let parse = || Program::parse(&library, Source::new("in.lf", text.as_str()), Format::Lanefold).unwrap();
        let (original, passes) = (parse(), if seed % 2 == 0 { &["simplify"][..] } else { &["flatten", "simplify"] });
        let [greedy, egraph] = [Driver::Greedy, Driver::Egraph].map(|driver| {
            let (pipeline, mut program) =
                (Pipeline::new(&library, passes).unwrap().with_target(target).with_driver(driver), parse());
            pipeline.run(&mut program).unwrap_or_else(|error| panic!("seed {seed}, {driver}: {error}"));
            let (mut engine, functions) =
                (pipeline.engine(&program), [&original, &program].map(|it| it.function("f").unwrap()));
            verify(functions[1])
                .unwrap_or_else(|error| panic!("seed {seed}, {driver}: {error}\n{text}\n{}", functions[1]));
            match validate(&library, &engine.environment(Some(target)).unwrap(), functions, &[], 24).unwrap() {
                Validation::Differ(counterexample) => {
                    panic!("seed {seed}, {driver}: {}\n{text}\n{}", counterexample.problem, functions[1])
                }
                outcome => compared_count += u64::from(matches!(outcome, Validation::Agree(_))),
            }
            engine.cost(functions[1], Some(target)).unwrap()
        });
        assert!(egraph <= greedy, "seed {seed}: e-graph cost {egraph} exceeds greedy cost {greedy}\n{text}");
        improved_count += u64::from(egraph < greedy);
    }
    assert!(
        compared_count > seeds * 3 / 2 && improved_count > seeds / 10,
        "{compared_count} compared, {improved_count} cheaper"
    );
}
