//! A lead's writing tasks, each in a worktree.

use super::project;
use crate::test_project::AGENT;

const TEAM: &str = "format = 1
name = 'team'
phase = [{ name = 'lead', delegate = 'boss' }]
role = [{ name = 'boss', spawns = ['coder'] }, { name = 'coder', tools = 'write', worktree = true }]";

#[test]
fn writing_tasks_work_at_once_and_only_what_succeeds_and_fits_reaches_the_lead() {
    let project = project();
    project.put_note("team.toml", TEAM);
    project.put_note(
        "boss-",
        r#"[ ! -e ~/spawned ] && touch ~/spawned && for part in 1 2 3 4; do
            "$GATEFOLD_PROGRAM" tool agent_spawn "{\"agent_id\": \"coder\", \"message\": \"part $part\"}" >/dev/null
        done"#,
    );
    let after_all_began = r#"until [ "$(grep -c coder ~/roles)" = 4 ]; do sleep 0.05; done"#;
    let after_first = format!(
        "until grep -q one '{}/README'; do sleep 0.05; done",
        project.root.display()
    );
    for (task, work, status) in [
        ("t1", format!("{after_all_began}; echo one >README"), "done"),
        (
            "t2",
            format!("{after_first}; touch two.txt; cp README ~/seen"),
            "done",
        ),
        ("t3", format!("{after_first}; echo three >README"), "done"),
        ("t4", "touch four.txt".to_owned(), "failed"),
    ] {
        project.put_note(
            &format!("coder-{task}"),
            &format!(r#"{work}; echo '{{"status": "{status}"}}'"#),
        );
    }
    project
        .run(&["run", "../notes/team.toml", "g", "--id=r", AGENT])
        .exits(0);
    assert_eq!(
        (project.read("README"), project.note("seen")),
        ("one\n".into(), "A sample.\n".into())
    );
    assert_eq!(
        (project.shell("ls"), project.part_worktrees()),
        ("README\ntwo.txt\n".into(), (0, 0))
    );
    project.was_shown("boss-", &["conflicts with other changes in README"], &[]);
    project.gatefold("diff r --stat").exits(0).says("2 files changed");
    project.gatefold("diff r --item t4").exits(0).says("four.txt");
    project.gatefold("verify r").exits(0);
}
