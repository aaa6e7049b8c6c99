//! The user saves a file in a run's worktree while a call is at work there.

use super::outside_edits::project_with;
use super::saves::WRITE;
use super::*;
use crate::test_project::eventually;

fn play(project: &TestProject, phases: &str, save: &str) -> Finished {
    let running = project.start(&["run", &project.mode(phases), "g", "--id=r", "--worktree"]);
    project.take_turn(&format!("cd $(ls -d .gatefold/worktrees/r* | tail -1); {save}"));
    running.finish()
}

#[test]
#[ignore = "needs namespaces"]
fn a_save_that_the_call_writes_over_goes_to_the_trash() {
    let in_part = WRITE.replace("tools", "copies = 1, worktree = true, tools");
    for phases in [WRITE, &in_part] {
        let project = project_with("echo own >a; turn; for f in a b new .env; do echo own >$f; done");
        play(
            &project,
            phases,
            "for f in a b new .env; do echo mine $f >>$f; done",
        )
        .exits(0)
        .says(".env, a, b");
        assert_eq!(
            project.shell("grep -rh mine .gatefold/trash/r-ignored-* | sort | xargs"),
            "mine .env mine a mine b mine new\n"
        );
    }
}

#[test]
#[ignore = "needs namespaces"]
fn the_runs_own_files_stay_out_of_the_trash() {
    let project = project_with(
        "mkdir -p data target; touch target/CACHEDIR.TAG
        [ $GATEFOLD_PHASE = build ] || turn
        for f in a dir/c data/f target/f; do echo $GATEFOLD_PHASE >$f; done",
    );
    let phases = format!("{WRITE}, {}", WRITE.replace("'build'", "'again'"));
    play(&project, &phases, "touch dir/.c.swp").exits(0);
    assert_eq!(project.shell("ls .gatefold/trash; true"), "");
}

#[test]
#[ignore = "needs namespaces"]
fn what_is_merged_during_a_call_is_no_save() {
    let project = project_with("");

    let agent = r#"case $GATEFOLD_ROLE in
        boss) "$GATEFOLD_PROGRAM" tool agent_spawn '{"agent_id": "coder", "message": "m"}' >/dev/null
            "$GATEFOLD_PROGRAM" tool workflow_wait '{}' >/dev/null; grep -q part a && echo boss >>a ;;
        coder) echo part >>a ;;
        esac; echo done"#;
    project.put_note(
        "lead.toml",
        "format = 1\nname = 'm'\nphase = [{ name = 'lead', delegate = 'boss' }]
        role = [{ name = 'boss', tools = 'write', spawns = ['coder'], uses = ['workflow_*'] }, { name = 'coder', tools = 'write', worktree = true }]",
    );
    project
        .run(&[
            "run",
            "../notes/lead.toml",
            "g",
            "--id=r",
            "--worktree",
            "--agent-cmd",
            agent,
        ])
        .exits(0);
    assert_eq!(project.shell("tail -2 .gatefold/worktrees/r/a"), "part\nboss\n");
    assert_eq!(project.shell("ls .gatefold/trash | grep ignored; true"), "");
}

#[test]
#[ignore = "needs namespaces"]
fn a_password_that_is_there_only_during_a_call_is_masked() {
    for flags in [&[][..], &["--worktree"]] {
        let project =
            project_with("echo 'password: fixture001' >own.yml; turn; cat own.yml ~/turns/copy; turn");
        let mode = project.mode(WRITE);
        let running = project.start(&[&["run", &mode, "g", "--id=r"], flags].concat());
        project.wait_for_turn();
        project.shell("echo 'password: madeup0001' | tee db.yml >~/turns/copy");
        eventually("the password is known", || {
            !project
                .shell("grep -rs madeup .git/gatefold/snapshots/r/credentials; true")
                .is_empty()
        });
        project.take_turn("rm db.yml");
        project.take_turn("true");
        running.finish().exits(0);
        let export = project
            .gatefold("export r")
            .says("[secret in db.yml]")
            .says("fixture001");
        assert!(!export.stdout.contains("madeup"));
    }
}
