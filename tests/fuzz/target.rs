//! One libFuzzer binary for every target of `si_agent::fuzzing`; `FUZZ_TARGET` names the one to run.
#![no_main]

use std::sync::LazyLock;

static TARGET: LazyLock<fn(&[u8])> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").unwrap_or_default();
    si_agent::fuzzing::target(&name).expect("FUZZ_TARGET must name a target in src/fuzzing")
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET(input));
