#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| lanefold_fuzz::program(text, lanefold::Format::Lanefold));
