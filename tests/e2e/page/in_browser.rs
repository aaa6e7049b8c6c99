//! The page in Chromium. Each test sets up some runs, and a script then uses the page as a person would.

use serde_json::json;

use super::Ui;
use crate::test_project::{AGENT, GATEFOLD, Running, TestProject, eventually};

const HOSTILE: &str = "</script><script>pwned=1</script><img src=x onerror=pwned=1><!--<script>";

macro_rules! scenario {
    ($name:literal) => {
        include_str!(concat!($name, ".mjs"))
    };
}

impl TestProject {
    fn with_hostile_text(hook: &str) -> Self {
        let project = Self::new().hook(hook);
        project.put_note("hostile", HOSTILE);
        project
    }

    fn browse(&self, scenario: &str, address: &str) {
        let tools = std::env::var("GATEFOLD_TEST_AGENTS").expect("set by .ci/run");
        self.put_note("browser.mjs", include_str!("browser.mjs"));
        self.put_note("scenario.mjs", scenario);
        let mut node = self.program(&format!("{tools}/node"));
        node.arg(self.notes.join("scenario.mjs"))
            .args([&tools, address])
            .env("GATEFOLD", GATEFOLD);
        node.envs(std::env::vars().filter(|(name, _)| ["SCREENSHOTS", "PATIENCE"].contains(&name.as_str())));
        Running::start(&mut node).finish().exits(0);
    }

    fn run_as(&self, id: &str, phases: &str, flags: &[&str]) -> crate::test_project::Finished {
        self.run(&[&["run", &self.mode(phases), "the goal", "--id", id, AGENT], flags].concat())
    }
}

#[test]
#[ignore = "needs Chromium and playwright-core, which .ci/run installs"]
fn a_change_is_reviewed_sent_back_approved_and_applied() {
    let mut project = TestProject::with_hostile_text(
        r#"echo '{"input_tokens": 1200, "output_tokens": 300, "cost_usd": 0.0247}' >"$GATEFOLD_REPORT"
        case $GATEFOLD_PHASE in
        plan) printf '# The plan\n\n1. See [this](https://example.invalid/link) ![that](https://example.invalid/image)\n\n'
              printf '[x]: / "a hidden definition"\n\n'; cat "$NOTES/hostile" ;;
        build) mkdir -p src; printf 'def greet():\n    return %s\n' "$GATEFOLD_ROUND" >src/greet.py; echo 'true # edited' >check.sh
               { cat "$NOTES/hostile"; printf '\n\342\200\256turned\n'; } >'<img src=x onerror="pwned=1">.txt'; cat "$NOTES/hostile" ;;
        review) printf 'It reads well: %s\nVERDICT: clean\n' "$(cat "$NOTES/hostile")" ;;
        esac; exit"#,
    );
    project.write("check.sh", "true\n");
    project.shell("git add . && git commit -qm check");
    project.environment.insert("COLOUR", "teal".into());
    let phases = r#"{ name = 'plan', agent = 'a', tools = 'read', prompt = 'p', artifact = 'plan.md' },
        { name = 'build', agent = 'a', prompt = '{{ phases.plan.text }} {{ feedback }}', must_change = false },
        { name = 'check', run = 'sh check.sh && echo "$COLOUR" >>"$NOTES/colours"' },
        { name = 'review', agent = 'a', tools = 'read', prompt = 'VERDICT', gate = { marker = 'VERDICT', pass = 'clean' } },
        { name = 'sign-off', approve = 'Ship **this**? {{ phases.build.text }}', on.rejected = 'build' },
        { name = 'end-note', write = 'done', requires = ['check', 'review', 'sign-off'] }"#;
    project
        .run_as("r", phases, &["--worktree", "--pause-after=plan"])
        .exits(3);
    project.environment.remove("COLOUR");

    project.browse(scenario!("review"), &Ui::start(&project, &[]).url);
    assert_eq!(project.note("colours"), "teal\n".repeat(4));
    assert!(project.read("src/greet.py").contains("return 2"));
    project.gatefold("why r").says("fine by me");
    project.gatefold("verify r").exits(0);

    project.shell(r#""$GATEFOLD" export r --html >"$NOTES/r.html""#);
    project.browse(
        scenario!("copy"),
        &format!("file://{}/r.html", project.notes.display()),
    );
}

#[test]
#[ignore = "needs Chromium and playwright-core, which .ci/run installs"]
fn the_inbox_gets_each_run_going_and_the_list_tells_how_each_has_ended() {
    let mut project = TestProject::with_hostile_text(
        r#"echo '{"cost_usd": 1}' >"$GATEFOLD_REPORT"
        [ $GATEFOLD_ROLE != critic ] || {
            echo '{"status": "NEEDS_WORK", "summary": "", "issues": ["x"], "next_step": "y", "search_needed": false}'; exit
        }"#,
    );
    project.run_as(
        "rejected",
        "{ name = 'a', approve = 'Go?', on.rejected = 'end:rejected' }",
        &[],
    );
    project.gatefold("reject rejected --reason no").exits(0);
    project.gatefold("resume rejected");
    project.run(&["run", "critic", "Are the prices right?", "--id=critic", AGENT]);
    let asking = project.mode("{ name = 'a', ask = '{{ goal }}' }");
    project.run(&["run", &asking, HOSTILE, "--id=question"]).exits(3);
    project
        .run(&[
            "run",
            "build-review",
            "Add a flag",
            "--id=rounds",
            "--input=rounds=1",
            "--worktree",
            AGENT,
        ])
        .exits(3);
    let twice = "{ name = 'a', agent = 'x', prompt = 'p' }, { name = 'b', agent = 'x', prompt = 'p' }";
    project.run_as("budget", twice, &["--budget=usd=0.5"]).exits(3);
    project.run_as("paused", twice, &["--pause-after=a"]).exits(3);
    project
        .environment
        .insert("DEPLOY_KEY", "a dummy deploy key".into());
    let deploying =
        "{ name = 'a', approve = 'Deploy?' }, { name = 'b', run = 'true', secrets = ['DEPLOY_KEY'] }";
    project.run_as("secret", deploying, &[]).exits(3);
    project.environment.remove("DEPLOY_KEY");

    project.browse(scenario!("inbox"), &Ui::start(&project, &[]).url);
    project.gatefold("log question").says("blue");
}

#[test]
#[ignore = "needs Chromium and playwright-core, which .ci/run installs"]
fn all_of_a_large_run_can_be_reached_and_a_live_one_stays_put() {
    let project = TestProject::with_hostile_text(
        r#"[ $GATEFOLD_PHASE != second ] || { while [ ! -e "$NOTES/release" ] && [ -d "$NOTES" ]; do sleep 0.1; done; }"#,
    );
    let phases = r#"{ name = 'notes', for_each = 'range(400) | list', write = '{{ item }}' },
        { name = 'build', tools = 'write', run = 'mkdir many; for n in $(seq 500); do echo "file $n" >many/$n; done; seq -f "line %g" 6000 >long' },
        { name = 'list', run = 'seq -f "item-%g $(cat "$NOTES/hostile")" 100' },
        { name = 'each', for_each = 'phases.list.text | lines', ask = 'About {{ item }}' }"#;
    project.run_as("r", phases, &["--worktree"]).exits(3);
    assert!(project.status()["events"].as_u64() > Some(2000));
    let live = project.mode(
        "{ name = 'first', agent = 'a', prompt = 'p' }, { name = 'second', agent = 'a', prompt = 'p' }",
    );
    let _live = project.start(&["run", &live, "g", "--id=live", AGENT]);
    eventually("the second phase has begun", || project.calls().len() == 2);
    project.browse(scenario!("large"), &Ui::start(&project, &[]).url);
}

#[test]
#[ignore = "needs Chromium and playwright-core, which .ci/run installs"]
fn a_backlog_candidates_and_tasks_each_have_their_view() {
    let project = TestProject::with_hostile_text(
        r#"spawn() { "$GATEFOLD_PROGRAM" tool agent_spawn "{\"agent_id\": \"$1\", \"message\": \"$(cat "$NOTES/hostile")\"}"; }
        case $GATEFOLD_ROLE-$GATEFOLD_PHASE in
        builder-*) echo "$GATEFOLD_ROUND" >"$GATEFOLD_ITEM.txt"; echo built ;;
        architect-*) echo WORKFLOW_PLAN_STATUS: ready ;;
        recapper-*) echo WORKFLOW_HANDOFF_STATUS: ready ;;
        *judge) echo '{"winner": 3}' ;;
        boss-*) spawn deputy ;;
        deputy-*) spawn reader ;;
        *) echo WORKFLOW_REVIEW_STATUS: clean ;;
        esac; exit"#,
    );
    let tasks = json!([{ "id": "first", "goal": HOSTILE }, { "id": "never", "goal": "Do the impossible" },
        { "id": "docs", "goal": "Describe it", "after": ["never"] }]);
    // The check of `slow` is held when it runs for the second time, which is in the merge queue.
    let check = r#"--input=check=[ ! -e never.txt ] && { [ "$GATEFOLD_ITEM" != slow ] || mkdir "$NOTES/slow" ||
        while [ ! -e "$NOTES/release" ] && [ -d "$NOTES" ]; do sleep 0.1; done; }"#;
    let tasks = format!("--input=tasks={tasks}");
    project
        .run(&[
            "run",
            "backlog",
            "The fixes",
            "--id=r",
            "--branch=night",
            "--input=rounds=1",
            AGENT,
            check,
            &tasks,
        ])
        .exits(3);
    project
        .run(&[
            "run",
            "task",
            "Add a flag",
            "--id=best",
            "--input=builders=3",
            "--input=check=[ ! -e 2.txt ]",
            AGENT,
        ])
        .exits(0);
    project.put_note(
        "team.toml",
        "format = 1\nname = 'team'\nphase = [{ name = 'lead', delegate = 'boss' }]
        role = [{ name = 'boss', spawns = ['deputy'], max_depth = 2 }, { name = 'deputy', spawns = ['reader'] }, { name = 'reader' }]",
    );
    project
        .run(&["run", "../notes/team.toml", "Find out", "--id=team", AGENT])
        .exits(0);
    project.browse(scenario!("children"), &Ui::start(&project, &[]).url);
}
