//! Any text as what an agent program prints, in each program's format and in the Agent Client Protocol's.

#![no_main]

use gatefold::CallResult;
use gatefold_adapters::Preset;
use gatefold_adapters::testing::results_of;

libfuzzer_sys::fuzz_target!(|output: &str| {
    for preset in Preset::ALL {
        for result in results_of(preset, output, (output.len() % 3) as i32) {
            // A reply needs the program's own word that it has finished, which is a JSON object.
            assert!(output.contains('{') || matches!(result, CallResult::Failed(..)));
        }
    }
});
