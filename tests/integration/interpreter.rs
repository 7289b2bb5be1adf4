//! Compiled segments give the same results, memory, errors and step counts as interpreting each op.

use fastrand::Rng;
use lanefold::check::{Heap, InterpError, Interpreter};
use lanefold::ir::semantics::{ByteAddress, Choice, ExecutionState, MemoryModel, ScalarValue, Term};
use lanefold::{Format, Program, Source};

const BUFFER_ADDRESS: u64 = 0x1000;
const BUFFER_SIZE: u64 = 96;
const RUN_COUNT: usize = 120;

/// A heap that counts the accesses of compiled segments.
struct CountingHeap {
    heap: Heap,
    direct_access_count: usize,
}

impl MemoryModel for CountingHeap {
    fn read(&mut self, guard: &Term, address: ByteAddress) -> Option<ScalarValue> {
        self.heap.read(guard, address)
    }

    fn write(&mut self, guard: &Term, address: ByteAddress, byte: ScalarValue) -> Option<()> {
        self.heap.write(guard, address, byte)
    }

    fn get_concrete_bytes(&mut self, address: u64, count: usize) -> Option<&mut [Option<u8>]> {
        self.direct_access_count += 1;
        self.heap.get_concrete_bytes(address, count)
    }

    fn allocate(&mut self, size: u64, align: u64) -> Option<u64> {
        self.heap.allocate(size, align)
    }

    fn is_in_same_object(&mut self, first: &Term, second: &Term) -> Term {
        self.heap.is_in_same_object(first, second)
    }

    fn choose_bits(&mut self, choice: Choice) -> Term {
        self.heap.choose_bits(choice)
    }
}

/// Generates a value of `width` bits: mostly small or extreme, and sometimes poison.
fn generate_scalar(rng: &mut Rng, width: u32) -> ScalarValue {
    let word = match rng.u8(..8) {
        0..3 => rng.u128(..9),
        3 => u128::MAX - rng.u128(..3),
        4 => (1 << (width.min(128) - 1)) - rng.u128(..2),
        _ => rng.u128(..),
    };
    if rng.u8(..40) == 0 { ScalarValue::poison(width) } else { Term::from_word(width, word).into() }
}

/// Runs the first function on the inputs for `seed`. Returns all that it did, and its number of direct accesses.
fn run_function(program: &Program, interpreter: &Interpreter, seed: u64) -> (String, usize) {
    let (mut rng, function, layout) = (Rng::with_seed(seed), interpreter.function(0), program.layout());
    let mut memory = CountingHeap { heap: Heap::default(), direct_access_count: 0 };
    let bytes = (0..BUFFER_SIZE).map(|_| (rng.u8(..) > 0).then_some(rng.u8(..))).collect();
    memory.heap.insert_object(BUFFER_ADDRESS, bytes).unwrap();
    memory.heap.choices = (0..16).map(|_| rng.u64(..)).collect();
    let mut state = ExecutionState::new(&layout, 1, &mut memory);
    let mut generate_argument = |ty| match ty == lanefold::ir::Type::ptr(0) {
        true => vec![Term::new(64, BUFFER_ADDRESS + 2 * rng.u64(..BUFFER_SIZE / 2)).into()],
        false => (0..state.lanes(ty)).map(|_| generate_scalar(&mut rng, state.width(ty).unwrap())).collect(),
    };
    let arguments = function.params(function.entry()).iter().map(|&it| generate_argument(function.ty(it))).collect();
    let first_step = interpreter.total_steps();
    let outcome = match interpreter.run(&mut state, 0, arguments) {
        Ok(results) => {
            let get_bits = |scalar: &ScalarValue| (scalar.poison.to_bool() == Some(false)).then(|| scalar.bits.clone());
            format!("{:?}", Vec::from_iter(results.iter().flatten().map(get_bits)))
        }
        Err(InterpError::Undefined(error) | InterpError::UnsupportedOrLimit(error)) => format!("{error:?}"),
    };
    let (step_count, heap) = (interpreter.total_steps() - first_step, &memory.heap);
    let (bytes, choice_count) = (heap.get_object(BUFFER_ADDRESS), heap.choices.len());
    (format!("{outcome}, {step_count} steps, {choice_count} choices left, {bytes:?}"), memory.direct_access_count)
}

/// Compares both modes on the first function of `module`, and returns the number of direct accesses.
fn compare_modes(module: &str) -> usize {
    let library = lanefold::library();
    let program = Program::parse(&library, Source::new("in.ll", module), Format::of_path("in.ll".as_ref()).unwrap());
    let program = program.unwrap_or_else(|error| panic!("{error}\n{module}"));
    let create_interpreter = || {
        let mut interpreter = Interpreter::new(&library, &program.layout(), program.module.functions()).unwrap();
        interpreter.max_steps = 500;
        interpreter
    };
    let (interpreting, compiling) = (create_interpreter(), create_interpreter().with_runtime());
    let compare = |seed| {
        let [(expected, _), (actual, count)] = [&interpreting, &compiling].map(|it| run_function(&program, it, seed));
        assert_eq!(actual, expected, "seed {seed}:\n{module}");
        count
    };
    (0..RUN_COUNT as u64).map(compare).sum()
}

/// Compares both modes on `body`, which computes `%r` of type `ty` and then stores a byte, to show that it is compiled.
fn compare_body(header: &str, ty: &str, body: &str) -> usize {
    let params = format!("{ty} %a, {ty} %b, ptr %p, ptr %q, i32 %n, <4 x i1> %m");
    let body = body.replace("TY", ty);
    compare_modes(&format!("{header}\ndefine {ty} @f({params}) {{\n{body}\nstore i8 1, ptr %q\nret {ty} %r\n}}"))
}

#[test]
fn compiled_arithmetic_matches_interpreted_arithmetic() {
    let binary_ops = "add nsw,add nuw,sub nuw nsw,mul nsw,mul nuw,udiv exact,sdiv,urem,srem,and,or disjoint,xor,\
        shl nsw,lshr exact,ashr";
    let other_bodies = [
        "%c = icmp samesign slt TY %a, %b\n%r = select i1 %c, TY %a, TY %b",
        "%x = add nuw TY %a, %b\n%r = freeze TY %x",
        "%x = sext TY %a to i256\n%y = lshr i256 %x, 3\n%r = trunc nuw i256 %y to TY",
        "%x = call TY @llvm.ctlz.TY(TY %a, i1 true)\n%r = call TY @llvm.fshl.TY(TY %a, TY %b, TY %x)",
        "%r = call TY @llvm.sadd.sat.TY(TY %a, TY %b)",
        "%r = add TY %a, undef",
    ];
    let bodies = binary_ops.split(',').map(|op| format!("%r = {op} TY %a, %b")).chain(other_bodies.map(String::from));
    for body in bodies {
        for ty in ["i7", "i64", "i128"] {
            assert!(compare_body("", ty, &body) > 0, "{body} on {ty} is never followed by a segment");
        }
    }
    for op in ["fadd", "fmul nnan", "fdiv nsz", "frem"] {
        for ty in ["half", "double", "<4 x float>"] {
            assert!(compare_body("", ty, &format!("%r = {op} TY %a, %b")) > 0, "{op} on {ty}");
        }
    }
}

#[test]
fn compiled_accesses_match_interpreted_accesses() {
    let scalar_bodies = [
        "%r = load TY, ptr %p, align 4",
        "store TY %a, ptr %p, align 1\n%r = load TY, ptr %q, align 1",
        "%x = load TY, ptr %p, align 1\n%r = add nsw TY %x, %a\nstore TY %r, ptr %p, align 1\nstore TY %b, ptr %q, align 2",
        "%s = getelementptr inbounds nuw TY, ptr %p, i32 %n\n%r = load TY, ptr %s, align 1",
    ];
    let masked_bodies = [
        "%r = call TY @llvm.masked.load.v4i16.p0(ptr align 2 %p, <4 x i1> %m, TY %a)",
        "%r = call TY @llvm.masked.expandload.v4i16(ptr %p, <4 x i1> %m, TY %a)",
        "%r = xor TY %a, %b\ncall void @llvm.masked.compressstore.v4i16(TY %r, ptr %p, <4 x i1> %m)",
        "%r = call TY @llvm.vp.sdiv.v4i16(TY %a, TY %b, <4 x i1> %m, i32 %n)",
        "%r = add TY %a, %b\ncall void @llvm.vp.store.v4i16.p0(TY %r, ptr %p, <4 x i1> %m, i32 %n)",
    ];
    for header in ["target datalayout = \"e\"", "target datalayout = \"E\""] {
        let types = ["i12", "i32", "i128", "<5 x i3>", "<3 x i64>"];
        let scalar_cases = scalar_bodies.iter().flat_map(|body| types.map(|ty| (ty, body)));
        for (ty, body) in scalar_cases.chain(masked_bodies.iter().map(|body| ("<4 x i16>", body))) {
            assert!(compare_body(header, ty, body) > 0, "{body} on {ty} is never compiled");
        }
    }
}

#[test]
fn compiled_branches_and_calls_match_interpreted_ones() {
    let module = "
define i8 @f(i8 %a, i8 %b, i8 %count, ptr %p) {
entry:
  br label %loop
loop:
  %i = phi i8 [0, %entry], [%next, %latch]
  %x = phi i8 [%a, %entry], [%y, %latch]
  %y = phi i8 [%b, %entry], [%z, %latch]
  %mixed = call i8 @mix(i8 %x, i8 %i, ptr %p)
  switch i8 %y, label %latch [i8 1, label %divide  i8 2, label %recurse]
divide:
  %quotient = sdiv i8 %mixed, %x
  br label %latch
recurse:
  %inner = call i8 @f(i8 %mixed, i8 %x, i8 1, ptr %p)
  br label %latch
latch:
  %z = phi i8 [%x, %loop], [%quotient, %divide], [%inner, %recurse]
  %next = add nsw i8 %i, 1
  %more = icmp ult i8 %next, %count
  br i1 %more, label %loop, label %done
done:
  ret i8 %mixed
}

define i8 @mix(i8 %x, i8 %y, ptr %p) {
  %old = load i8, ptr %p
  %sum = add i8 %old, %x
  store i8 %sum, ptr %p
  %result = xor i8 %sum, %y
  ret i8 %result
}";
    assert!(compare_modes(module) > RUN_COUNT);
}
