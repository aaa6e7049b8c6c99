//! Any run of any generated mode, and then observations that are out of turn or garbled.

#![no_main]

use gatefold_core::{Event, Fact, State, decide};
use gatefold_modes::testing::Subject;

/// Which event to garble, where, and with what.
type Garbling = (u8, u8, u8);

libfuzzer_sys::fuzz_target!(|input: (Vec<Garbling>, Vec<u8>, &[u8])| {
    let (garblings, choices, mode) = input;
    let subject = Subject::generate(mode).meddled();
    let run = subject.play(&choices);
    run.check_standard()
        .unwrap_or_else(|error| panic!("{error} in {run:?}"));

    let observed: Vec<_> = run
        .events()
        .filter(|event| matches!(event.fact, Fact::Observed(_)))
        .collect();
    let mut state = State::default();
    for (number, event) in observed.iter().enumerate() {
        let mut bytes = event.encode();
        for (_, at, byte) in garblings
            .iter()
            .filter(|(which, ..)| usize::from(*which) % observed.len() == number)
        {
            let at = usize::from(*at) % bytes.len();
            bytes[at] = *byte;
        }
        let Ok(Event {
            time,
            fact: Fact::Observed(observation),
        }) = Event::decode(&bytes)
        else {
            continue;
        };
        let mut folded = state.clone();
        let events = decide(subject.workflow(), &mut state, time, &observation).unwrap_or_default();
        events.iter().for_each(|event| folded.evolve(event));
        assert_eq!(folded, state);
    }
});
