//! A lead and its tasks, with nothing but the machine.

use gatefold_core::*;
use serde_json::{Value, json};

const MAX_CHILDREN: usize = 5;

pub struct Team {
    workflow: Workflow,
    pub state: State,
    pub texts: Texts,
    pub now: Time,
    pub log: Vec<Event>,
    edits: u32,
}

impl Team {
    /// The lead is in its call.
    pub fn started() -> Self {
        let approve = json!({ "name": "b", "approve": "?", "on": { "rejected": "fail" } });
        Self::with_gated(&json!([{ "name": "a", "agent": "x", "prompt": "p" }, approve]))
    }

    /// `phases` are what a task of the role `gated` goes through.
    pub fn with_gated(phases: &Value) -> Self {
        let all = ["worker", "writer", "solo", "deputy", "gated"];
        let main = json!({ "format": 1, "name": "m", "phase": [{ "name": "lead", "delegate": "boss", "attempts": 1 }], "role": [
            { "name": "boss", "spawns": all, "max_children": MAX_CHILDREN, "max_depth": 2, "uses": ["*"], "hosts": ["*"] },
            { "name": "worker", "uses": ["artifact_build", "user_ask"], "attempts": 2 },
            { "name": "writer", "tools": "write" },
            { "name": "solo", "singleton": true },
            { "name": "deputy", "spawns": all, "max_children": MAX_CHILDREN, "uses": ["*"] },
            { "name": "gated", "mode": "inner" },
        ] });
        let definition = json!({ "root": "m", "modes": { "m": main, "inner": { "format": 1, "name": "inner", "phase": phases } } });
        let workflow = Workflow::from_pinned(Text::new(definition.to_string())).unwrap();
        let mut team = Self {
            workflow,
            state: State::default(),
            texts: Texts::default(),
            now: Time(0),
            log: Vec::new(),
            edits: 0,
        };
        let (definition, goal) = (team.workflow.pinned().hash(), team.texts.add(""));
        let (inputs, budget, queue) = Default::default();
        team.observe(&Observation::RunStarted {
            rules: RULES_VERSION,
            definition,
            goal,
            inputs,
            budget,
            setup: goal,
            queue,
        });
        team
    }

    /// Also prepares what follows. A refused observation has no events.
    pub fn observe(&mut self, observation: &Observation) -> Vec<Event> {
        let events = decide(&self.workflow, &mut self.state, self.now, observation).unwrap_or_default();
        self.log.extend(events.clone());
        if let Some(Want::Prepare(attempt)) = self
            .state
            .work()
            .into_iter()
            .find(|want| matches!(want, Want::Prepare(_)))
        {
            let view = WorkspaceView::of_tree(self.edits.to_string());
            let preparation = prepare(
                &self.workflow,
                &self.state,
                &attempt.at,
                &view,
                &Limits::default(),
                &mut self.texts,
            );
            assert!(matches!(preparation, Preparation::Ready { .. }));
            self.observe(&Observation::PhasePrepared {
                attempt,
                view,
                preparation,
            });
        }
        events
    }

    pub fn call(&mut self, caller: usize, tool: WorkflowTool, input: Value, mut sight: ToolContext) -> Value {
        let call = ToolCall::new(self.state.calls().nth(caller).unwrap(), Some(tool), input);
        sight.tree = Some(self.edits.to_string());
        let observation = call.observe(&self.workflow, &self.state, Ok(sight), &mut self.texts);
        let events = self.observe(&observation);
        call.answer(&self.workflow, &self.state, &events, &self.texts)
    }

    /// Each pair of bytes picks somebody and what they do. It asserts what must hold after each.
    pub fn play(choices: &[u8]) -> Self {
        let mut team = Self::started();
        for pair in choices.chunks_exact(2) {
            let wants = team.state.wants();
            assert!(
                !wants.is_empty() || matches!(team.state.stage, Stage::Ended(_)),
                "it is stuck: {:?}",
                team.state.visits
            );
            let Some(want) = wants.get(usize::from(pair[0]) % wants.len().max(1)) else {
                break;
            };
            team.act(want.clone(), pair[1]);
            team.check();
        }
        let mut folded = State::default();
        team.log.iter().for_each(|event| folded.evolve(event));
        assert_eq!(folded, team.state);
        team
    }

    fn act(&mut self, want: Want, choice: u8) {
        let (by, pick) = ("a person".to_owned(), usize::from(choice / 16));
        self.now = Time(self.now.0 + 20_000);
        let observation = match want {
            _ if choice == 255 => Observation::CancelRequested { by },
            Want::Call(attempt) if choice % 16 < 11 => return self.use_tool(&attempt, choice % 16, pick),
            Want::Call(attempt) | Want::Stop(attempt) => {
                self.edits += u32::from(self.workflow.phase(&self.state, &attempt.at).unwrap().writes());
                let replies = [
                    "Done.",
                    "Done.",
                    r#"{"status": "clarification_needed"}"#,
                    "See art_00000000.",
                ];
                let ending = match (
                    choice % 16,
                    [Failure::Error, Failure::LoggedOut, Failure::Interrupted][pick % 3],
                ) {
                    (11, failure) => Ending::Failed {
                        failure,
                        detail: self.texts.add(""),
                    },
                    _ => read_reply(
                        &self.workflow,
                        &self.state,
                        &attempt.at,
                        replies[pick % 4],
                        &mut self.texts,
                    ),
                };
                let mut ended = Observation::lost(attempt, ending);
                if let Observation::CallEnded { tree, .. } = &mut ended {
                    *tree = Some(self.edits.to_string());
                }
                ended
            }
            Want::Person(wait, _) => {
                let decide = |outcome: &str| Response::Decide {
                    outcome: outcome.into(),
                };
                let settle = Response::Settle {
                    outcome: "done".into(),
                };
                let response = [
                    decide("approved"),
                    decide("rejected"),
                    Response::Answer,
                    Response::Retry,
                    settle,
                ][pick % 5]
                    .clone();
                Observation::PersonResponded {
                    wait,
                    by,
                    response,
                    text: Some(self.texts.add("so")),
                    tree: None,
                }
            }
            Want::Wake(attempt, _) => Observation::TimerFired { attempt },
            _ => Observation::EndRequested { tree: None },
        };
        self.observe(&observation);
    }

    fn use_tool(&mut self, attempt: &AttemptId, choice: u8, pick: usize) {
        let (role, task) = (
            ["worker", "writer", "solo", "deputy", "gated"][pick % 5],
            format!("t{}", pick % 6),
        );
        let (tool, input) = match choice {
            0..5 => (
                WorkflowTool::AgentSpawn,
                json!({ "agent_id": role, "message": choice % 3, "again": choice > 2 }),
            ),
            5 => (
                WorkflowTool::AgentSpawn,
                json!({ "agent_id": role, "message": "so", "answers": task }),
            ),
            6 => (WorkflowTool::WorkflowState, json!({})),
            7 => (
                WorkflowTool::WorkflowForceComplete,
                json!({ "task_id": task, "status": "failed" }),
            ),
            8 => (WorkflowTool::UserAsk, json!({ "question": role })),
            9 => (
                WorkflowTool::GrantRequest,
                json!({ "host": role, "reason": "so" }),
            ),
            _ => (WorkflowTool::WorkflowWait, json!({ "task_ids": [task] })),
        };
        let caller = self.state.calls().position(|call| call == *attempt).unwrap();
        self.call(caller, tool, input, ToolContext::default());
    }

    fn check(&self) {
        let tasks = || self.state.visits.keys().filter(|at| at.task().is_some());
        assert!(
            tasks().all(|at| at.ancestors().all(|outer| self.state.visits.contains_key(&outer))),
            "a task has outlived its lead"
        );
        assert!(tasks().filter(|at| at.phase() == "solo").count() <= 1);
        let is_role = |kind: &str| WorkflowTool::named(kind).is_none();
        assert!(tasks().all(|at| at.ancestors().count() <= 2 || !is_role(at.phase())));
        let answered = self
            .log
            .chunk_by(|_, next| matches!(next.fact, Fact::Decided(_)))
            .filter_map(|events| {
                let Fact::Observed(Observation::ToolCalled {
                    attempt,
                    request:
                        Request::Spawn {
                            answers: Some(task), ..
                        },
                    ..
                }) = &events[0].fact
                else {
                    return None;
                };
                let has_opened = events
                    .iter()
                    .any(|event| matches!(event.fact, Fact::Decided(Decision::TaskOpened { .. })));
                has_opened.then_some((&attempt.at, task))
            });
        let mut seen = std::collections::BTreeSet::new();
        assert!(
            answered.into_iter().all(|answer| seen.insert(answer)),
            "one question has restarted its task twice"
        );
        for (at, lead) in &self.state.leads {
            let open = self
                .state
                .tasks(at)
                .filter(|(task, _)| is_role(task.phase()))
                .count();
            assert!(open + lead.ended.iter().filter(|ended| is_role(&ended.kind)).count() <= MAX_CHILDREN);
            assert!(
                lead.ended
                    .iter()
                    .all(|ended| ended.cause != Cause::ForbiddenWrite),
                "a reader has worked beside a writer"
            );
        }
    }
}
