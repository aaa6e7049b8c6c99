//! `analyze`.

use serde_json::{Value, json};

use crate::test_project::TestProject;

const CAPTURED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/captured");

fn tokens(spent: &Value) -> [u64; 3] {
    ["input_tokens", "cached_tokens", "output_tokens"].map(|kind| spent[kind].as_u64().unwrap())
}

fn of_requests(requests: u64) -> [u64; 3] {
    [100, 40, 10].map(|tokens| tokens * requests)
}

fn each(list: &Value, fields: &[&str]) -> Value {
    list.as_array()
        .unwrap()
        .iter()
        .map(|item| Value::from_iter(fields.iter().map(|field| item[field].clone())))
        .collect()
}

impl TestProject {
    fn analysis(&self, sources: &str) -> Value {
        self.gatefold(&format!("analyze {sources} --json"))
            .exits(0)
            .json()
    }

    fn with_captured(&self, name: &str, captured: &str) -> &Self {
        self.write(
            name,
            &std::fs::read_to_string(format!("{CAPTURED}/{captured}.jsonl")).unwrap(),
        );
        self
    }
}

#[test]
fn transcripts_come_to_what_the_scripted_model_was_asked() {
    let project = TestProject::without_git("project");
    for (captured, requests, dollars) in [
        ("claude/transcript-foreground", 5, Some(0.00304)),
        ("claude/transcript-background", 5, Some(0.00304)),
        ("claude/transcript-parallel", 4, Some(0.002432)),
        ("claude/transcript-subagent", 2, None),
        ("pi/transcript-foreground", 6, Some(0.000924)),
        ("pi/transcript-background", 3, Some(0.000462)),
    ] {
        let total = &project.with_captured("t.jsonl", captured).analysis("t.jsonl")["total"];
        assert_eq!(
            (tokens(total), total["cost_usd"].as_f64()),
            (of_requests(requests), dollars),
            "{captured}"
        );
    }
    project
        .gatefold("analyze t.jsonl")
        .exits(0)
        .says("a subagent's own transcript is left out");
}

#[test]
fn a_subagents_transcript_is_followed_and_counted_once() {
    let project = TestProject::without_git("project");
    project.with_captured("s.jsonl", "claude/transcript-foreground");
    project.with_captured(
        "s/subagents/agent-aa853b93848fd0e91.jsonl",
        "claude/transcript-subagent",
    );
    project.with_captured("copy.jsonl", "claude/transcript-subagent");
    for sources in ["s.jsonl", "s.jsonl copy.jsonl", "."] {
        let analysis = project.analysis(sources);
        assert_eq!(
            [&analysis["total"], &analysis["by_role"]["general-purpose"]].map(tokens),
            [5, 2].map(of_requests)
        );
        assert_eq!(
            each(&analysis["delegations"], &["from", "to", "calls"]),
            json!([["main", "general-purpose", 1]])
        );
    }
    let calls = each(&project.analysis("s.jsonl")["tool_calls"], &["tool", "status"]);
    assert_eq!(
        calls,
        json!([
            ["Write", "succeeded"],
            ["Agent", "succeeded"],
            ["Write", "succeeded"]
        ])
    );

    // The child's own three requests take the place of the two in the parent's receipt.
    let parent = project
        .with_captured("p.jsonl", "pi/transcript-foreground")
        .read("p.jsonl");
    project.with_captured("child.jsonl", "pi/transcript-background");
    project.write(
        "p.jsonl",
        &(parent.replace(r#""sessionFile":"#, r#""sessionFile":"child.jsonl","was":"#) + "{\"torn"),
    );
    assert_eq!(tokens(&project.analysis("p.jsonl")["total"]), of_requests(7));
    project
        .gatefold("analyze p.jsonl")
        .says("1 of its lines are not JSON");
}

const CHAT: &str = r#"Find the leak.
agent: Lead
meta: pt=200 ct=20 tt=220 pt_c=9000 tt_s=9000 model=large one reas="since a=b, \"pt=5\"" inference_id=a
function_call: {"id":"1","function":{"name":"ask","arguments":"{\"agent\":\"Digger\"}"}}
function_call: {"id":"2","name":"shell"}
function_call: {"id":"2","name":"shell"}
function_call: {"call_id":"3","name":"hand_off_to_Scribe"}
function_call_output: {"id":"1","content":"found","error":"truncated","agent_meta":[{"content":"pt=7 ct=3 inference_id=b"},{"content":"job=Dig/ask/x tt=999"}]}
function_call_output: {"id":"2","content":"{\"exit_status\":2}"}
function_call_output: {"id":"2","content":"{\"exception\":\"no shell\"}"}
assistant:

A log says:
```
meta: pt=1000
```
<file name="x">
meta: pt=1000
</file>
\meta: pt=1000
<b>on one line</b>
meta: pt=40 ct=2 tt=42 cct=30
"#;

#[test]
fn a_chat_is_summed_with_its_receipts_however_it_is_saved() {
    let project = TestProject::without_git("project");
    for saved in [
        CHAT.to_owned(),
        format!("\u{feff}{}", CHAT.replace('\n', "\r\n\r\n")),
    ] {
        project.write("a.chat", &saved);
        let analysis = project.analysis("a.chat");
        assert_eq!(
            (tokens(&analysis["total"]), &analysis["total"]["total_tokens"]),
            ([247, 30, 25], &json!(272))
        );
        assert_eq!(
            (
                tokens(&analysis["by_role"]["Digger"]),
                tokens(&analysis["by_model"]["large one"])
            ),
            ([7, 0, 3], [200, 0, 20])
        );
        let expected = json!([
            ["succeeded", null],
            ["failed", "exit status 2"],
            ["failed", "no shell"],
            ["unknown", null]
        ]);
        assert_eq!(each(&analysis["tool_calls"], &["status", "failure"]), expected);
        assert_eq!(
            each(&analysis["delegations"], &["from", "to"]),
            json!([["Lead", "Digger"], ["Lead", "Scribe"]])
        );
        assert_eq!(analysis["messages"], json!({ "user": 1, "assistant": 1 }));
        assert_eq!(
            analysis["provenance"],
            json!([{ "of": "a.chat", "from": "job Dig/ask/x" }])
        );
    }
    // The child's own word beats the receipt, and a copy of the chat adds nothing.
    project.write("x.files/log/child.chat", "meta: pt=8 ct=3 inference_id=b");
    project.write("copy.chat", CHAT);
    let analysis = project.analysis("a.chat x.files");
    assert_eq!(
        (
            tokens(&analysis["total"]),
            analysis["warnings"].as_array().unwrap().len()
        ),
        ([248, 30, 25], 2)
    );
    project.write("a.chat", CHAT);
    assert_eq!(
        tokens(&project.analysis("a.chat copy.chat")["total"]),
        [247, 30, 25]
    );
    project
        .gatefold("analyze README")
        .exits(2)
        .says("no export, .chat file, or transcript");
}

#[test]
fn a_run_is_summed_by_phase_and_role_and_a_fork_adds_only_its_own() {
    let project = TestProject::new();
    project.put_note("r.jsonl", &project.shipped("r", 2).gatefold("export r").stdout);
    let analysis = project.analysis("r");
    assert_eq!(project.analysis("../notes/r.jsonl"), analysis);
    assert_eq!(
        analysis["messages"],
        json!({ "prompt": 4, "reply": 4, "person": 1 })
    );
    let counts = [
        &analysis["by_phase"]["loop/review"],
        &analysis["by_role"]["builder"],
        &analysis["total"],
    ]
    .map(|spent| spent["inferences"].clone());
    assert_eq!(
        (counts, &analysis["total"]["cost_usd"]),
        ([json!(2), json!(2), json!(4)], &Value::Null)
    );
    assert_eq!(
        each(&analysis["tool_calls"], &["tool", "status"]),
        json!([["publish", "succeeded"]])
    );
    assert!(
        analysis["provenance"]
            .as_array()
            .unwrap()
            .contains(&json!({ "of": "r: loop.1/build.2", "from": "r: loop.1/review.1" }))
    );

    project
        .gatefold(&format!(
            "fork r --at {} --id f",
            project.event("outcome_reached", "loop/build", 2)
        ))
        .exits(0);
    project.gatefold("resume f").exits(3);
    let both = project.analysis("--all");
    assert_eq!(
        (&both["total"]["inferences"], &both["messages"]["reply"]),
        (&json!(5), &json!(5))
    );
}

#[test]
fn a_chat_in_other_letter_case_is_read_or_warned_of() {
    let project = TestProject::new();
    project.write(
        "chats/A.CHAT",
        "user: Run\nmeta: PT=10 CT=4 TT=14\nassistant: done\n",
    );
    project.write("chats/b.chat", "User: Run\nMeta: pt=10 ct=4 tt=14\n");
    let analysis = project.analysis("chats");
    assert_eq!(tokens(&analysis["total"]), [10, 0, 4]);
    assert!(
        analysis["warnings"][0]
            .as_str()
            .unwrap()
            .contains("a role is in lower case"),
        "{analysis}"
    );
}

#[test]
fn a_codex_session_counts_its_subagent_once() {
    let project = TestProject::without_git("project");
    project.with_captured("day/parent.jsonl", "codex/transcript-parent");
    let alone = project.analysis("day/parent.jsonl");
    assert_eq!(tokens(&alone["total"]), of_requests(3));
    assert!(
        alone["warnings"][0]
            .as_str()
            .unwrap()
            .contains("is not beside it")
    );

    project.with_captured(
        "day/rollout-01a2acf6-3752-7ea3-8761-6b6a585a686c.jsonl",
        "codex/transcript-subagent",
    );
    for sources in ["day/parent.jsonl", "day"] {
        let analysis = project.analysis(sources);
        assert_eq!(
            ["main", "subagent"].map(|role| tokens(&analysis["by_role"][role])),
            [3, 1].map(of_requests)
        );
        assert_eq!(
            each(&analysis["tool_calls"], &["tool", "status"]),
            json!([["spawn_agent", "succeeded"], ["wait_agent", "succeeded"]])
        );
    }
    // An older version has only running totals, and repeats them.
    project.shell("grep -v token_usage_record day/parent.jsonl | sed /token_count/p >old.jsonl");
    assert_eq!(tokens(&project.analysis("old.jsonl")["total"]), of_requests(3));
}

#[test]
fn a_chats_jobs_are_followed_within_the_given_folders() {
    let project = TestProject::without_git("project");
    let inference =
        |id: &str, tokens: u32| format!("meta: pt={tokens} ct=0 inference_id={id}\n\nassistant:\n\nok\n");
    project.write(
        "a.chat",
        "user:\n\ngo\n\nmeta: job=Planned/work/x\n\nmeta: job=Planned/work/linked\n",
    );
    project.write(
        "jobs/Planned/work/x.chat",
        &(inference("work", 1) + "meta: job=Planned/work/x\n"),
    );
    project.write("jobs/Planned/work/x.files/log/agent.chat", &inference("work", 1));
    project.write(
        "jobs/Planned/work/x.info",
        r#"{"dependencies": ["/elsewhere/var/jobs/Planned/plan/y"]}"#,
    );
    project.write(
        "jobs/Planned/plan/y.files/log/chats/Planner/default.chat",
        &inference("plan", 10),
    );
    project.write("jobs/Planned/plan/unrelated.chat", &inference("other", 100));
    project.write("private.chat", &inference("private", 1000));
    project.shell("ln -s ../../../private.chat jobs/Planned/work/linked.chat");
    for (sources, counted, left_out) in [("a.chat", 0, 2), ("a.chat --jobs jobs", 11, 1)] {
        let analysis = project.analysis(sources);
        assert_eq!(
            (
                tokens(&analysis["total"])[0],
                analysis["warnings"].as_array().unwrap().len()
            ),
            (counted, left_out)
        );
    }
}

#[test]
fn usage_is_charged_to_its_own_row_or_else_refused() {
    let project = TestProject::without_git("project");
    let row = |id: &str, is_side: bool, tokens: Value| {
        let message = json!({ "role": "assistant", "id": id, "usage": { "output_tokens": tokens } });
        json!({ "type": "assistant", "sessionId": "s", "isSidechain": is_side, "message": message })
            .to_string()
            + "\n"
    };
    project.write(
        "mixed.jsonl",
        &(row("b", true, 100.into()) + &row("a", false, 1.into())),
    );
    let by_role = &project.analysis("mixed.jsonl")["by_role"];
    assert_eq!(
        ["main", "subagent"].map(|role| tokens(&by_role[role])[2]),
        [1, 100]
    );
    for unreadable in [
        row("a", false, "7".into()),
        row("a", false, 7.into()).replace(r#""type":"assistant""#, r#""kind":"reply""#),
    ] {
        project.write("odd.jsonl", &unreadable);
        project
            .gatefold("analyze odd.jsonl")
            .exits(2)
            .says("any sum would be wrong");
    }
}

#[test]
fn a_call_that_forks_and_their_forks_have_inherited_counts_once() {
    let project = TestProject::new();
    project
        .run(&["run", "build-review", "g", "--id=r", crate::test_project::AGENT])
        .exits(0);
    let last = &project.events("call_ended").pop().unwrap()["seq"];
    project.gatefold(&format!("fork r --at {last} --id f")).exits(0);
    project.gatefold(&format!("fork f --at {last} --id g")).exits(0);
    let calls = |runs| {
        project
            .gatefold(&format!("analyze {runs} --json"))
            .exits(0)
            .json()["total"]
            .clone()
    };
    for runs in ["r f g", "g f r", "g r r"] {
        assert_eq!(calls(runs), calls("r"), "{runs}");
    }
    let findings = project
        .gatefold("whatif --all --input rounds=1 --json")
        .exits(0)
        .json();
    let saved = findings
        .as_array()
        .unwrap()
        .iter()
        .map(|run| run["saved"]["attempts"].as_u64().unwrap());
    assert_eq!(saved.sum::<u64>(), 2);
}
