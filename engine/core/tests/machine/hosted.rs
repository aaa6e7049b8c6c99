//! A run that a host's parent agent leads.

use gatefold_core::*;
use gatefold_modes::testing::check_promises;
use proptest::prelude::*;

use crate::properties::config;
use crate::scenario::{Scenario, extend};

const MODES: [(&str, &str); 2] = [
    (
        "main",
        r#"{ name = "plan", agent = "planner", owner = "parent", tools = "read", prompt = "p", artifact = "plan" },
           { name = "work", mode = "inner" }"#,
    ),
    (
        "inner",
        r#"{ name = "build", agent = "builder", prompt = "{{ feedback }}" },
           { name = "test", run = "x", on.fail = "build", max_rounds = 4 },
           { name = "review", agent = "reviewer", tools = "read", prompt = "p", GATE, on.blocking = "build", max_rounds = 3, requires = ["test"] }"#,
    ),
];

fn hosted() -> Scenario {
    bound(&MODES)
}

fn bound(modes: &[(&str, &str)]) -> Scenario {
    let mut run = Scenario::nested(modes);
    let conversation = Conversation {
        host: "pi".into(),
        session: "s".into(),
    };
    run.tell(&Observation::HostChanged {
        by: "someone".into(),
        to: Some(conversation),
    })
    .unwrap();
    // The call that began before the run was bound is offered to the parent in its next attempt.
    run.fail(Failure::NeverStarted);
    run
}

impl Scenario {
    fn new_call(&self) -> String {
        self.log.len().to_string()
    }

    /// Says whether the call may go ahead as the work of a phase.
    fn asks_for(&mut self, role: &str) -> bool {
        let tool = Tool::Subagents(vec![role.to_owned()]);
        let request = ToolRequest {
            call: self.new_call(),
            tool,
            alone: true,
            elsewhere: false,
        };
        let (tree, input) = (self.tree.clone(), self.state.goal);
        let _ = self.tell(&Observation::OrderLeft {
            request: request.clone(),
            tree: tree.clone(),
        });
        let _ = self.tell(&Observation::ToolRequested {
            request: request.clone(),
            input,
            tree,
        });
        self.state
            .hosting
            .delegation
            .as_ref()
            .is_some_and(|open| open.call == request.call)
    }

    fn gets(&mut self, replies: &[Result<&str, &str>]) -> &mut Self {
        let (attempt, mut texts) = (
            self.state.hosting.delegation.clone().unwrap().attempt,
            self.texts.clone(),
        );
        let ending = read_wave(&self.workflow, &self.state, &attempt.at, replies, &mut texts);
        let mut ended = Observation::lost(attempt, ending);
        if let Observation::CallEnded { tree, .. } = &mut ended {
            tree.clone_from(&self.tree);
        }
        self.texts = texts;
        self.tell(&ended).unwrap();
        self
    }

    /// The phase that a subagent or a command is at work on.
    fn at_work(&self) -> Option<Address> {
        let delegated = self.state.hosting.delegation.clone().map(|open| open.attempt);
        delegated.or(self.state.calls().next()).map(|attempt| attempt.at)
    }

    fn writes(&mut self) -> &mut Self {
        let (at, mut texts) = (self.state.focus().clone(), self.texts.clone());
        let ending = read_reply(&self.workflow, &self.state, &at, "A plan.\nS: clean", &mut texts);
        self.texts = texts;
        let _ = self.tell(&Observation::ArtifactSubmitted {
            call: self.new_call(),
            at,
            ending,
            tree: self.tree.clone(),
        });
        self
    }

    fn ends(&mut self) -> bool {
        let _ = self.tell(&Observation::EndRequested {
            tree: self.tree.clone(),
        });
        self.state.stage == Stage::Ended(RunEnd::Completed)
    }
}

fn in_review() -> Scenario {
    let mut run = hosted();
    assert!(run.writes().asks_for("builder"));
    run.edit("built").gets(&[Ok("Built.")]).exit(0);
    assert!(run.asks_for("reviewer"));
    run
}

#[test]
fn a_builder_cannot_begin_before_the_plan_nor_a_review_before_the_test() {
    let mut run = hosted();
    assert!(!run.asks_for("builder") && !run.ends());
    assert!(!run.writes().asks_for("reviewer"));
    assert!(run.asks_for("builder"));
    assert!(
        !run.gets(&[Ok("Built.")])
            .is("calls work/test")
            .asks_for("reviewer")
    );
}

#[test]
fn a_wave_blocks_even_if_another_reviewer_fails_and_passes_only_whole() {
    let mut run = in_review();
    run.gets(&[Err("overloaded"), Ok("A race.\nS: blocking")]);
    assert!(run.asks_for("builder"));
    let Activity::Calling { prompt, .. } = run.state.visits[run.state.focus()].activity else {
        panic!()
    };
    assert!(
        run.texts
            .get(prompt.unwrap())
            .unwrap()
            .as_str()
            .contains("A race.")
    );
    assert!(!in_review().gets(&[Ok("S: clean"), Err("overloaded")]).ends());
    assert!(in_review().gets(&[Ok("S: clean"), Ok("S: clean")]).ends());
}

#[test]
fn a_refused_write_does_not_make_an_edit_look_reviewed() {
    let mut run = in_review();
    assert!(!run.gets(&[Ok("S: clean")]).edit("unreviewed").ends());
    assert!(!run.writes().ends());
}

/// The tree that the last clean review saw, if the run has completed.
fn play(run: &mut Scenario, choices: &[u8]) -> Option<Option<String>> {
    let mut reviewed = None;
    for choice in choices {
        let call = run.at_work().map(|at| at.phase().to_owned());
        match (call.as_deref(), choice % 12) {
            (_, 0) => _ = run.when_files_change(),
            (_, 1) => _ = run.writes(),
            (_, 2 | 3) if run.ends() => return Some(reviewed),
            (Some("test"), roll) => _ = run.exit((roll == 4).into()),
            (Some("review"), 4) => _ = run.gets(&[Ok("S: blocking"), Err("overloaded")]),
            (Some("review"), 6..) => {
                let began_on = &run.state.visits[run.state.focus()].activity;
                let is_still = matches!(began_on, Activity::Calling { tree: Tree::Git(tree), .. } if Some(tree) == run.tree.as_ref());
                reviewed = run.tree.clone().filter(|_| is_still);
                run.gets(&[Ok("S: clean")]);
            }
            (Some(_), 5) => _ = run.gets(&[Err("overloaded")]),
            (Some(_), _) => _ = run.gets(&[Ok("Done.")]),
            (None, 4) => {
                if let Some((id, wait)) = run.state.waits.first_key_value() {
                    let response = if wait.kind == WaitKind::Exhausted {
                        extend(1)
                    } else {
                        Response::Retry
                    };
                    let _ = run.respond_to(&id.to_string(), response, "");
                }
            }
            (None, roll) => _ = run.asks_for(if roll < 7 { "builder" } else { "reviewer" }),
        }
    }
    None
}

#[test]
fn whatever_the_parent_does_it_ends_only_on_files_that_a_review_passed() {
    let completed = std::cell::Cell::new(0);
    proptest!(config(), |(choices in prop::collection::vec(any::<u8>(), 0..150))| {
        let mut run = hosted();
        if let Some(reviewed) = play(&mut run, &choices) {
            prop_assert_eq!(&reviewed, &run.tree);
            completed.set(completed.get() + 1);
        }
        check_promises(&run.workflow, &run.log)?;
        let mut folded = State::default();
        run.log.iter().for_each(|event| folded.evolve(event));
        prop_assert_eq!(&folded, &run.state);
    });
    assert!(completed.get() > 50, "only {} runs completed", completed.get());
}

#[test]
fn the_parents_own_verdict_holds_for_the_files_that_it_was_asked_about() {
    let mut run = bound(&[(
        "main",
        r#"{ name = "look", agent = "r", owner = "parent", tools = "read", prompt = "p", GATE },
           { name = "publish", run = "x", requires = ["look"] }"#,
    )]);
    run.edit("unseen")
        .writes()
        .is("Parent")
        .writes()
        .is("calls publish");
}

#[test]
fn a_result_that_comes_after_its_call_was_given_up_is_logged_once() {
    let mut run = in_review();
    let Delegation { call, attempt, .. } = run.state.hosting.delegation.clone().unwrap();
    let text = run.texts.add("S: blocking");
    run.tell(&Observation::lost(
        attempt,
        Ending::Failed {
            failure: Failure::Interrupted,
            detail: text,
        },
    ))
    .unwrap();
    let late = Observation::AsideEnded {
        call,
        failed: false,
        text,
        usage: None,
    };
    assert_eq!([run.tell(&late), run.tell(&late)], [Ok(1), Ok(0)]);
}

#[test]
fn reopening_a_run_does_not_repeat_its_once_call() {
    let mut run = bound(&[(
        "main",
        r#"{ name = "b", agent = "builder", prompt = "p" }, { name = "publish", run = "x", once = true }"#,
    )]);
    assert!(run.asks_for("builder"));
    run.gets(&[Ok("Done.")]).exit(0).edit("later");
    run.tell(&Observation::ReopenRequested {
        by: "a change to the files".into(),
    })
    .unwrap();
    run.is("once at publish")
        .respond(Response::Retry)
        .is("calls publish");
}

#[test]
fn an_edit_does_not_end_a_fan_out_while_the_parents_reviewer_is_at_work() {
    let mut run = bound(&[(
        "main",
        r#"{ name = "b", agent = "builder", prompt = "p" }, { name = "test", run = "x" },
        { name = "both", requires = ["test"], parallel = [{ name = "lint", run = "x" }, { name = "review", agent = "reviewer", tools = "read", prompt = "p", GATE }] }"#,
    )]);
    assert!(run.asks_for("builder"));
    run.gets(&[Ok("Done.")]).exit(0).exit(1);
    assert!(run.asks_for("reviewer"));
    run.edit("later")
        .respond(Response::Retry)
        .gets(&[Ok("S: blocking")]);
    let is_objection = |event: &Event| matches!(&event.fact, Fact::Decided(Decision::OutcomeReached { outcome, .. }) if outcome.name == "blocking");
    assert!(run.log.iter().any(is_objection));
}
