//! Any bytes as what a host sends its hook.

#![no_main]

use gatefold_adapters::hosts::{Answer, Happening, Host, parse_payload};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(payload) = parse_payload(bytes) else { return };
    for host in Host::ALL {
        let mut answer = Answer::default();
        if let Ok(Happening::Call(call)) = host.read(&payload).map(|message| message.happening)
            && let Some(rewritten) = call.rewritten
        {
            // A call that has been rewritten is the same call, and is left alone.
            let mut again = payload.clone();
            again[if host == Host::Pi { "input" } else { "tool_input" }] = rewritten.clone();
            let Happening::Call(second) = host.read(&again).unwrap().happening else {
                panic!("no call")
            };
            assert_eq!((second.tool, second.rewritten), (call.tool, None));
            answer.input = Some(rewritten);
        }
        assert!(host.phrase(&payload, answer).is_object());
    }
});
