//! What is done with a run's record afterwards.

mod analyze;
mod exports;
mod forks;
mod whatif;
mod why;

use crate::test_project::{AGENT, TestProject};

const SHIP: &str = r#"format = 1
name = "ship"
inputs.rounds = 3
phase = [
    { name = "loop", mode = "build-review", with.rounds = "{{ inputs.rounds }}" },
    { name = "sign-off", approve = "Publish this?", on.rejected = "loop" },
    { name = "publish", run = 'echo >>"$NOTES/published"', requires = ["loop", "sign-off"], once = true },
]"#;

impl TestProject {
    /// Takes a run as far as its approval, with a review that is clean in this round.
    pub(crate) fn reviewed(&self, id: &str, clean_round: u32) -> &Self {
        self.put_note("ship.toml", SHIP);
        self.put_note("hook.sh", &format!("CLEAN_ROUND={clean_round}"));
        self.run(&["run", "../notes/ship.toml", "add a flag", "--id", id, AGENT])
            .exits(3);
        self
    }

    fn shipped(&self, id: &str, clean_round: u32) -> &Self {
        self.reviewed(id, clean_round)
            .run(&["approve", id, "--as", "the approver", "--reason", "it reads well"])
            .exits(0);
        self.run(&["resume", id]).exits(0);
        self
    }

    /// The number of the `nth` event of this kind in this phase of the run `r`, from 1.
    fn event(&self, kind: &str, phase: &str, nth: usize) -> u64 {
        self.events(kind)
            .iter()
            .filter(|event| event["phase"] == phase)
            .nth(nth - 1)
            .unwrap()["seq"]
            .as_u64()
            .unwrap()
    }
}
