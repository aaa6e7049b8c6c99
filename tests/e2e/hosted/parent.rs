//! Plays a host and its parent agent, through `gatefold hook pi`.

use std::cell::Cell;

use serde_json::{Value, json};

use crate::test_project::*;

pub(super) const CLEAN: &str = "Good.\n\nWORKFLOW_REVIEW_STATUS: clean";
pub(super) const BLOCKING: &str = "Bad.\n\nWORKFLOW_REVIEW_STATUS: blocking";
pub(super) const PLAN: &str = "A plan.\n\nWORKFLOW_PLAN_STATUS: ready";
pub(super) const HANDOFF: &str = "A brief.\n\nWORKFLOW_HANDOFF_STATUS: ready";

pub(super) struct Parent<'a> {
    project: &'a TestProject,
    session: &'a str,
    calls: Cell<u32>,
}

/// Asserts that the text in `value` has these words.
#[track_caller]
pub(super) fn has(value: &Value, words: &str) {
    assert!(
        value.as_str().is_some_and(|text| text.contains(words)),
        "{words:?} is not in {value:#}"
    );
}

#[track_caller]
pub(super) fn blocked(answer: &Value, words: &str) {
    assert_eq!(answer["block"], true, "{answer:#}");
    has(&answer["reason"], words);
}

pub(super) fn said(text: &str) -> Value {
    json!({ "content": [{ "type": "text", "text": text }], "details": {}, "isError": false })
}

pub(super) fn agent(name: &str) -> Value {
    json!({ "agent": name, "task": "go" })
}

impl TestProject {
    pub(super) fn parent<'a>(&'a self, session: &'a str) -> Parent<'a> {
        Parent {
            project: self,
            session,
            calls: Cell::new(0),
        }
    }

    /// The parent of the new run `r`, in the conversation `s`.
    pub(super) fn hosting(&self, mode: &str, options: &str) -> Parent<'_> {
        let parent = self.parent("s");
        has(
            &parent.types(&format!("/workflow start {mode} --id r {options} add a flag"))["instructions"],
            "run r",
        );
        parent
    }

    /// The same, once its run of `loop` has reached the builder.
    pub(super) fn in_loop(&self, options: &str) -> Parent<'_> {
        let parent = self.hosting("loop", options);
        // This waits for the first run of a check.
        if options.contains("check=") {
            parent.looks();
        }
        has(
            &parent.writes(HANDOFF)["instructions"],
            "is in loop/build, round 1 of",
        );
        parent
    }

    /// The phase of the run `r`, and how many reviews its loop has had.
    #[track_caller]
    pub(super) fn stands(&self, phase: &str, reviews: u64) {
        let status = self.status();
        let place = status["phase"].as_str().or(status["status"].as_str()).unwrap();
        assert_eq!(
            (place, status["rounds"]["loop/review"].as_u64().unwrap_or(0)),
            (phase, reviews)
        );
    }
}

impl Parent<'_> {
    #[track_caller]
    pub(super) fn hook(&self, mut payload: Value) -> Value {
        payload["session"] = self.session.into();
        self.project
            .feed(GATEFOLD, &["hook", "pi"], payload.to_string())
            .finish()
            .exits(0)
            .json()
    }

    pub(super) fn new_id(&self) -> String {
        format!("{}-{}", self.session, self.calls.replace(self.calls.get() + 1))
    }

    pub(super) fn types(&self, text: &str) -> Value {
        self.hook(json!({ "type": "input", "text": text }))
    }

    pub(super) fn stops(&self) -> Value {
        self.hook(json!({ "type": "stop" }))
    }

    pub(super) fn asks_in(&self, batch: &[&str], tool: &str, input: &Value) -> Value {
        self.hook(json!({ "type": "tool_call", "toolName": tool, "toolCallId": batch[0], "input": input, "batch": batch }))
    }

    pub(super) fn asks(&self, tool: &str, input: &Value) -> Value {
        self.asks_in(&[&self.new_id()], tool, input)
    }

    pub(super) fn gets(&self, id: &str, input: &Value, mut result: Value) -> Value {
        let call = json!({ "type": "tool_result", "toolName": "subagent", "toolCallId": id, "input": input });
        result
            .as_object_mut()
            .unwrap()
            .extend(call.as_object().unwrap().clone());
        self.hook(result)
    }

    /// A whole subagent call, during which `meanwhile` happens.
    #[track_caller]
    pub(super) fn calls_while(&self, input: &Value, meanwhile: impl FnOnce(), result: Value) -> Value {
        let id = self.new_id();
        let allowed = self.asks_in(&[&id], "subagent", input);
        assert_eq!(allowed["block"], Value::Null, "{allowed:#}");
        meanwhile();
        self.gets(&id, &allowed["input"], result)
    }

    #[track_caller]
    pub(super) fn calls(&self, input: &Value, result: Value) -> Value {
        self.calls_while(input, || {}, result)
    }

    #[track_caller]
    pub(super) fn builds(&self) -> Value {
        self.calls_while(
            &agent("builder"),
            || drop(self.project.shell("echo more >>built.txt")),
            said("Built."),
        )
    }

    #[track_caller]
    pub(super) fn reviews(&self, reply: &str) -> Value {
        self.calls(&agent("gatefold-commentator"), said(reply))
    }

    pub(super) fn uses(&self, tool: &str, input: Value) -> Value {
        self.hook(
            json!({ "type": "tool_execute", "toolName": tool, "toolCallId": self.new_id(), "input": input }),
        )
    }

    pub(super) fn writes(&self, content: &str) -> Value {
        self.uses("write_workflow_artifact", json!({ "content": content }))
    }

    pub(super) fn ends(&self) -> Value {
        self.uses("end_workflow", json!({}))
    }

    pub(super) fn looks(&self) -> Value {
        self.uses("workflow_state", json!({}))
    }
}
