//! Living in the user's repository.

use crate::test_project::*;

const WITH_SNAPSHOTS: &str = "GIT_ALTERNATE_OBJECT_DIRECTORIES=.git/gatefold/snapshots/r/objects";

#[test]
fn the_users_index_branch_and_stash_are_untouched_and_trees_survive_gc() {
    let project = TestProject::new();
    project.shell("echo staged >new && git add new && echo unstaged >>new && echo loose >untracked");
    project.shell(r#"printf '#!/bin/sh\ntouch "$NOTES/hooked"\n' >.git/hooks/reference-transaction; chmod +x .git/hooks/ref*"#);
    let git_state = || {
        (
            std::fs::read(project.root.join(".git/index")).unwrap(),
            project.shell("git log --all; git branch"),
        )
    };
    let before = git_state();
    project.run(&TASK).exits(0);
    assert!(git_state() == before && !project.notes.join("hooked").exists());
    assert_eq!(
        project.shell("git status --short"),
        "AM new\n?? built.txt\n?? untracked\n"
    );

    let last = project.events("call_ended").pop().unwrap();
    let listing = project.shell(&format!(
        "git gc -q --prune=now && {WITH_SNAPSHOTS} git ls-tree -r --name-only {}",
        last["tree"].as_str().unwrap()
    ));
    assert_eq!(listing, "README\nbuilt.txt\nnew\nuntracked\n");
    assert!(!project.store().join("calls/r").exists());
}

#[test]
fn an_edit_of_the_same_size_in_the_same_second_is_seen() {
    let project = TestProject::new();
    let phases = "{ name = 'a', run = 'echo one >f; git add f; echo two >f; sleep 1.1' }";
    project.run_mode(phases).exits(0);
    let tree = project.events("call_ended")[0]["tree"].clone();
    assert_eq!(
        project.shell(&format!("{WITH_SNAPSHOTS} git show {}:f", tree.as_str().unwrap())),
        "two\n"
    );
}

#[test]
fn a_copied_project_works_on_itself() {
    let mut project = TestProject::new();
    project.run(&[&TASK[..], &["--input=rounds=1"]].concat()).exits(3);
    project.shell("cp -R . ../copy");
    let original = project.root.clone();
    project.root.set_file_name("copy");
    project.gatefold("extend r --rounds 1").exits(0);
    project.gatefold("resume").exits(0);
    assert_eq!(project.read("built.txt").lines().count(), 2);
    assert_eq!(
        std::fs::read_to_string(original.join("built.txt"))
            .unwrap()
            .lines()
            .count(),
        1
    );
}

#[test]
fn a_run_is_still_found_after_its_builder_made_the_folder_a_repository() {
    let project = TestProject::without_git("fresh").hook("[ $GATEFOLD_ROLE != builder ] || git init -q");
    project.run(&[&TASK[..], &["--input=rounds=1"]].concat()).exits(3);
    project.gatefold("extend r --rounds 1").exits(0);
    project.gatefold("resume").exits(0);
    assert_eq!(project.shell("git status --short"), "?? README\n?? built.txt\n");
}

#[test]
fn a_tree_that_git_cannot_hash_stops_the_run_and_keeps_the_result() {
    let project = TestProject::new().hook("echo x >unhashable");
    let phases = "{ name = 'a', agent = 'x', prompt = 'p' }, { name = 'b', run = 'true' }";
    project.shell("echo 'unhashable filter=broken' >.gitattributes; git config filter.broken.required true");
    project
        .run_mode(phases)
        .exits(1)
        .says("unhashable")
        .says("gatefold resume r");
    project.write(".gitignore", "unhashable\n");
    project.gatefold("resume").exits(0);
    assert_eq!(project.calls().len(), 1);
}

#[test]
fn an_edit_to_a_file_that_git_was_told_not_to_look_at_voids_an_approval() {
    for mark in ["--assume-unchanged", "--skip-worktree"] {
        let project = TestProject::new();
        project.shell(&format!("git update-index {mark} README"));
        project
            .run_mode("{ name = 'ok', approve = '?' }, { name = 'publish', run = 'true', requires = ['ok'] }")
            .exits(3);
        project.write("README", "Edited.\n");
        project.gatefold("approve r").exits(0);
        project.gatefold("resume").exits(3).says("passed on other files");
    }
}

#[test]
fn artifacts_that_a_call_removed_are_back_at_the_end() {
    let project = TestProject::new().hook("[ $GATEFOLD_ROLE != builder ] || git clean -qfdx");
    project.run(&TASK).exits(0);
    assert_eq!(project.artifacts().len(), 6);
}

#[test]
fn every_kind_of_change_voids_an_approval_although_the_last_tree_is_remembered() {
    let before = "echo secret >.gitignore; echo >secret; echo >sparse; git add sparse; git update-index --skip-worktree sparse; rm sparse";
    for change in [
        "echo 'A simple.' >README",
        "rm README",
        "chmod +x README",
        "mkdir d; echo >d/new",
        "git add -f secret",
        "echo new >sparse",
    ] {
        let project = TestProject::new();
        project.shell(before);
        project
            .run_mode("{ name = 'ok', approve = '?' }, { name = 'publish', run = 'true', requires = ['ok'] }")
            .exits(3);
        project.shell(change);
        project.gatefold("approve r").exits(0);
        project.gatefold("resume").exits(3).says("passed on other files");
    }
}
