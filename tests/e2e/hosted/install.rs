//! `gatefold install`, and its undo.

use crate::sandbox::*;

const LISTING: &str = "cd; find . -type d | sort; find . -type f | sort | xargs cksum";

#[test]
fn installing_twice_and_undoing_leaves_the_users_files_as_they_were() {
    let sandbox = Sandbox::new();
    for name in [
        ".claude/settings.json",
        ".claude/commands/mine.md",
        ".claude/skills/mine/SKILL.md",
        ".pi/agent/extensions/mine.ts",
    ] {
        sandbox.put_note(name, "{ \"mine\": true } // and a comment");
    }
    let before = sandbox.shell(LISTING);
    for host in ["claude", "pi"] {
        sandbox.run(&["install", host]).exits(0).says("/workflow-task");
        let installed = sandbox.shell(LISTING);
        assert!(installed.len() > before.len() && before.lines().all(|line| installed.contains(line)));
        sandbox.run(&["install", host]).exits(0);
        assert_eq!(sandbox.shell(LISTING), installed);
        sandbox.run(&["install", host, "--undo"]).exits(0).says("Removed");
        sandbox.run(&["install", host, "--undo"]).exits(0).says("not installed");
        assert_eq!(sandbox.shell(LISTING), before);
    }
}

#[test]
fn a_command_of_the_users_own_is_never_replaced() {
    let sandbox = Sandbox::new();
    sandbox.put_note(".claude/commands/workflow-task.md", "Mine.");
    let before = sandbox.shell(LISTING);
    sandbox.gatefold("install claude").exits(1).says("workflow-task.md is in the way");
    sandbox.gatefold("install claude --undo").exits(0);
    assert_eq!(sandbox.shell(LISTING), before);
}

#[test]
fn the_users_own_modes_get_commands_and_only_writing_roles_get_write_tools() {
    let sandbox = Sandbox::new();
    sandbox.write("gatefold.toml", "mode_folders = ['modes']");
    sandbox.write(
        "modes/poem.toml",
        "format = 1\nname = 'poem'\nphase = [{ name = 'a', agent = 'poet', prompt = 'p' }]",
    );
    sandbox.gatefold("install claude").exits(0).says("/workflow-poem");
    let may_edit = |role| sandbox.note(&format!(".claude/skills/gatefold/agents/{role}.md")).contains("Edit");
    assert_eq!(["poet", "builder", "commentator"].map(may_edit), [true, true, false]);
}
