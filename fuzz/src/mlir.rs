#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| lanefold_fuzz::fuzz_program(text, lanefold::Format::Mlir));
