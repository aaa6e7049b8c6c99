//! Any bytes as a stored event, and as a snapshot.

#![no_main]

use gatefold_core::{Event, State};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(event) = Event::decode(bytes) {
        assert_eq!(Event::decode(&event.encode()).as_ref(), Ok(&event));
        serde_json::to_string(&event.fact).unwrap();
        let mut state = State::default();
        state.evolve(&event);
        assert_eq!(State::from_snapshot(&state.snapshot()), Some(state));
    }
    let empty = State::default().snapshot();
    let tag = empty.split_inclusive(|byte| *byte == b'\n').next().unwrap();
    if let Some(state) = State::from_snapshot(&[tag, bytes].concat()) {
        state.wants();
    }
});
