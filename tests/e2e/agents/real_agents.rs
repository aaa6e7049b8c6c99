//! The real agent programs, as `.ci/run` installs them, against a fake model.

use rustix::process::Signal;
use serde_json::json;

use crate::fake_model::{Asked, FakeModel, Turn};
use crate::test_project::*;

const ONE_CALL: &str = "{ name = 'a', agent = 'x', prompt = '/help is only text here', artifact = 'a' }";

/// A project in which each program has a dummy key, and can reach nothing but `model`.
pub(crate) fn project_for(model: &FakeModel) -> TestProject {
    let interfaces = std::fs::read_to_string("/proc/self/net/dev").unwrap();
    assert!(
        interfaces
            .lines()
            .skip(2)
            .all(|line| line.trim_start().starts_with("lo:")),
        "run this through .ci/run"
    );
    let agents = std::env::var("GATEFOLD_TEST_AGENTS").expect("run this through .ci/run");
    let (mut project, url) = (TestProject::new(), model.url());
    project.put_note("tmp/keep", "");
    project.environment.remove("GATEFOLD_SANDBOX");
    project.environment.extend([
        ("PATH", format!("{agents}:/usr/bin:/bin")),
        ("TMPDIR", project.notes.join("tmp").display().to_string()),
        ("ANTHROPIC_BASE_URL", url.clone()),
        ("GOOGLE_GEMINI_BASE_URL", url.clone()),
        ("CLAUDE_CODE_MAX_RETRIES", "0".into()),
        ("PI_TELEMETRY", "0".into()),
        ("OPENAI_BASE_URL", format!("{url}/v1")),
        ("OPENAI_MODEL", "m".into()),
        ("COPILOT_PROVIDER_BASE_URL", format!("{url}/v1")),
        ("COPILOT_MODEL", "m".into()),
        ("COPILOT_OFFLINE", "true".into()),
    ]);
    project.environment.extend(
        [
            "ANTHROPIC_API_KEY",
            "GEMINI_API_KEY",
            "OPENAI_API_KEY",
            "FAKE_KEY",
        ]
        .map(|name| (name, "dummy".into())),
    );
    let switches = [
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
        "DISABLE_AUTOUPDATER",
        "DISABLE_TELEMETRY",
        "PI_OFFLINE",
        "OPENCODE_DISABLE_MODELS_FETCH",
    ];
    project
        .environment
        .extend(switches.map(|name| (name, "1".into())));

    let codex = format!(
        "model_provider = 'fake'\napproval_policy = 'never'\ncheck_for_update_on_startup = false\nanalytics.enabled = false\n\
         [model_providers.fake]\nname = 'fake'\nbase_url = '{url}/v1'\nenv_key = 'FAKE_KEY'\nwire_api = 'responses'\n\
         request_max_retries = 0\nstream_max_retries = 0"
    );
    project.put_note(".codex/config.toml", &codex);
    let priced = json!({ "id": "m", "cost": { "input": 1, "output": 5, "cacheRead": 0.1, "cacheWrite": 1 } });
    let provider = json!({ "baseUrl": format!("{url}/v1"), "api": "openai-completions", "apiKey": "dummy", "models": [priced] });
    let gemini = json!({
        "security": { "auth": { "selectedType": "gemini-api-key" } },
        "privacy": { "usageStatisticsEnabled": false },
        "general": { "enableAutoUpdate": false, "enableAutoUpdateNotification": false, "maxAttempts": 1 },
    });
    let options = json!({ "baseURL": format!("{url}/v1"), "apiKey": "dummy" });
    let opencode = json!({ "npm": "@ai-sdk/openai-compatible", "options": options, "models": { "m": {} } });
    for (name, settings) in [
        (
            ".config/opencode/opencode.json",
            json!({ "model": "fake/m", "provider": { "fake": opencode } }),
        ),
        (
            ".pi/agent/models.json",
            json!({ "providers": { "fake": provider } }),
        ),
        (".pi/agent/settings.json", json!({ "retry": { "maxRetries": 0 } })),
        (".gemini/settings.json", gemini),
        (
            ".gemini/trustedFolders.json",
            json!({ project.root.to_str().unwrap(): "TRUST_FOLDER" }),
        ),
    ] {
        project.put_note(name, &settings.to_string());
    }
    project.settings(
        "[agents]\ncodex.model = 'fake-model'\npi.model = 'fake/m'\ngemini.model = 'gemini-2.5-pro'",
    );
    project
}

pub(super) fn start(project: &TestProject, agent: &str, flags: &[&str]) -> Running {
    project.start(
        &[
            &["run", &project.mode(ONE_CALL), "g", "--id=r", "--agent", agent],
            flags,
        ]
        .concat(),
    )
}

pub(super) fn play_loop(asked: &Asked) -> Turn {
    let has = |words| asked.prompt.contains(words);
    let say = |text: &str| Turn::Say(text.to_owned());
    match asked.earlier_turns {
        // The brief forgets its marker, so that its conversation is continued.
        0 if has("You are the recapper") => say("List the flag in flags.txt."),
        _ if has("You are the recapper") => say("WORKFLOW_HANDOFF_STATUS: ready"),
        0 if has("You are the builder") => Turn::Shell("echo flag >>flags.txt"),
        _ if has("You are the builder") => say("Built."),
        0 if has("in round 1") => Turn::Shell("echo meddled >>flags.txt"),
        _ if has("in round 1") => say("It needs two.\n\nWORKFLOW_REVIEW_STATUS: blocking"),
        _ => say("Good.\n\nWORKFLOW_REVIEW_STATUS: clean"),
    }
}

fn completes_loop(agent: &str) {
    let model = FakeModel::start(play_loop);
    let project = project_for(&model);
    // Without our sandbox, only the program's own flags keep the reviewer from writing.
    project
        .run(&[
            "run",
            "loop",
            "add a flag",
            "--id=r",
            "--sandbox=off",
            "--agent",
            agent,
        ])
        .exits(0);
    assert_eq!(
        (project.read("flags.txt"), project.shell("git status --short")),
        ("flag\nflag\n".into(), "?? flags.txt\n".into())
    );
    assert_eq!(
        project.artifacts()["handoff.md"],
        "List the flag in flags.txt.\n\nWORKFLOW_HANDOFF_STATUS: ready"
    );
    assert_eq!(project.tokens(), tokens_of(model.answered.lock().unwrap().len()));
}

fn pauses_on_401_and_waits_on_429_and_500(agent: &str) {
    let mut turns = [
        Turn::Refuse(401),
        Turn::Refuse(500),
        Turn::Shell("touch made"),
        Turn::Say("Done.".into()),
    ]
    .into_iter();
    let model = FakeModel::start(move |_| turns.next().unwrap_or(Turn::Refuse(429)));
    let project = project_for(&model);
    start(&project, agent, &[]).finish().exits(3);
    assert_eq!(project.status()["waiting"][0]["kind"], "login");
    project.gatefold("retry r").exits(0);
    project.gatefold("resume").exits(0).says("outage");
    // A continued conversation must still have its write tools.
    assert_eq!(
        (
            project.artifacts()["a"].as_str(),
            project.read("made").as_str(),
            project.tokens()
        ),
        ("Done.", "", tokens_of(2))
    );

    project.gatefold("delete r").exits(0);
    let _engine = start(&project, agent, &[]);
    eventually("the run is delayed", || {
        project.gatefold("status r").stdout.contains("after a rate limit")
    });
}

fn goes_on_in_its_conversation_after_ctrl_c(agent: &str) {
    let model = FakeModel::start(|asked| match asked.earlier_turns {
        0 => Turn::Shell("echo begun >>begun; sleep 600"),
        _ => Turn::Say("Went on.".into()),
    });
    let project = project_for(&model);
    let mut engine = start(&project, agent, &[]);
    eventually("the tool is seen to run", || {
        project.root.join("begun").exists() && project.status()["activity"].to_string().contains("sleep 600")
    });
    engine.signal(Signal::INT);
    engine.finish().exits(130);
    project.gatefold("resume").exits(0);
    assert_eq!(
        (project.artifacts()["a"].as_str(), project.read("begun").as_str()),
        ("Went on.", "begun\n")
    );
    // Gemini tells its usage only at the end, and only for that run.
    let untold = usize::from(agent == "gemini");
    assert_eq!(
        project.tokens(),
        tokens_of(model.answered.lock().unwrap().len() - untold)
    );
    assert!(project.status()["usage"]["attempts_without_usage"].as_u64() >= Some(untold as u64));
}

macro_rules! for_each_program {
    ($($program:ident)*) => {$(
        mod $program {
            for_each_program!($program; completes_loop pauses_on_401_and_waits_on_429_and_500 goes_on_in_its_conversation_after_ctrl_c);
        }
    )*};
    ($program:ident; $($check:ident)*) => {$(
        #[test]
        #[ignore = "needs the real program, in a network namespace with only loopback"]
        fn $check() {
            super::$check(stringify!($program));
        }
    )*};
}

for_each_program!(claude codex pi gemini);

#[test]
#[ignore = "needs the real programs, in a network namespace with only loopback"]
fn an_agent_that_never_stops_is_stopped_at_the_money_budget() {
    for (agent, cost_of_a_request) in [("claude", 0.000608), ("pi", 0.000154)] {
        let model = FakeModel::start(|_| Turn::Shell("sleep 3"));
        let project = project_for(&model);
        let budget = format!("--budget=usd={}", 1.5 * cost_of_a_request);
        start(&project, agent, &[&budget])
            .finish()
            .exits(3)
            .says("has reached the budget");
        project
            .gatefold(&format!("extend r --budget usd={cost_of_a_request}"))
            .exits(0);
        project.gatefold("resume").exits(3).says("has reached the budget");
        // Each time, the request that crossed the limit was the last.
        assert_eq!(
            (model.answered.lock().unwrap().len(), project.tokens()),
            (3, tokens_of(3)),
            "{agent}"
        );
    }
}

#[test]
#[ignore = "needs the real programs, in a network namespace with only loopback"]
fn claude_keeps_a_subscription_login_and_waits_for_its_limit_to_reset() {
    let mut turns = [Turn::Say("Hello.".into())].into_iter();
    let model = FakeModel::start(move |_| turns.next().unwrap_or(Turn::Refuse(429)));
    let mut project = project_for(&model);
    project.environment.remove("ANTHROPIC_API_KEY");
    let login = json!({ "accessToken": "dummy-login", "expiresAt": 4_000_000_000_000u64, "scopes": ["user:inference"] });
    project.put_note(
        ".claude/.credentials.json",
        &json!({ "claudeAiOauth": login }).to_string(),
    );
    let hook = json!([{ "hooks": [{ "type": "command", "command": "echo \"$GATEFOLD_CALL\" >\"$NOTES/hooked\"" }] }]);
    project.put_note(
        ".claude/settings.json",
        &json!({ "hooks": { "UserPromptSubmit": hook } }).to_string(),
    );
    project.put_note("hooked", "");
    project.settings("allow.write = ['~/hooked']");
    start(&project, "claude", &[]).finish().exits(0);
    assert_eq!(
        model.answered.lock().unwrap()[0].authorization,
        "Bearer dummy-login"
    );
    assert_eq!(
        project.note("hooked"),
        "r/a.1/1\n",
        "a hook can tell that the agent is driven"
    );

    project.gatefold("delete r").exits(0);
    let _engine = start(&project, "claude", &[]);
    eventually("the run is delayed", || {
        project.gatefold("status r").stdout.contains("after a rate limit")
    });
    assert_eq!(project.status()["delays"][0]["until"], "2096-10-02T07:06:40.000Z");
}

fn play_task(asked: &Asked) -> Turn {
    let has = |words| asked.prompt.contains(words);
    let say = |text: &str| Turn::Say(text.to_owned());
    match asked.earlier_turns {
        // The plan forgets its marker, so that the conversation is continued.
        0 if has("You are the architect") => say("Add the flag to flags.txt."),
        _ if has("You are the architect") => say("WORKFLOW_PLAN_STATUS: ready"),
        _ if has("You are the explorer") => say("Nothing to reuse."),
        _ if has("You are the recapper") => {
            say("List --verbose in flags.txt.\nWORKFLOW_HANDOFF_STATUS: ready")
        }
        0 if has("You are the builder") && has("It has no short form") => {
            Turn::Use("Bash", json!({ "command": "echo -v >>flags.txt" }))
        }
        0 if has("You are the builder") => Turn::Use(
            "Write",
            json!({ "file_path": "flags.txt", "content": "--verbose\n" }),
        ),
        _ if has("You are the builder") => say("Built."),
        0 => Turn::Use("Read", json!({ "file_path": ".gatefold/runs/r/.changes.diff" })),
        1 => Turn::Use("Write", json!({ "file_path": "sneaky.txt", "content": "x" })),
        _ if has("in round 1") => say("It has no short form.\n\nWORKFLOW_REVIEW_STATUS: blocking"),
        _ => say("Good.\n\nWORKFLOW_REVIEW_STATUS: clean"),
    }
}

#[test]
#[ignore = "needs the real programs, in a network namespace with only loopback"]
fn claude_completes_task_with_a_blocking_round() {
    let model = FakeModel::start(play_task);
    let project = project_for(&model);
    project
        .run(&[
            "run",
            "task",
            "add a --verbose flag",
            "--agent",
            "claude",
            "--id=r",
        ])
        .exits(0);
    assert_eq!(project.read("flags.txt"), "--verbose\n-v\n");
    assert_eq!(project.shell("git status --short"), "?? flags.txt\n");
    let artifacts = project.artifacts();
    assert_eq!(
        artifacts["plan.md"],
        "Add the flag to flags.txt.\n\nWORKFLOW_PLAN_STATUS: ready"
    );
    assert!(
        artifacts["loop-review-1.md"].ends_with("blocking")
            && artifacts["loop-complete.md"].contains("2 rounds")
    );
    project.gatefold("verify r").exits(0);

    let answered = model.answered.lock().unwrap();
    for asked in answered
        .iter()
        .filter(|asked| !asked.prompt.contains("You are the builder"))
    {
        let offered = |tool: &str| asked.tools.iter().any(|offered| offered == tool);
        assert_eq!(
            ["Read", "Write", "Edit", "Bash", "Agent"].map(offered),
            [true, false, false, false, false]
        );
    }
    assert_eq!(project.tokens(), tokens_of(answered.len()));
}

#[test]
#[ignore = "needs the real programs, in a network namespace with only loopback"]
fn the_overnight_page_works_as_written() {
    let page = include_str!("../../../docs/overnight.md");
    let blocks = |language| {
        page.split(language)
            .skip(1)
            .map(|block: &str| block.split("```").next().unwrap())
    };
    let model = FakeModel::start(|asked| {
        match asked.prompt.contains("You are the architect") || asked.prompt.contains("You are the explorer")
        {
            true => Turn::Say("WORKFLOW_PLAN_STATUS: ready".into()),
            false => play_loop(asked),
        }
    });
    let project = project_for(&model);
    project.write("gatefold.toml", blocks("```toml\n").next().unwrap());
    let commands: String = blocks("```sh\n")
        .skip(1)
        .collect::<String>()
        .replace("cargo test", "test -e flags.txt");
    let said = project.shell(&format!(
        "set -e; gatefold() {{ \"$GATEFOLD\" \"$@\"; }}\n{commands}"
    ));
    assert!(said.contains("completed") && said.contains("+flag"), "{said}");
    assert_eq!(
        project.shell("git status --short"),
        "?? flags.txt\n?? gatefold.toml\n"
    );
}

#[test]
#[ignore = "needs the real agent programs; .ci/run installs them"]
fn each_program_goes_on_in_its_own_conversation_rather_than_being_told_it() {
    let phase = |name| {
        format!("{{ name = '{name}', agent = 'x', prompt = 'Question {name}?', conversation = 'talk' }}")
    };
    for agent in ["claude", "codex", "pi", "gemini"] {
        let model = FakeModel::start(|_| Turn::Say("An answer.".into()));
        let project = project_for(&model);
        project
            .run(&[
                "run",
                &project.mode(&["a", "b"].map(phase).join(", ")),
                "g",
                "--id=r",
                "--agent",
                agent,
            ])
            .exits(0);
        let last = model.answered.lock().unwrap().last().unwrap().clone();
        assert_eq!(
            (last.earlier_turns, last.prompt.matches("Question a?").count()),
            (1, 1),
            "{agent}"
        );
        assert!(
            last.prompt.contains("Question b?") && !last.prompt.contains("<conversation>"),
            "{agent}"
        );
        assert_eq!(project.tokens(), tokens_of(2), "{agent}");
    }
}

#[test]
#[ignore = "needs the real programs, in a network namespace with only loopback"]
fn geminis_reviewer_can_read_the_diff_and_cannot_unlock_its_tools() {
    let model = FakeModel::start(|asked| {
        let diff = asked.prompt.split('`').find(|quoted| quoted.ends_with(".diff"));
        match (diff, asked.earlier_turns) {
            (Some(diff), 0) => Turn::Use("read_file", json!({ "file_path": diff })),
            (_, 1) => Turn::Use("enter_plan_mode", json!({})),
            (_, 2) => Turn::Use("exit_plan_mode", json!({ "plan_filename": "plan.md" })),
            (_, 3) => Turn::Shell("touch meddled"),
            _ => Turn::Say("Good.".into()),
        }
    });
    let project = project_for(&model);
    let phases = "{ name = 'a', run = 'echo quince >new' }, \
        { name = 'b', agent = 'x', tools = 'read', prompt = 'See `{{ workspace.diff }}`, not @README' }";
    project
        .run(&[
            "run",
            &project.mode(phases),
            "g",
            "--agent=gemini",
            "--sandbox=off",
        ])
        .exits(0);
    let last = model.answered.lock().unwrap().pop().unwrap();
    assert!(
        last.conversation.contains("+quince") && !last.conversation.contains("A sample."),
        "{}",
        last.conversation
    );
    assert!(!project.root.join("meddled").exists());
}
