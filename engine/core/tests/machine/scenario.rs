//! Plays the world's part for one run.

use std::collections::BTreeMap;
use std::time::Duration;

use gatefold_core::spec::{Definition, ModeSpec};
use gatefold_core::*;

pub(crate) const GATE: &str = r#"gate = { marker = "S", pass = "clean", others = ["blocking"] }"#;

pub(crate) struct Scenario {
    pub(crate) workflow: Workflow,
    pub(crate) state: State,
    pub(crate) texts: Texts,
    pub(crate) log: Vec<Event>,
    pub(crate) now: Time,
    /// None outside git.
    pub(crate) tree: Option<String>,
    /// What each call reports, besides having taken a second.
    pub(crate) usage: Option<Usage>,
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

    pub(crate) fn with_budget(modes: &[(&str, &str)], budget: &str) -> Self {
        let parse = |(name, phases): &(&str, &str)| {
            let file = format!(
                "format = 1\nname = '{name}'\ninputs.n = 2\nphase = [{}]",
                phases.replace("GATE", GATE)
            );
            ((*name).to_owned(), toml::from_str::<ModeSpec>(&file).unwrap())
        };
        let workflow =
            Workflow::new(&Definition::new(modes[0].0.into(), modes.iter().map(parse).collect())).unwrap();
        let mut texts = Texts::default();
        let started = Observation::RunStarted {
            rules: RULES_VERSION,
            budget: budget.parse().unwrap_or_default(),
            definition: workflow.pinned().hash(),
            inputs: workflow.resolve_inputs(&BTreeMap::new(), &mut texts).unwrap(),
            goal: texts.add("the goal"),
            setup: texts.add(""),
        };
        let mut run = Self {
            workflow,
            state: State::default(),
            texts,
            log: Vec::new(),
            now: Time(1000),
            tree: Some("t1".into()),
            usage: None,
        };
        run.observe(&started).unwrap();
        run
    }

    /// Only this observation. Returns how many events it made.
    pub(crate) fn tell(&mut self, observation: &Observation) -> Result<usize, Refusal> {
        let before = self.state.clone();
        let events = decide(&self.workflow, &mut self.state, self.now, observation);
        if events.as_ref().is_ok_and(Vec::is_empty) || events.is_err() {
            assert_eq!(self.state, before, "{observation:?} made no events, yet changed the state");
        }
        self.log.extend(events.iter().flatten().cloned());
        events.map(|events| events.len())
    }

    /// This observation, then all that needs no waiting.
    pub(crate) fn observe(&mut self, observation: &Observation) -> Result<usize, Refusal> {
        let events = self.tell(observation)?;
        self.settle_down();
        Ok(events)
    }

    fn settle_down(&mut self) {
        for _ in 0..10_000 {
            let is_due =
                |want: &Want| matches!(want, Want::Prepare(_)) || want.clone().due_timer(self.now).is_some();
            let next = match self.state.wants().into_iter().find(is_due) {
                Some(Want::Prepare(attempt)) => {
                    let view =
                        WorkspaceView { tree: self.tree.clone(), has_commit: true, ..Default::default() };
                    let preparation = prepare(
                        &self.workflow,
                        &self.state,
                        &attempt.at,
                        &view,
                        &Limits::default(),
                        &mut self.texts,
                    );
                    Observation::PhasePrepared { attempt, view, preparation }
                }
                Some(Want::Wake(attempt, due) | Want::Person(_, Some((attempt, due)))) if due <= self.now => {
                    Observation::TimerFired { attempt }
                }
                _ => return,
            };
            assert_ne!(self.tell(&next), Ok(0));
        }
        panic!("the run goes round and round");
    }

    pub(crate) fn wait(&mut self, seconds: u64) -> &mut Self {
        self.now = self.now.after(Duration::from_secs(seconds));
        self.settle_down();
        self
    }

    pub(crate) fn edit(&mut self, tree: &str) -> &mut Self {
        self.tree = Some(tree.to_owned());
        self
    }

    pub(crate) fn attempt(&self) -> AttemptId {
        match self.state.wants().pop() {
            Some(Want::Call(attempt) | Want::Stop(attempt)) => attempt,
            other => panic!("no call is under way, but {other:?}"),
        }
    }

    pub(crate) fn ended(&self, ending: Ending) -> Observation {
        self.ended_by(self.attempt(), ending)
    }

    pub(crate) fn ended_by(&self, attempt: AttemptId, ending: Ending) -> Observation {
        let tree = self.tree.clone();
        Observation::CallEnded {
            attempt,
            ending,
            tree,
            usage: self.usage,
            millis: 1000,
            conversation: None,
            adopted: false,
            reused: None,
        }
    }

    fn end(&mut self, ending: Ending) -> &mut Self {
        self.observe(&self.ended(ending)).unwrap();
        self
    }

    pub(crate) fn reply(&mut self, reply: &str) -> &mut Self {
        let ending = read_reply(&self.workflow, &self.state, &self.attempt().at, reply, &mut self.texts);
        self.end(ending)
    }

    pub(crate) fn exit(&mut self, status: i32) -> &mut Self {
        let output = self.texts.add(format!("output of exit {status}"));
        self.end(Ending::Exited { status, output })
    }

    pub(crate) fn fail(&mut self, failure: Failure) -> &mut Self {
        let detail = self.texts.add("the details");
        self.end(Ending::Failed { failure, detail })
    }

    pub(crate) fn respond_to(
        &mut self,
        wait: &str,
        response: Response,
        text: &str,
    ) -> Result<usize, Refusal> {
        let text = (!text.is_empty()).then(|| self.texts.add(text));
        let (wait, tree) = (wait.parse().unwrap(), self.tree.clone());
        self.observe(&Observation::PersonResponded { wait, by: "someone".into(), response, text, tree })
    }

    pub(crate) fn respond(&mut self, response: Response) -> &mut Self {
        let wait = self.state.waits.keys().next().expect("the run waits").to_string();
        self.respond_to(&wait, response, "their words").unwrap();
        self
    }

    pub(crate) fn text(&self, hash: Hash) -> &str {
        self.texts.get(hash).unwrap().as_str()
    }

    pub(crate) fn prompt(&self) -> &str {
        let Activity::Calling { prompt, .. } = self.state.visits[&self.attempt().at].activity else {
            unreachable!()
        };
        self.text(prompt.unwrap())
    }

    pub(crate) fn artifact(&self, name: &str) -> &str {
        self.text(self.state.artifacts[name])
    }

    pub(crate) fn rounds(&self, path: &str) -> u32 {
        self.state.rounds.get(path).copied().unwrap_or(0)
    }

    /// Asserts where the run is: `calls PATH`, `sleeps SECONDS`, `KIND at PATH`, `ready OUTCOME` or how it ended.
    #[track_caller]
    pub(crate) fn is(&mut self, expected: &str) -> &mut Self {
        let actual = match (self.state.wants().pop(), self.state.stage) {
            (Some(Want::Call(attempt)), _) => format!("calls {}", attempt.at.path()),
            (Some(Want::Stop(attempt)), _) => format!("stops {}", attempt.at.path()),
            (Some(Want::Wake(_, due)), _) => format!("sleeps {}", due.since(self.now).as_secs()),
            (Some(Want::Person(id, _)), _) => {
                format!("{} at {}", self.state.waits[&id].kind, self.state.waits[&id].at.path())
            }
            (Some(Want::Commit(_, message, _)), _) => format!("commits {}", self.text(message)),
            (Some(Want::End), _) => format!("ready {}", self.state.outcome.as_ref().unwrap()),
            (None, Stage::Ended(end)) => end.to_string(),
            other => format!("{other:?}"),
        };
        assert_eq!(actual, expected);
        self
    }
}

pub(crate) fn decision(outcome: &str) -> Response {
    Response::Decide { outcome: outcome.into() }
}

pub(crate) fn settle(outcome: &str) -> Response {
    Response::Settle { outcome: outcome.into() }
}

pub(crate) fn extend(rounds: u32) -> Response {
    Response::Extend { rounds }
}
