#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| mcfgd_fuzz::file_contexts(bytes));
