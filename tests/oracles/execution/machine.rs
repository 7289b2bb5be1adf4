//! Compiling cases with clang, and running them on an x86-64 host with AVX2 or under qemu.

use std::fs::{self, File};
use std::process::Command;

use lanefold::ir::{Type, TypeClasses};

use super::case::Case;
use super::run::Run;

/// The vscale of every machine here, and of the interpreter.
pub const VSCALE: u32 = 2;
/// The address of the single memory object, which is the same in compiled code and in the interpreter.
pub const MEMORY_START: usize = 0x2000_0000 - MEMORY_SIZE;
pub const MEMORY_SIZE: usize = 512;

pub struct Machine {
    pub triple: &'static str,
    flags: &'static [&'static str],
    emulator: &'static [&'static str],
    pub is_scalable: bool,
    /// Whether the machine can execute a case.
    pub supports_case: fn(&Case) -> bool,
    /// The ops that the machine cannot execute at any type.
    pub unsupported_ops: &'static [&'static str],
}

pub const X86_64: Machine = Machine {
    triple: "x86_64-unknown-linux-gnu",
    flags: &["-march=x86-64"],
    emulator: &[],
    is_scalable: false,
    supports_case: |_| true,
    unsupported_ops: &[],
};

/// For ops that are passed to LLVM without legalization. The built-in targets lower the cases that are excluded here.
pub const X86_64_UNLEGALIZED: Machine = Machine {
    supports_case: |case| match case.name() {
        // LLVM 22 crashes on single-lane vectors, and on some constant passthru operands.
        "vector.compress" => case.lanes() > 1 && case.inputs.iter().any(|port| port.name == "passthru"),
        // LLVM 22 lets the lane indices wrap, contrary to the LangRef.
        "vector.lane_mask" => case.types[0].lane_bits() > case.lanes().checked_ilog2(),
        _ => !rounds_to_odd_width(case),
    },
    ..X86_64
};

pub const X86_64_V3: Machine = Machine { flags: &["-march=x86-64-v3"], ..X86_64 };

pub const NEON: Machine =
    Machine { triple: "aarch64-unknown-linux-gnu", flags: &["-march=armv8-a"], emulator: &["qemu-aarch64"], ..X86_64 };

pub const SVE: Machine = Machine {
    flags: &["-march=armv8-a+sve"],
    emulator: &["qemu-aarch64", "-cpu", "max,sve-default-vector-length=32"],
    is_scalable: true,
    supports_case: |case| {
        scalable_types(case).all(|ty| match ty.lane_bits() {
            Some(128) => false,
            Some(4 | 24) => ty.lanes().is_some_and(|lanes| lanes.min > 1),
            _ => true,
        })
    },
    ..NEON
};

pub const RVV: Machine = Machine {
    triple: "riscv64-unknown-linux-gnu",
    // LLVM 22's machine combiner reassociates vector adds whose masks differ. Zfh converts scalar `f16`, which
    // GCC's runtime cannot before version 13.
    flags: &["-march=rv64gcv_zfh", "-mllvm", "-riscv-enable-machine-combiner=false"],
    // Tail-agnostic and mask-agnostic lanes are overwritten with ones.
    emulator: &[
        "qemu-riscv64",
        "-cpu",
        "rv64,Zfh=true,v=true,vext_spec=v1.0,vlen=128,rvv_ta_all_1s=true,rvv_ma_all_1s=true",
    ],
    is_scalable: true,
    // qemu 7.2 aborts at the vector conversions that round towards zero, which `lrint` to an odd width also becomes.
    unsupported_ops: &["vp.fptosi", "vp.fptoui"],
    supports_case: |case| {
        let supports_type =
            |ty: Type| ty.lane_bits() != Some(if ty.element().is(TypeClasses::FLOAT) { 16 } else { 128 });
        // GCC's runtime does not convert between `i128` and `f16` before version 13.
        let has_element_type = |word| case.types.iter().any(|ty| Some(ty.element()) == Type::from_word(word));
        scalable_types(case).all(supports_type)
            && !rounds_to_odd_width(case)
            && !(has_element_type("i128") && has_element_type("f16"))
    },
};

/// Whether it is an `lrint` or an `llrint` to a width that C does not have, which LLVM 22 cannot compile.
fn rounds_to_odd_width(case: &Case) -> bool {
    let get_result_bits = || case.outputs[0].lane_bits();
    match case.name().rsplit('.').next() {
        Some("lrint") => !matches!(get_result_bits(), 32 | 64),
        Some("llrint") => get_result_bits() != 64,
        _ => false,
    }
}

fn scalable_types(case: &Case) -> impl Iterator<Item = Type> {
    case.types.iter().copied().filter(|ty| ty.is_scalable())
}

impl Machine {
    /// Returns the memory and slot bytes after each run. `module` has one function per case, in order.
    pub fn execute(&self, module: &str, cases: &[(Case, Vec<Run>)]) -> Vec<Vec<u8>> {
        let directory = tempfile::tempdir().unwrap();
        let get_path = |name| directory.path().join(name);
        fs::write(get_path("cases.ll"), module).unwrap();
        fs::write(get_path("harness.c"), include_str!("harness.c")).unwrap();
        let functions: Vec<_> = (0..cases.len()).map(|index| format!("f{index}")).collect();
        let clang = Command::new("clang-22")
            .current_dir(&directory)
            .arg(format!("--target={}", self.triple))
            .args(self.flags)
            .arg(format!("-DFUNCTIONS={}", functions.join(",")))
            .args([format!("-DMEMORY_START={MEMORY_START}"), format!("-DMEMORY_SIZE={MEMORY_SIZE}")])
            .args(["-O1", "-w", "-fno-crash-diagnostics", "-static", "-fuse-ld=lld"])
            .args(["harness.c", "cases.ll", "-lm", "-o", "cases"])
            .output()
            .expect("clang-22 is installed");
        if !clang.status.success() {
            panic!("clang fails in {}:\n{}", directory.keep().display(), String::from_utf8_lossy(&clang.stderr));
        }

        let mut calls = Vec::new();
        for (index, (case, runs)) in cases.iter().enumerate() {
            for run in runs {
                calls.extend([index, case.size].into_iter().flat_map(|number| (number as u32).to_le_bytes()));
                calls.extend(run.bytes(case));
            }
        }
        fs::write(get_path("calls"), calls).unwrap();
        let program = get_path("cases");
        let command_line = [self.emulator, &[program.to_str().unwrap()]].concat();
        let output = Command::new(command_line[0])
            .args(&command_line[1..])
            .current_dir(&directory)
            .stdin(File::open(get_path("calls")).unwrap())
            .output()
            .unwrap_or_else(|error| panic!("cannot run {}: {error}", command_line[0]));

        let (mut remaining_output, mut outputs) = (&output.stdout[..], Vec::new());
        for (case, run) in cases.iter().flat_map(|(case, runs)| runs.iter().map(move |run| (case, run))) {
            let Some(bytes) = remaining_output.split_off(..MEMORY_SIZE + case.size) else {
                let stderr = String::from_utf8_lossy(&output.stderr);
                panic!("compiled code ends with {}, in\n{}\n{stderr}", output.status, run.format_reproducer(case));
            };
            outputs.push(bytes.to_vec());
        }
        outputs
    }
}
