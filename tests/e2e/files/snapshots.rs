//! Snapshots are private, and every file counts.

use super::*;

#[test]
fn untracked_files_stay_out_of_the_repository() {
    for flag in ["--worktree", "--json"] {
        let project = TestProject::new().after("echo diary >notes; echo mine >>README");
        let objects = || project.shell("find .git/objects -type f | sort; git for-each-ref");
        let before = objects();
        project.run(&[&TASK[..], &[flag]].concat()).exits(0);
        project.gatefold("apply r");
        assert_eq!(objects(), before);
        assert_eq!(
            project.shell("find .git/gatefold/snapshots -maxdepth 1 ! -perm 700"),
            ""
        );
    }
}

#[test]
fn they_outlast_what_git_prunes_and_the_run_that_was_forked() {
    let project = TestProject::new().after("echo staged >new; git add new");
    project
        .run_mode(&format!(
            "{}, {APPROVED_PUBLISH}",
            writing("echo more >>new; git add new", "")
        ))
        .exits(3);
    project.shell("git reset -q --hard; git gc -q --prune=now");
    project.gatefold("diff r").exits(0).says(" staged\n+more");
    let last = project.status()["events"].to_string();
    project.run(&["fork", "r", "--at", &last, "--id=f"]).exits(0);
    project.gatefold("delete r").exits(0);
    project.gatefold("diff f").exits(0).says(" staged\n+more");
}

#[test]
fn a_call_reads_its_tree_through_a_variable() {
    let project = TestProject::new().after("echo diary >notes");
    let read =
        r#"GIT_ALTERNATE_OBJECT_DIRECTORIES="$GATEFOLD_OBJECTS" git show $GATEFOLD_TREE:notes >$NOTES/read"#;
    project.run_mode(&writing(read, "")).exits(0);
    assert_eq!(project.note("read"), "diary\n");
}

#[test]
fn an_edit_in_a_submodule_or_outside_git_voids_an_approval() {
    for project in [
        TestProject::new().with_submodule(),
        TestProject::without_git("plain").after("mkdir part; echo >part/f"),
    ] {
        project.run_mode(APPROVED_PUBLISH).exits(3);
        project.gatefold("approve r").exits(0);
        project.write("part/f", "unapproved\n");
        project
            .gatefold("resume r")
            .exits(3)
            .says("passed on other files");
    }
}

#[test]
fn an_editors_files_and_another_worktree_void_nothing() {
    let project = TestProject::new().after("git worktree add -q --detach nested");
    project.run_mode(APPROVED_PUBLISH).exits(3);
    project.gatefold("approve r").exits(0);
    project.shell("touch .README.swp README~ '#README#' nested/new");
    project.gatefold("resume r").exits(0);
}

#[test]
fn files_that_come_and_go_stop_nothing() {
    let project = TestProject::new();
    let churn = "while :; do for i in 1 2 3 4; do head -c 200000 /dev/urandom >$i.tmp; done; rm ./*.tmp; sleep 0.02; done";
    let _churn = Running::start(project.program("sh").args(["-c", churn]));
    project.run_mode("{ name = 'each', for_each = 'range(20)|list', concurrency = 1, run = 'date >>log', tools = 'write' }").exits(0);
}

const CIPHER: &str = "echo 'secret filter=rot diff=rot' >.gitattributes; git config filter.rot.clean 'tr a-z n-za-m'
    git config filter.rot.smudge 'tr a-z n-za-m'; git config diff.rot.textconv cat; git config diff.rot.cachetextconv true
    echo plain >secret; git add .; git commit -qm secret";

#[test]
fn a_filters_cipher_text_is_stored_and_its_plain_text_is_shown() {
    let project = TestProject::new().after(CIPHER);
    project
        .run_in_worktree(&writing("echo words >>secret", ""))
        .exits(0);
    project.gatefold("diff r").exits(0).says(" plain\n+words");
    let tree = project.events("call_ended")[0]["tree"]
        .as_str()
        .unwrap()
        .to_owned();
    let stored = format!(
        "git --git-dir .git/gatefold/snapshots/r cat-file blob {tree}:secret; git for-each-ref refs/notes"
    );
    assert_eq!(project.shell(&stored), "cynva\njbeqf\n");
}

#[test]
fn a_filter_that_fails_or_asks_the_terminal_stops_the_run() {
    let project = TestProject::new()
        .after(CIPHER)
        .after("git config filter.rot.clean 'read key </dev/tty'; echo words >>secret");
    project
        .run_mode("{ name = 'a', run = 'true' }")
        .exits(1)
        .says("clean filter 'rot' failed");
}

#[test]
fn a_folder_outside_git_that_is_too_large_is_refused_before_any_call() {
    let project = TestProject::without_git("plain");
    std::fs::File::create(project.root.join("data"))
        .unwrap()
        .set_len(3 << 30)
        .unwrap();
    project
        .run(&TASK)
        .exits(1)
        .says("name those that do not matter in a .gitignore");
    assert_eq!(project.calls().len(), 0);
    project.write(".gitignore", "data\n");
    project.gatefold("resume r").exits(0);
}
