//! Any text as a chat, and as a transcript.

#![no_main]

use gatefold_adapters::analysis::Analyzer;

libfuzzer_sys::fuzz_target!(|text: &str| {
    for name in ["a.chat", "a.jsonl"] {
        let analysed = |text: &str| {
            let mut analyzer = Analyzer::default();
            analyzer
                .add_text(name.as_ref(), None, text)
                .ok()
                .map(|()| serde_json::to_string(&analyzer.finish()).unwrap())
        };
        assert_eq!(
            analysed(text),
            analysed(&format!("\n{text}")),
            "a blank line makes a difference"
        );
    }
});
