//! A scripted run in given/when/then style.

use std::sync::Arc;
use std::time::Duration;

use gatefold_core::{
    Activity, AttemptId, Committed, Ending, Event, Failure, Hash, Limits, Observation, RULES_VERSION,
    Refusal, Response, Stage, State, Texts, Time, Usage, Want, Workflow, WorkspaceView, decide, prepare,
    read_reply,
};

use super::Subject;

/// A run whose replies the test gives. Conditions, templates and gates are all evaluated as in a real run.
///
/// A phase is named by its path, with its items: `loop/review`, `work[docs]`. Like any assertion, a `when_`
/// or `then` method panics if the run is not in the expected state.
#[non_exhaustive]
pub struct Scenario {
    /// The mode.
    #[doc(hidden)]
    pub workflow: Arc<Workflow>,
    /// Where the run stands.
    #[doc(hidden)]
    pub state: State,
    /// The texts that the events refer to.
    #[doc(hidden)]
    pub texts: Texts,
    /// The events so far.
    #[doc(hidden)]
    pub log: Vec<Event>,
    /// The simulated time.
    pub now: Time,
    /// A stand-in for the git tree hash. None simulates a workspace outside git.
    pub tree: Option<String>,
    /// The usage that each call reports. Each call also reports taking one second.
    pub usage: Option<Usage>,
}

impl Scenario {
    #[track_caller]
    pub(super) fn start(subject: &Subject, goal: &str) -> Self {
        let workflow = subject.workflow.clone();
        let mut texts = Texts::default();
        let started = Observation::RunStarted {
            queue: String::new(),
            rules: RULES_VERSION,
            budget: workflow.root().budget,
            definition: workflow.pinned().hash(),
            inputs: accepted(workflow.resolve_inputs(&subject.inputs, &mut texts)),
            goal: texts.add(goal),
            setup: texts.add(""),
        };
        let state = State::default();
        let log = Vec::new();
        let tree = Some("the first tree".into());
        let mut run = Self {
            workflow,
            state,
            texts,
            log,
            now: Time(1000),
            tree,
            usage: None,
        };
        accepted(run.observe(&started));
        run
    }

    /// The agent that is at work on `phase` gives this final reply.
    #[track_caller]
    pub fn when_agent_replies(&mut self, phase: &str, reply: &str) -> &mut Self {
        let at = self.call(phase).at;
        let ending = read_reply(&self.workflow, &self.state, &at, reply, &mut self.texts);
        self.end_call(phase, ending)
    }

    /// The command of `phase` ends with this status and output.
    #[track_caller]
    pub fn when_command_exits(&mut self, phase: &str, status: i32, output: &str) -> &mut Self {
        let output = self.texts.add(output);
        self.end_call(phase, Ending::Exited { status, output })
    }

    /// The attempt at `phase` fails.
    #[track_caller]
    pub fn when_call_fails(&mut self, phase: &str, failure: Failure) -> &mut Self {
        let detail = self.texts.add("the details");
        self.end_call(phase, Ending::Failed { failure, detail })
    }

    /// A person responds to the wait at `phase`. `text` is their answer, reason or remark, or else empty.
    #[track_caller]
    pub fn when_person_responds(&mut self, phase: &str, response: Response, text: &str) -> &mut Self {
        let wait = self
            .state
            .waits
            .iter()
            .find(|(_, wait)| wait.at.label() == phase)
            .map(|(id, _)| *id);
        let Some(wait) = wait else {
            panic!(
                "nobody is asked at `{phase}`; the run is here: {}",
                self.describe_state()
            )
        };
        let text = (!text.is_empty()).then(|| self.texts.add(text));
        let tree = self.tree.clone();
        accepted(self.observe(&Observation::PersonResponded {
            wait,
            by: "someone".into(),
            response,
            text,
            tree,
        }));
        self
    }

    /// The commit that the run has asked for is made.
    #[track_caller]
    pub fn when_committed(&mut self) -> &mut Self {
        let Some(Want::Commit(attempt, ..)) = self
            .state
            .work()
            .into_iter()
            .find(|want| matches!(want, Want::Commit(..)))
        else {
            panic!(
                "there is nothing to commit; the run is here: {}",
                self.describe_state()
            )
        };
        accepted(self.observe(&Observation::CommitEnded {
            attempt,
            result: Committed::As("a commit".into()),
        }));
        self
    }

    /// The files change to a tree that has not occurred before.
    pub fn when_files_change(&mut self) -> &mut Self {
        self.tree = self
            .tree
            .as_ref()
            .map(|tree| Hash::of(tree.as_bytes()).to_string());
        self
    }

    /// Advances the clock, firing any delays and deadlines that come due.
    pub fn when_time_passes(&mut self, time: Duration) -> &mut Self {
        self.now = self.now.after(time);
        self.settle();
        self
    }

    /// Asserts where the run stands: `calls PHASE`, `sleeps SECONDS`, `KIND at PHASE` for a wait, `commits MESSAGE`,
    /// `ready OUTCOME`, `failed` or `cancelled`. Several things at once are joined by `, `.
    #[track_caller]
    pub fn then(&mut self, expected: &str) -> &mut Self {
        assert_eq!(self.describe_state(), expected);
        self
    }

    /// Asserts that the prompt of the agent working on `phase` contains `expected`.
    #[track_caller]
    pub fn then_prompt_has(&mut self, phase: &str, expected: &str) -> &mut Self {
        let prompt = self.prompt_of(phase);
        assert!(
            prompt.contains(expected),
            "the prompt of `{phase}` lacks {expected:?}:\n{prompt}"
        );
        self
    }

    /// The prompt of the agent at work on `phase`.
    #[track_caller]
    pub fn prompt_of(&self, phase: &str) -> &str {
        match self.state.visits[&self.call(phase).at].activity {
            Activity::Calling {
                prompt: Some(prompt), ..
            } => self.text(prompt),
            _ => panic!("`{phase}` is a command, and has no prompt"),
        }
    }

    /// The text of an artifact that has been written.
    #[track_caller]
    pub fn artifact(&self, name: &str) -> &str {
        let Some(text) = self.state.artifacts.get(name) else {
            panic!("there is no artifact `{name}`")
        };
        self.text(*text)
    }

    /// The number of verdicts so far for the phase with this path.
    #[track_caller]
    pub fn rounds(&self, path: &str) -> u32 {
        super::check_path(&self.workflow, path);
        self.state.rounds.get(path).copied().unwrap_or(0)
    }

    /// Applies any observation, then all work that needs no waiting. Returns how many events the observation
    /// itself produced.
    #[doc(hidden)]
    pub fn observe(&mut self, observation: &Observation) -> Result<usize, Refusal> {
        let events = self.record(observation)?;
        self.settle();
        Ok(events)
    }

    fn record(&mut self, observation: &Observation) -> Result<usize, Refusal> {
        let events = decide(&self.workflow, &mut self.state, self.now, observation)?;
        self.log.extend_from_slice(&events);
        Ok(events.len())
    }

    fn settle(&mut self) {
        while let Some(next) = self
            .state
            .work()
            .into_iter()
            .find_map(|want| self.observe_now(want))
        {
            assert_ne!(
                accepted(self.record(&next)),
                0,
                "the machine ignores what it asked for"
            );
        }
    }

    fn observe_now(&mut self, want: Want) -> Option<Observation> {
        let Want::Prepare(attempt) = want else {
            return want.due_timer(self.now);
        };
        let mut view = WorkspaceView::of_tree(self.tree.clone());
        view.has_commit = true;
        let preparation = prepare(
            &self.workflow,
            &self.state,
            &attempt.at,
            &view,
            &Limits::default(),
            &mut self.texts,
        );
        Some(Observation::PhasePrepared {
            attempt,
            view,
            preparation,
        })
    }

    #[track_caller]
    fn call(&self, phase: &str) -> AttemptId {
        let Some(attempt) = self.state.calls().find(|attempt| attempt.at.label() == phase) else {
            panic!(
                "`{phase}` is not being called; the run is here: {}",
                self.describe_state()
            )
        };
        attempt
    }

    #[track_caller]
    fn end_call(&mut self, phase: &str, ending: Ending) -> &mut Self {
        let attempt = self.call(phase);
        let tree = self.tree.clone();
        let usage = self.usage;
        let ended = Observation::CallEnded {
            attempt,
            ending,
            tree,
            usage,
            millis: 1000,
            conversation: None,
            adopted: false,
            reused: None,
        };
        accepted(self.observe(&ended));
        self
    }

    fn text(&self, hash: Hash) -> &str {
        self.texts.get(hash).map_or("", |text| text.as_str())
    }

    fn describe_state(&self) -> String {
        if let Stage::Ended(end) = self.state.stage {
            return end.to_string();
        }
        let words = |want| match want {
            Want::Call(attempt) => format!("calls {}", attempt.at.label()),
            Want::Stop(attempt) => format!("stops {}", attempt.at.label()),
            Want::Wake(_, due) => format!("sleeps {}", due.since(self.now).as_secs()),
            Want::Person(id, _) => {
                format!(
                    "{} at {}",
                    self.state.waits[&id].kind,
                    self.state.waits[&id].at.label()
                )
            }
            Want::Commit(_, message, _) => format!("commits {}", self.text(message)),
            Want::End => format!("ready {}", self.state.outcome.as_deref().unwrap_or_default()),
            other => format!("{other:?}"),
        };
        self.state
            .wants()
            .into_iter()
            .map(words)
            .collect::<Vec<_>>()
            .join(", ")
    }
}

#[track_caller]
fn accepted<T>(result: Result<T, impl std::fmt::Display>) -> T {
    match result {
        Ok(value) => value,
        Err(refusal) => panic!("the run refuses that: {refusal}"),
    }
}
