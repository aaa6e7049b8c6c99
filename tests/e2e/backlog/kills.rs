//! Killing the engine in the middle of a backlog.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{arguments, project, tasks};
use crate::durability::crashes::kill_at;

#[test]
fn thirty_tasks_end_with_the_right_branch_under_random_kills() {
    // Every third task edits the same line, and every fourth waits for the one before it.
    let plain = (1..=26).map(|number| {
        if number % 4 == 0 {
            format!("t{number}:t{}", number - 1)
        } else {
            format!("t{number}")
        }
    });
    let list = format!("left right never held:never {}", Vec::from_iter(plain).join(" "));
    let start = arguments(&[&tasks(&list)]);
    let start = Vec::from_iter(start.iter().map(String::as_str));
    let mut random = fastrand::Rng::with_seed(22);
    let (mut kills, wanted) = (0, crate::test_project::wanted_kills());
    while kills < wanted {
        let project = project();
        for item in ["left", "right"] {
            project.put_note(
                &format!("builder-{item}"),
                "touch $GATEFOLD_ITEM.txt; [ $GATEFOLD_ROUND = 1 ] || touch mended.txt",
            );
        }
        let sharing = Vec::from_iter(
            (3..=26)
                .step_by(3)
                .chain([1, 2])
                .map(|number| format!("t{number}")),
        );
        for item in &sharing {
            project.put_note(
                &format!("builder-{item}"),
                "echo $GATEFOLD_ITEM >>README; echo 1 >$GATEFOLD_ITEM.txt",
            );
        }
        let mut has_begun = false;
        while kills < wanted
            && kill_at(
                &project,
                if has_begun { &["resume"] } else { &start },
                random.usize(..16),
                Duration::from_micros(random.u64(..40_000)),
            )
            .is_some()
        {
            kills += 1;
            has_begun = has_begun || project.gatefold("status r").code == Some(0);
        }
        project
            .run(if has_begun { &["resume"] } else { &start })
            .exits(3)
            .says("28 landed, 1 blocked, 1 held");

        let landed = project.landed();
        let position = |id: String| landed.iter().position(|own| *own == id).unwrap();
        assert_eq!((landed.len(), BTreeSet::from_iter(&landed).len()), (28, 28));
        assert!(
            (4..=26)
                .step_by(4)
                .all(|number| position(format!("t{}", number - 1)) < position(format!("t{number}")))
        );
        assert_eq!(
            project.shell("git ls-tree --name-only night").lines().count(),
            28 + 2
        );
        let readme = project.shell("git show night:README");
        let mut lines = Vec::from_iter(readme.lines().skip(1));
        lines.sort_by_key(|line| sharing.iter().position(|item| item == line));
        assert_eq!(lines, sharing);
        assert!(project.roles().keys().any(|call| call.starts_with("resolver")));
        let calls = project.calls();
        assert_eq!(
            calls.len(),
            BTreeSet::from_iter(&calls).len(),
            "a call was repeated"
        );
        assert_eq!(project.part_worktrees(), (1, 1));
        project.assert_each_commit_passes();
    }
}
