//! Short forms of the testing kit's scenarios. Each acts on the last thing that the run wants.

use std::ops::{Deref, DerefMut};
use std::time::Duration;

use gatefold_core::*;
use gatefold_modes::testing::{self, Subject};

pub(crate) const GATE: &str = r#"gate = { marker = "S", pass = "clean", others = ["blocking"] }"#;

pub(crate) struct Scenario(testing::Scenario);

impl Deref for Scenario {
    type Target = testing::Scenario;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Scenario {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl Scenario {
    /// `phases` is the inside of an array of inline tables.
    pub(crate) fn new(phases: &str) -> Self {
        Self::nested(&[("main", phases)])
    }

    /// The first mode is the outermost. Each has the input `n`, which is 2.
    pub(crate) fn nested(modes: &[(&str, &str)]) -> Self {
        Self::with_budget(modes, "")
    }

    /// `budget` is the inside of an inline table.
    pub(crate) fn with_budget(modes: &[(&str, &str)], budget: &str) -> Self {
        let file = |(name, phases): &(&str, &str)| {
            let phases = phases.replace("GATE", GATE);
            let text = format!(
                "format = 1\nname = '{name}'\ninputs.n = 2\nbudget = {{ {budget} }}\nphase = [{phases}]"
            );
            (format!("{name}.toml"), text)
        };
        let files: Vec<_> = modes.iter().map(file).collect();
        let files: Vec<_> = files
            .iter()
            .map(|(path, text)| (path.as_str(), text.as_str()))
            .collect();
        Self(Subject::from_texts(&files).unwrap().given("the goal"))
    }

    /// Returns how many events the observation made. If none, it must have changed nothing.
    pub(crate) fn tell(&mut self, observation: &Observation) -> Result<usize, Refusal> {
        let mut state = self.state.clone();
        let events = decide(&self.workflow, &mut state, self.now, observation).map(|events| events.len());
        if let Ok(1..) = events {
            return self.observe(observation);
        }
        assert_eq!(
            self.state, state,
            "{observation:?} made no events, yet changed the state"
        );
        events
    }

    pub(crate) fn wait(&mut self, seconds: u64) -> &mut Self {
        self.when_time_passes(Duration::from_secs(seconds));
        self
    }

    pub(crate) fn edit(&mut self, tree: &str) -> &mut Self {
        self.tree = Some(tree.to_owned());
        self
    }

    pub(crate) fn attempt(&self) -> AttemptId {
        self.state.calls().last().expect("a call is under way")
    }

    pub(crate) fn ended(&self, ending: Ending) -> Observation {
        let (attempt, tree, usage) = (self.attempt(), self.tree.clone(), None);
        Observation::CallEnded {
            attempt,
            ending,
            tree,
            usage,
            millis: 1000,
            conversation: None,
            adopted: false,
            reused: None,
        }
    }

    pub(crate) fn reply(&mut self, reply: &str) -> &mut Self {
        self.0.when_agent_replies(&self.attempt().at.label(), reply);
        self
    }

    pub(crate) fn exit(&mut self, status: i32) -> &mut Self {
        self.0.when_command_exits(
            &self.attempt().at.label(),
            status,
            &format!("output of exit {status}"),
        );
        self
    }

    pub(crate) fn fail(&mut self, failure: Failure) -> &mut Self {
        self.0.when_call_fails(&self.attempt().at.label(), failure);
        self
    }

    pub(crate) fn respond_to(
        &mut self,
        wait: &str,
        response: Response,
        text: &str,
    ) -> Result<usize, Refusal> {
        let text = (!text.is_empty()).then(|| self.texts.add(text));
        let (wait, tree) = (wait.parse().unwrap(), self.tree.clone());
        self.observe(&Observation::PersonResponded {
            wait,
            by: "someone".into(),
            response,
            text,
            tree,
        })
    }

    pub(crate) fn respond(&mut self, response: Response) -> &mut Self {
        let phase = self
            .state
            .waits
            .values()
            .next()
            .expect("the run waits")
            .at
            .label();
        self.when_person_responds(&phase, response, "their words");
        self
    }

    pub(crate) fn prompt(&self) -> &str {
        self.prompt_of(&self.attempt().at.label())
    }

    #[track_caller]
    pub(crate) fn is(&mut self, expected: &str) -> &mut Self {
        self.then(expected);
        self
    }
}

pub(crate) fn decision(outcome: &str) -> Response {
    Response::Decide {
        outcome: outcome.into(),
    }
}

pub(crate) fn settle(outcome: &str) -> Response {
    Response::Settle {
        outcome: outcome.into(),
    }
}

pub(crate) fn extend(rounds: u32) -> Response {
    Response::Extend { rounds }
}
