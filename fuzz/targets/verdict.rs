//! Any reply or repair, through a marker gate and a JSON gate.

#![no_main]

use std::sync::LazyLock;

use gatefold_core::{Gate, Limits, Reading, Workflow};

static JSON_GATED: LazyLock<Workflow> = LazyLock::new(|| {
    let mode = r#"format = 1
        name = "m"
        [[phase]]
        name = "review"
        agent = "r"
        prompt = "p"
        gate = { field = "s", pass = "ok", schema = { required = ["s"], properties.s.enum = ["ok", "no"] } }"#;
    gatefold_modes::load_texts(&[("m.toml", mode)], &Limits::default()).unwrap()
});

fn verdict(gate: &Gate, reply: &str) -> Option<String> {
    if let Reading::Verdict { value, .. } = gate.read(reply) {
        Some(value)
    } else {
        None
    }
}

libfuzzer_sys::fuzz_target!(|reply: &str| {
    let (marker, json) = (
        Gate::new("S", &["ok"], &["no"]),
        JSON_GATED.root().first().gate().unwrap(),
    );
    for gate in [&marker, json] {
        let read = verdict(gate, reply);
        assert!(matches!(read.as_deref(), None | Some("ok" | "no")));
        assert_eq!(verdict(gate, &format!("\u{feff}{reply}")), read);
        if !reply.contains('\r') {
            assert_eq!(verdict(gate, &reply.replace('\n', "\r\n")), read);
        }
        gate.faults(reply);
    }
    // No text after a finding, or inside it, lets a repair drop that finding.
    let (quoted, empty) = (["critical".to_owned()], r#"{"s": "ok", "findings": []}"#);
    let start = r#"{"s": "ok", "findings": [{"severity": "critical", "#;
    for earlier in [
        format!("{start}{reply}"),
        format!("{start}\"n\": 1}}]}}\n{reply}"),
    ] {
        assert!(json.drops_findings(&earlier, empty, &quoted));
    }
    let (earlier, repair) = reply.split_once('\0').unwrap_or((reply, reply));
    json.drops_findings(earlier, repair, &quoted);
    // Nothing that comes after an objection can undo it.
    assert_eq!(
        verdict(&marker, &format!("S: no\n\n{reply}")).as_deref(),
        Some("no")
    );
});
