//! Lets a fuzz target reach what reads a program's output.

use gatefold::CallResult;

use crate::agents::Transcript;
pub use crate::agents::acp_answers;
use crate::sandbox::{Asked, Suspects};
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

/// The host that a client of the sandbox's proxy asks for, and the head that would be sent there.
pub fn proxied(mut sent: &[u8]) -> Option<(String, Option<String>)> {
    Asked::read(&mut sent)
        .ok()?
        .map(|asked| (asked.host, asked.request))
}
