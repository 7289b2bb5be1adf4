//! LLVM 22's back end for each target compiles every op that is legal on it.
//!
//! Each test draws instances of every modelled op, legalizes them and hands them to `llc-22`. To sweep wider, set
//! `LANEFOLD_SEED` to another seed and `LANEFOLD_DRAWS` to the number of instances of each op.

use std::fmt::Write;
use std::process::Command;

use lanefold::ir::{
    Attr, ElementCount, Function, InsertionPoint, OpDescriptor, OpMetadata, Opcode, Type, TypeClasses, Value,
};
use lanefold::lang::{Instance, RuleValue, Sampler};
use lanefold::{Format, Library, Pipeline, Program, Source};

const FIXED_LANES: [u32; 8] = [1, 2, 3, 4, 7, 8, 16, 32];
const SCALABLE_LANES: [u32; 6] = [1, 2, 3, 4, 8, 16];
const LANE_TYPES: [&str; 12] = ["i1", "i4", "i8", "i16", "i24", "i32", "i64", "i128", "f16", "bf16", "f32", "f64"];
/// The maximum number of rejected samples per accepted one.
const MAX_ATTEMPTS_PER_SAMPLE: u64 = 100;

/// A target, and the machine that `llc` compiles its output for.
struct Backend {
    target: &'static str,
    triple: &'static str,
    flags: &'static [&'static str],
    /// Which scalable types the back end supports. With `None`, scalable types are legalized at a vscale of 2.
    supports_type: Option<fn(Type) -> bool>,
}

fn fixed(target: &'static str, triple: &'static str, flags: &'static [&'static str]) -> Backend {
    Backend { target, triple, flags, supports_type: None }
}

#[test]
fn scalar() {
    fixed("scalar", "x86_64-linux-gnu", &["-mcpu=x86-64"]).check();
}

#[test]
fn sse2() {
    fixed("sse2", "x86_64-linux-gnu", &["-mcpu=x86-64"]).check();
}

#[test]
fn avx2() {
    fixed("avx2", "x86_64-linux-gnu", &["-mcpu=x86-64-v3"]).check();
}

#[test]
fn avx512() {
    fixed("avx512", "x86_64-linux-gnu", &["-mcpu=x86-64-v4"]).check();
}

#[test]
fn neon() {
    fixed("neon", "aarch64-linux-gnu", &[]).check();
}

#[test]
fn nvptx() {
    fixed("gpu", "nvptx64-nvidia-cuda", &["-mcpu=sm_80", "-mattr=+ptx80"]).check();
}

#[test]
fn amdgcn() {
    fixed("gpu", "amdgcn-amd-amdhsa", &["-mcpu=gfx90a"]).check();
}

#[test]
fn sve() {
    let supports_type = |ty: Type| match ty.lane_bits() {
        Some(128) => false,
        Some(4 | 24) => ty.lanes().is_some_and(|lanes| lanes.min > 1),
        _ => true,
    };
    Backend { target: "sve", triple: "aarch64-linux-gnu", flags: &["-mattr=+sve"], supports_type: Some(supports_type) }
        .check();
}

#[test]
fn rvv() {
    let supports_type = |ty: Type| ty.lane_bits() != Some(if ty.element().is(TypeClasses::FLOAT) { 16 } else { 128 });
    Backend {
        target: "rvv",
        triple: "riscv64-linux-gnu",
        flags: &["-mattr=+m,+a,+f,+d,+c,+v"],
        supports_type: Some(supports_type),
    }
    .check();
}

#[test]
fn unsupported_scalable_type_is_rejected_with_reason() {
    let library = lanefold::library();
    for (target, ty, reason) in [
        ("sve", "2 x i128", "more than 64 bits"),
        ("rvv", "2 x i128", "more than 64 bits"),
        ("sve", "1 x i24", "`vscale x 1`"),
        ("rvv", "4 x f16", "Zvfh"),
    ] {
        let ty = format!("vector<vscale x {ty}>");
        let text = format!("func @f(%a: {ty}) -> {ty} {{\n  %b = vector.reverse(%a) : {ty}\n  cf.return(%b)\n}}\n");
        let pipeline = Pipeline::new(&library, ["legalize"]).unwrap().with_target(library.find_target(target).unwrap());
        let mut program = Program::parse(&library, Source::new("in.lf", text), Format::Lanefold).unwrap();
        let error = pipeline.run(&mut program).expect_err("an error").to_string();
        assert!(error.contains("in.lf:2") && error.contains(reason), "{error}");
    }
}

/// NVPTX compiles `frem`, but to a formula that loses the remainder of a large quotient.
#[test]
fn gpu_keeps_frem_only_with_afn() {
    let library = lanefold::library();
    let pipeline = Pipeline::new(&library, ["legalize"]).unwrap().with_target(library.find_target("gpu").unwrap());
    for (flags, is_kept) in [("", false), ("afn", true)] {
        let text = format!("define float @f(float %a, float %b) {{\n%r = frem {flags} float %a, %b\nret float %r\n}}");
        let mut program = Program::parse(&library, Source::new("in.ll", text), Format::Llvm).unwrap();
        pipeline.run(&mut program).unwrap();
        assert_eq!(program.print(&library, Format::Llvm).unwrap().contains("frem"), is_kept);
    }
}

impl Backend {
    fn check(&self) {
        let library = lanefold::library();
        let samples = self.samples(&library);
        let Err(mut error) = self.compile(&library, &samples) else { return };
        let mut candidates = &samples[..];
        while candidates.len() > 1 {
            let (left, right) = candidates.split_at(candidates.len() / 2);
            let failure = |half| Some((half, self.compile(&library, half).err()?));
            let Some(reduced) = failure(left).or_else(|| failure(right)) else { break };
            (candidates, error) = reduced;
        }
        panic!("on {} for {}:\n{}\n{error}", self.target, self.triple, candidates[0]);
    }

    fn samples(&self, library: &Library) -> Vec<Function> {
        let mut sampler = Sampler::new(library, read_env_number("LANEFOLD_SEED", 0));
        let scalable = SCALABLE_LANES.map(|min| ElementCount { min, scalable: true });
        sampler.lanes = FIXED_LANES.map(ElementCount::fixed).into_iter().chain(scalable).collect();
        sampler.scalars = LANE_TYPES.into_iter().filter_map(Type::from_word).chain([0, 0, 1].map(Type::ptr)).collect();
        let draws = read_env_number("LANEFOLD_DRAWS", if self.supports_type.is_some() { 12 } else { 3 });
        let mut samples = Vec::new();
        for &opcode in library.registry.ops().iter().filter(|&&opcode| self.covers(opcode)) {
            let before = samples.len();
            let drawn =
                (0..draws * MAX_ATTEMPTS_PER_SAMPLE).filter_map(|_| sampler.op(opcode)).filter(is_valid_in_llvm);
            samples.extend(drawn.filter_map(|instance| self.adapt(library, instance)).take(draws as usize));
            assert!(samples.len() > before, "no instance of `{opcode}`");
        }
        samples.iter_mut().enumerate().for_each(|(index, function)| function.name = format!("f{index}"));
        samples
    }

    /// Packs, unpacks and speculative loads come only from rules, and records from the ops that make them.
    fn covers(&self, opcode: Opcode) -> bool {
        let name = opcode.name();
        let is_excluded = name.ends_with("pack")
            || ["scalar.scratch", "scalar.memo", "scalar.opaque"].contains(&name) && self.target == "gpu"
            || name == "vector.speculative_load"
            || name.ends_with("_field")
            || name == "scalar.alloca" && self.triple.starts_with("amdgcn");
        ["scalar.", "vector.", "masked.", "vp."].iter().any(|dialect| name.starts_with(dialect)) && !is_excluded
    }

    /// Converts the instance to a function with a supported signature, or returns `None` if its types are unsupported.
    fn adapt(&self, library: &Library, Instance { mut function, root, .. }: Instance) -> Option<Function> {
        let types = function.types(function.operands(root).chain(function.results(root)));
        let Some(supports_type) = self.supports_type else {
            let is_on_records = types.iter().any(|ty| ty.is_scalable() && ty.field(0).is_some())
                && function.opcode(root).name().starts_with("scalar.");
            pass_in_memory(library, &mut function);
            return (!is_on_records).then_some(function);
        };
        types
            .iter()
            .map(|&ty| ty.field(0).unwrap_or(ty))
            .all(|ty| !ty.is_scalable() || supports_type(ty))
            .then_some(function)
    }

    fn compile(&self, library: &Library, samples: &[Function]) -> Result<(), String> {
        let mut text = format!("> target triple = \"{}\"\n", self.triple);
        samples.iter().for_each(|function| writeln!(text, "{function}").unwrap());
        let mut pipeline =
            Pipeline::new(library, ["legalize"]).unwrap().with_target(library.find_target(self.target).unwrap());
        if self.supports_type.is_none() {
            pipeline = pipeline.with_setting("known_vscale", RuleValue::int(2)).unwrap();
        }
        let mut file = tempfile::NamedTempFile::new().unwrap();
        pipeline
            .stream(&Source::new("samples.lf", text), Format::Lanefold, Format::Llvm, &mut file)
            .map_err(|error| error.to_string())?;
        let llc = Command::new("llc-22")
            .args(self.flags)
            .args(["-disable-symbolication", "-filetype=null"])
            .arg(file.path())
            .output()
            .expect("llc-22 is installed");
        if llc.status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&llc.stderr).into_owned()) }
    }
}

fn read_env_number(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |text| text.parse().expect("a number"))
}

/// LLVM's verifier has stricter constraints on some ops than their signatures.
fn is_valid_in_llvm(Instance { function, root, .. }: &Instance) -> bool {
    let head = function.descriptor(*root);
    let result = || function.ty(function.result(*root));
    match head.opcode.name() {
        "scalar.ptrtoaddr" | "vector.ptrtoaddr" => result().lane_bits() == Some(64),
        "scalar.gep" | "vector.gep" => function.operands(*root).len() == 2,
        "scalar.alloca" => result() == Type::ptr(0) && function.operand(*root, 0).as_const().is_none(),
        "vp.fcmp" => !matches!(head.attrs.values()[0].word(), "true" | "false"),
        name if name.contains("splice") => {
            let lanes = result().lanes().map_or(0, |lanes| i64::from(lanes.min));
            head.attrs.values()[0].int().is_some_and(|offset| (-lanes..lanes).contains(&offset))
        }
        _ => true,
    }
}

/// Makes `function` load its scalable parameters and store its scalable result, since a signature keeps its types.
fn pass_in_memory(library: &Library, function: &mut Function) {
    let head = |name, attr| OpDescriptor::new(library.registry.get(name).unwrap(), &[attr]);
    let (entry, origin) = (function.entry(), OpMetadata::default());
    let mut params = function.params(entry).to_vec();
    for param in &mut params {
        let (ty, start) = (function.ty(*param), InsertionPoint::Before(function.ops(entry).next().unwrap()));
        if ty.is_scalable() && ty.is(TypeClasses::VECTOR) {
            let address = function.add_param(entry, Type::ptr(0));
            let load = function.add_op(start, head("vector.load", Attr::Int(16)), &[address], &[ty], origin);
            function.replace_uses(std::mem::replace(param, address), function.result(load));
        }
    }
    if let Some(ty) = function.results.first().copied().filter(|ty| ty.is_scalable()) {
        let ret = function.terminator(entry).unwrap();
        let (mut value, address): (Value, _) = (function.operand(ret, 0), function.add_param(entry, Type::ptr(0)));
        if let Some(field) = ty.field(0) {
            let get = head("scalar.get_field", Attr::Ints([0].into()));
            let get = function.add_op(InsertionPoint::Before(ret), get, &[value], &[field], origin);
            value = function.result(get);
        }
        function.add_op(
            InsertionPoint::Before(ret),
            head("vector.store", Attr::Int(16)),
            &[value, address],
            &[],
            origin,
        );
        function.add_op(InsertionPoint::Before(ret), function.descriptor(ret), &[], &[], origin);
        function.erase(ret);
        function.results.clear();
        params.push(address);
    }
    function.set_params(entry, &params);
}

#[test]
fn rvv_does_not_compare_masks_with_a_predicate() {
    // LLVM 22 compiles `uge` on masks as if it were `eq`.
    let (library, mask) = (lanefold::library(), "vector<4 x i1>");
    let text = format!(
        "func @f(%a: {mask}, %b: {mask}, %n: i32) -> {mask} {{\n%r = vp.icmp{{predicate: uge}}(%a, %b, %a, %n)\ncf.return(%r)\n}}"
    );
    let mut program = Program::parse(&library, Source::new("in.lf", text), Format::Lanefold).unwrap();
    Pipeline::new(&library, ["legalize"])
        .unwrap()
        .with_target(library.find_target("rvv").unwrap())
        .run(&mut program)
        .unwrap();
    assert!(program.print(&library, Format::Llvm).unwrap().contains("icmp uge <4 x i1> %a, %b"));
}
