//! Lets a fuzz target reach what reads a program's output.

use gatefold::CallResult;

use crate::agents::Transcript;
use crate::sandbox::Suspects;
use crate::{Agent, Preset};

/// The results of two attempts that both print `output`. The second goes on in the conversation of the first.
pub fn results_of(preset: Preset, output: &str, status: i32) -> [CallResult; 2] {
    let agent = Agent::from_preset(preset);
    let mut conversation = None;
    [(); 2].map(|()| {
        let mut transcript =
            Transcript::new(&agent, conversation.as_deref(), None).expect("a preset has a transcript");
        let mut suspects = Suspects::default();
        for line in output.split_inclusive('\n') {
            transcript.hear(line);
            suspects.scan(line);
        }
        std::hint::black_box(transcript.usage().map(|usage| agent.priced(usage)));
        conversation = transcript.conversation();
        transcript.result(Some(status), output.to_owned())
    })
}
