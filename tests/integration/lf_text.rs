//! The `.lf` format round-trips through the printer and the parser.

use crate::support::{convert_format, list_trimmed_lines, samples};
use lanefold::Format::{Lanefold, Llvm};
use lanefold::ir::{Function, Traits};
use lanefold::lang::Sampler;
use lanefold::{Program, Source};

const STRUCTURED: &str = "
func @f(%n: i64, %c: i1) -> i64, f32 {
  %sum = cf.for(i64 0, %n, i64 1, i64 0) : i64 {
  ^1(%i: i64, %total: i64):
    %next = cf.if{likely: 90}(%c) : i64 {
      %more = scalar.add{nuw}(%total, %i) : i64
      cf.yield(%more)
    } {
      cf.yield(%total)
    }
    cf.yield(%next)
  }
  cf.return(%sum, f32 -0.0)
}";

#[test]
fn printing_is_idempotent() {
    let printed = samples::ALL.iter().chain([&samples::NUMBERED]).map(|sample| convert_format(sample, Llvm, Lanefold));
    for text in printed.chain([convert_format(STRUCTURED, Lanefold, Lanefold)]) {
        assert_eq!(convert_format(&text, Lanefold, Lanefold), text);
    }
}

#[test]
fn structured_ops_round_trip_and_flatten() {
    let without_labels = |text: &str| {
        list_trimmed_lines(text)
            .into_iter()
            .map(|line| line.trim_start_matches(|c: char| c == '^' || c.is_ascii_digit()).to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(without_labels(&convert_format(STRUCTURED, Lanefold, Lanefold)), without_labels(STRUCTURED));
    let flat = crate::support::run_lanefold("opt --passes flatten", STRUCTURED);
    for (n, c, sum) in [(5, 1, 10), (5, 0, 0), (0, 1, 0)] {
        assert_eq!(crate::support::machine::call(&flat, &[&[n], &[c]]).result, [Some(sum)]);
    }
}

#[test]
fn constants_round_trip_bit_exactly() {
    for constant in [
        "i1 true",
        "i7 -64",
        "i200 803469022129495137770981046170581301261101496891396417650687",
        "f16 0x7E01",
        "bf16 1.5",
        "f32 0.1",
        "f32 0x7FA00001",
        "f64 -0.0",
        "f64 5e-324",
        "ptr<3> null",
        "vector<3 x i8> [1, poison, undef]",
        "vector<vscale x 2 x f32> splat(0x7F800000)",
    ] {
        let ty =
            constant.rsplit_once("> ").map_or(constant.split(' ').next().unwrap().into(), |(ty, _)| format!("{ty}>"));
        let text = format!("func @f() -> {ty} {{\n  cf.return({constant})\n}}\n");
        let through_llvm = convert_format(&convert_format(&text, Lanefold, Llvm), Llvm, Lanefold);
        for text in [convert_format(&text, Lanefold, Lanefold), through_llvm].iter().map(|printed| [printed, &text]) {
            let [printed, original] = text.map(|text| {
                let program = Program::parse(&lanefold::library(), Source::new("in", text), Lanefold).unwrap();
                let function = program.function("f").unwrap();
                function.operand(function.terminator(function.entry()).unwrap(), 0)
            });
            assert_eq!(printed, original, "{text:?}");
        }
    }
}

/// Describes each op of `function`, except for value names and attachments.
fn describe_ops(function: &Function) -> Vec<String> {
    let describe = |op| {
        let operands: Vec<_> = function.operands(op).map(|it| (function.ty(it), it.as_const())).collect();
        format!("{:?} {operands:?} {:?}", function.descriptor(op), function.types(function.results(op)))
    };
    function.walk(function.body()).into_iter().map(describe).collect()
}

#[test]
fn random_ops_round_trip_in_both_formats() {
    let library = lanefold::library();
    let read = |text: &str, format| {
        Program::parse(&library, Source::new("in", text), format).unwrap_or_else(|error| panic!("{error}\n{text}"))
    };
    let mut sampler = Sampler::new(&library, 7);
    let mut sample_count = 0;
    for &opcode in library.registry.ops().iter().filter(|op| op.def().regions == 0) {
        if opcode.is(Traits::TERMINATOR) || opcode.is(Traits::OPAQUE) || opcode.def().is_placed() {
            continue;
        }
        for instance in (0..200).filter_map(|_| sampler.op(opcode)).take(12) {
            let (text, expected) = (instance.function.to_string(), describe_ops(&instance.function));
            let program = read(&text, Lanefold);
            assert_eq!(describe_ops(program.function("sample").unwrap()), expected, "{text}");
            assert_eq!(program.function("sample").unwrap().to_string(), text);
            if opcode.def().llvm.is_some() {
                let llvm = program.print(&library, Llvm).unwrap_or_else(|error| panic!("{error}"));
                let reparsed = read(&llvm, Llvm);
                assert_eq!(
                    reparsed.print(&library, Llvm).map(|it| list_trimmed_lines(&it).join("\n")).unwrap(),
                    list_trimmed_lines(&llvm).join("\n")
                );
            }
            sample_count += 1;
        }
    }
    assert!(sample_count > 3000, "only {sample_count} samples");
}
