//! `gatefold.toml`, and what is checked and said before anything is spent.

use serde_json::json;

use crate::test_project::*;

const AGENTS: &str = r#"
[agents]
one.command = 'echo one; sh "$NOTES/agent.sh"'
two.command = 'echo two; sh "$NOTES/agent.sh"'
"#;

#[test]
fn flags_win_over_the_project_and_the_project_over_the_user() {
    let project = TestProject::new();
    project.settings(&format!(
        "agent = 'one'\nbudget = {{ usd = 1.5, time = '1h', tokens = 5 }}\nroles.architect = 'two'\n{AGENTS}"
    ));
    project.write("gatefold.toml", "\u{feff}[budget]\r\ntime = '2h'\r\n\r\n[roles]\r\narchitect = 'one'\r\ncommentator = 'two'\r\nresearcher = 'two'\r\n");
    let ran = project
        .gatefold("run task g --id r --role explorer=two --budget tokens=1M --input rounds=4")
        .exits(0);
    let announced = ran.stderr.split("run r of").next().unwrap();
    for said in [
        "plays architect, builder, recapper",
        "plays commentator, explorer",
        "loop/review 4 rounds",
        "budget: usd=1.5,tokens=1000000,time=2h",
    ] {
        assert!(announced.contains(said), "{announced}");
    }
    let artifacts = project.artifacts();
    assert_eq!(
        ["plan.md", "reuse.md", "loop-review-1.md"].map(|name| &artifacts[name][..3]),
        ["one", "two", "two"]
    );
}

#[test]
fn a_mistake_in_the_settings_is_shown_with_its_line_and_nothing_is_created() {
    let project = TestProject::new();
    for (settings, words) in [
        ("agnet = 'claude'", "did you mean `agent`?"),
        ("agent = 'cladue'", "did you mean `claude`?"),
        ("roles.comentator = 'pi'", "did you mean `commentator`?"),
        ("agents.x = { model = 'm' }", "either `preset` or `command`"),
        ("agents.x = { preset = 'codx' }", "did you mean `codex`?"),
        ("agents.x = { command = 'x', model = 'm' }", "are for presets"),
        ("budget.usd = 'five'", "no amount of usd"),
        ("mode_folders = ['gone']", "is not a folder"),
    ] {
        project.write("gatefold.toml", &format!("# one\n{settings}\n"));
        project
            .gatefold("run task g")
            .exits(2)
            .says("gatefold.toml:2: ")
            .says(words);
    }
    project.write("gatefold.toml", "agents.codex.program = './not-installed'");
    project
        .run(&["run", "task", "g", AGENT, "--role=commentator=codex"])
        .exits(2)
        .says("`./not-installed` cannot be found");
    project
        .run(&["run", "task", "g", "--agent-cmd=no-such-agent --fast"])
        .exits(2)
        .says("`no-such-agent` cannot be found");
    project
        .run(&["run", "task", "g", AGENT, "--pause-after=loop/reveiw"])
        .exits(2)
        .says("did you mean `review`?");
    assert!(!project.store().exists());
}

#[test]
fn init_writes_a_file_that_is_valid_with_and_without_its_comment_marks() {
    let project = TestProject::new();
    project.gatefold("init").exits(0);
    project.gatefold("init").exits(1).says("edit that one");
    project
        .gatefold("init --user")
        .exits(0)
        .says(".config/gatefold/gatefold.toml");
    project.run(&TASK).exits(0).says("budget: none");
    project.shell("mkdir modes; sed 's/^#\\([^ ]\\)/\\1/' gatefold.toml >all; mv all gatefold.toml");
    project
        .run(&[
            "run",
            "loop",
            "g",
            "--id=all",
            "--worktree",
            "--input=check=true",
            AGENT,
        ])
        .exits(0)
        .says("usd=5");
    assert_eq!(project.note("gatefold.log"), "all is completed\n");
}

#[test]
fn modes_are_found_in_the_mode_folders_and_bring_their_own_budget() {
    let project = TestProject::new();
    project.write(
        "gatefold.toml",
        "mode_folders = ['flows']\nbudget = { usd = 1, time = '1h' }",
    );
    project.write(
        "flows/mine.toml",
        "format = 1\nname = 'mine'\nphase = [{ name = 'a', write = '' }]\n[budget]\nusd = 2",
    );
    project.shell(r#"cd flows; "$GATEFOLD" run mine g --id r"#);
    assert_eq!(
        json!([
            project.status()["budget"]["usd"]["limit"],
            project.status()["budget"]["time"]["limit"]
        ]),
        json!([2.0, 3600.0])
    );
    project.gatefold("modes").exits(0).says("mine");
}

#[test]
fn notify_runs_once_for_each_pause_and_end_and_a_run_keeps_the_settings_it_began_with() {
    let project = TestProject::new();
    project.write("gatefold.toml", &format!("agent = 'one'\nnotify = 'echo $GATEFOLD_STATUS >>\"$NOTES/told\"; cat >\"$NOTES/status\"; test -e \"$NOTES/online\"'\n{AGENTS}"));
    project
        .gatefold("run task g --id r --input rounds=1")
        .exits(3)
        .says("the notify command failed");
    project.write("gatefold.toml", "an agent has been [at this file");
    project.put_note("online", "");
    for line in ["resume", "resume", "extend r --rounds 1", "resume", "resume r"] {
        project.gatefold(line);
    }
    // The notice that failed is sent again.
    assert_eq!(project.note("told"), "waiting\nwaiting\ncompleted\n");
    assert_eq!(
        serde_json::from_str::<serde_json::Value>(&project.note("status")).unwrap(),
        project.status()
    );
}

#[test]
fn init_has_worktrees_install_the_packages_of_a_lock_file() {
    let project = TestProject::new();
    project.write("package.json", r#"{ "scripts": { "test": "node --test" } }"#);
    project.write("package-lock.json", "{}");
    project
        .gatefold("init")
        .exits(0)
        .says("`npm ci` in each worktree");
    assert!(
        project
            .read("gatefold.toml")
            .contains("\nworktree_setup = \"npm ci\"")
    );
    project.gatefold("modes").exits(0);
}
