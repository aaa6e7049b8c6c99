//! The orchestration patterns: each way through them, and what each agent is and is not shown.

mod manager;
mod simple;

use crate::test_project::*;

/// `words` is what some roles say in turn, such as `("critic", "NEEDS_WORK PASS")`.
fn scripted(words: &[(&str, &str)]) -> TestProject {
    let project = TestProject::new();
    project.put_note("agent.sh", include_str!("agent.sh"));
    words
        .iter()
        .for_each(|(role, words)| project.put_note(&format!("words-{role}"), &format!("{words} \n")));
    project
}

impl TestProject {
    fn begin(&self, mode: &str, flags: &[&str]) -> Running {
        self.start(&[&["run", mode, "the raw goal", "--id=r", AGENT], flags].concat())
    }

    fn order(&self) -> String {
        self.calls().join(" ")
    }

    #[track_caller]
    fn ends(&self, status: &str, outcome: Option<&str>) {
        let now = self.status();
        assert_eq!(
            (now["status"].as_str().unwrap(), now["outcome"].as_str()),
            (status, outcome)
        );
        self.gatefold("verify r").exits(0);
    }
}
