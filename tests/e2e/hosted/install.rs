//! `gatefold install`, and its undo.

use crate::test_project::*;

const LISTING: &str = "cd; find . -type d | sort; find . -type f | sort | xargs cksum";

#[test]
fn installing_twice_and_undoing_leaves_the_users_files_as_they_were() {
    let project = TestProject::new();
    for name in [
        ".claude/settings.json",
        ".claude/commands/mine.md",
        ".claude/skills/mine/SKILL.md",
        ".pi/agent/extensions/mine.ts",
    ] {
        project.put_note(name, "{ \"mine\": true } // and a comment");
    }
    let before = project.shell(LISTING);
    for host in ["claude", "pi"] {
        project.run(&["install", host]).exits(0).says("/workflow-task");
        let installed = project.shell(LISTING);
        assert!(installed.len() > before.len() && before.lines().all(|line| installed.contains(line)));
        project.run(&["install", host]).exits(0);
        assert_eq!(project.shell(LISTING), installed);
        project.run(&["install", host, "--undo"]).exits(0).says("Removed");
        project
            .run(&["install", host, "--undo"])
            .exits(0)
            .says("not installed");
        assert_eq!(project.shell(LISTING), before);
    }
}

#[test]
fn a_command_of_the_users_own_is_never_replaced() {
    let project = TestProject::new();
    project.put_note(".claude/commands/workflow-task.md", "Mine.");
    let before = project.shell(LISTING);
    project
        .gatefold("install claude")
        .exits(1)
        .says("workflow-task.md is in the way");
    project.gatefold("install claude --undo").exits(0);
    assert_eq!(project.shell(LISTING), before);
}

#[test]
fn the_users_own_modes_get_commands_and_only_writing_roles_get_write_tools() {
    let project = TestProject::new();
    project.write("gatefold.toml", "mode_folders = ['modes']");
    project.write(
        "modes/poem.toml",
        "format = 1\nname = 'poem'\nphase = [{ name = 'a', agent = 'poet', prompt = 'p' }]",
    );
    project.gatefold("install claude").exits(0).says("/workflow-poem");
    let may_edit = |role| {
        project
            .note(&format!(".claude/skills/gatefold/agents/{role}.md"))
            .contains("Edit")
    };
    assert_eq!(
        ["poet", "builder", "commentator"].map(may_edit),
        [true, true, false]
    );
}
