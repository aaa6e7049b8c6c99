//! `apply` adds only the run's change.

use super::*;

fn after_run(before: &str, command: &str) -> TestProject {
    let project = TestProject::new()
        .after("seq 20 >lines; git add .; git commit -qm lines")
        .after(before);
    project.run_in_worktree(&writing(command, "")).exits(0);
    project
}

#[test]
fn uncommitted_work_that_the_builder_tidied_away_stays() {
    for tidy in [
        "git checkout -q .; git clean -qfd",
        "git stash -qu",
        "git reset -q --hard; rm thesis",
    ] {
        let project = after_run(
            "echo mine >>lines; echo draft >thesis; rm README",
            &format!("{tidy}; seq 0 20 >lines"),
        );
        project
            .gatefold("diff r --stat")
            .exits(0)
            .says("1 file changed, 1 insertion(+)\n");
        project
            .gatefold("apply r")
            .exits(0)
            .says("removed it from its own copy of README, lines, thesis");
        assert_eq!(project.read("lines"), project.shell("seq 0 20; echo mine"));
        project.shell("test -e thesis && test ! -e README");
    }
}

#[test]
fn the_builder_may_rewrite_uncommitted_lines_but_writing_over_them_is_a_conflict() {
    let mine = "printf 'one\\ntwo\\nthree\\n' | tee draft >>lines";
    let project = after_run(
        mine,
        "for f in lines draft; do sed s/two/2nd/ $f >new; mv new $f; done",
    );
    project.gatefold("apply r").exits(0);
    assert_eq!(
        project.shell("tail -n 3 lines; cat draft"),
        "one\n2nd\nthree\n".repeat(2)
    );

    let project = after_run(mine, "git checkout -q .; echo theirs | tee draft >>lines");
    project
        .gatefold("apply r")
        .exits(1)
        .says("both changed draft, lines");
}

#[test]
fn work_that_a_builder_removed_in_place_is_put_back_and_outlasts_the_run() {
    let tidied = || {
        let project = TestProject::new().after("echo mine >>README; echo draft >thesis");
        let ran = project.run_mode(&writing(
            "git checkout -q .; git clean -qfd; echo new >feature",
            "",
        ));
        ran.exits(0)
            .says("removed uncommitted work of yours from README, thesis");
        project
    };
    let project = tidied();
    project.gatefold("apply r").exits(0);
    assert_eq!(
        project.shell("cat README thesis feature"),
        "A sample.\nmine\ndraft\nnew\n"
    );
    assert!(project.shell("ls -l thesis").starts_with("-rw-------"));
    let project = tidied();
    project.gatefold("delete r").exits(0).says("trash");
    assert_eq!(project.in_trash("thesis"), "draft\n");
}

#[test]
fn a_second_apply_changes_nothing_unless_the_first_was_undone() {
    let project = after_run("true", "echo theirs >README");
    project.write("README", "mine\n");
    project.gatefold("apply r --with-conflicts").exits(1);
    project
        .gatefold("apply r --with-conflicts")
        .exits(0)
        .says("applied already");
    assert_eq!(project.read("README").matches("<<<<<<<").count(), 1);
    project.shell("git checkout -q README");
    project.gatefold("apply r --again").exits(0);
    project.shell("git checkout -q README");
    project.gatefold("apply r").exits(0);
    assert_eq!(project.read("README"), "theirs\n");
    assert_eq!(project.events("apply_ended").len(), 3);
    project.gatefold("verify r").exits(0);
}

/// Starts an apply that renames many files, and returns once it has begun to.
fn applying_many(edit: &str) -> (TestProject, Running) {
    let many = "mkdir old; for i in $(seq 1000); do echo $i >old/$i; done; seq 20 >z; git add .; git commit -qm many";
    let project = after_run(many, "mv old new; seq 21 >z");
    project.shell(edit);
    let mut apply = project.start(&["apply", "r", "--with-conflicts"]);
    while project.root.join("old/1").exists() && apply.child().try_wait().unwrap().is_none() {}
    (project, apply)
}

#[test]
fn one_that_was_killed_is_finished_by_the_next() {
    let (project, apply) = applying_many("echo mine >>z");
    apply.kill();
    let had_ended = !project.events("apply_ended").is_empty();
    let finished = project.gatefold("apply r");
    assert!(had_ended || finished.exits(1).stderr.contains("conflicts in z"));
    assert_eq!(project.shell("test ! -e old; ls new | wc -l").trim(), "1000");
}

#[test]
fn a_file_that_is_saved_meanwhile_is_not_overwritten() {
    let (project, mut apply) = applying_many("true");
    apply.signal(rustix::process::Signal::STOP);
    project.shell("(echo mine; cat z) >saved; mv saved z");
    apply.signal(rustix::process::Signal::CONT);
    apply.finish();
    project.gatefold("apply r").exits(0);
    assert_eq!(project.read("z"), project.shell("echo mine; seq 21"));
}

#[test]
fn what_a_clean_filter_drops_is_not_erased() {
    let filter =
        "git config filter.strip.clean 'grep -v output || true'; echo 'lines filter=strip' >.gitattributes";
    let project = after_run(&format!("{filter}; echo output >>lines"), "seq 0 20 >lines");
    project
        .gatefold("apply r")
        .exits(1)
        .says("a git filter hides part of lines");
    assert!(project.read("lines").ends_with("output\n"));
    project.gatefold("apply r --force").exits(0);
    assert!(project.read("lines").starts_with("0\n") && project.in_trash("lines").ends_with("output\n"));
}

#[test]
fn it_is_right_in_a_sparse_checkout() {
    let sparse = "mkdir in out; echo a | tee in/f out/f >out/g; git add .; git commit -qm two
                  git sparse-checkout set in; mkdir loose; echo mine >loose/f";
    let project = after_run(
        sparse,
        "cp loose/f in/seen; test ! -e out; mkdir out; echo b >out/f",
    );
    project.gatefold("apply r").exits(0).says("2 files changed");
    assert_eq!(project.shell("cat in/seen out/f; ls out"), "mine\nb\nf\n");
}

#[test]
fn it_is_refused_where_the_runs_files_are_not() {
    let (project, elsewhere) = (after_run("true", "echo new >feature"), TestProject::new());
    elsewhere.put_note("r.jsonl", &project.gatefold("export r").stdout);
    elsewhere.gatefold("import ../notes/r.jsonl").exits(0);
    elsewhere.gatefold("apply r").exits(1).says("are not here");
}

#[test]
fn apply_names_the_ignored_data_that_an_agent_has_written() {
    let project = TestProject::new()
        .after("echo data/ >.gitignore")
        .hook("sleep 0.05; mkdir data; echo 1,2 >data/rows.csv");
    project
        .run_in_worktree("{ name = 'build', agent = 'builder', prompt = 'p' }")
        .exits(0);
    project.gatefold("apply r").exits(0).says("data/rows.csv");
}

#[test]
fn a_new_source_file_that_git_ignores_is_named_to_the_reviewer_and_by_apply() {
    let project = TestProject::new().after("printf 'lib/\\nnode_modules\\n' >.gitignore");
    let build = writing(
        "mkdir -p web/lib node_modules; touch web/lib/util.sh node_modules/x.js main.sh",
        "",
    );
    project
        .run_in_worktree(&format!(
            "{build}, {{ name = 'review', agent = 'r', tools = 'read', prompt = 'p' }}"
        ))
        .exits(0);
    let diff = project.read(&format!("{WORKTREE}/.gatefold/runs/r/.changes.diff"));
    assert!(
        diff.contains("web/lib/util.sh") && !diff.contains("x.js"),
        "{diff}"
    );
    project
        .gatefold("apply r")
        .exits(0)
        .says("only in the worktree: web/lib/util.sh\n");
}

#[test]
fn edits_in_a_submodule_and_outside_git_are_shown_and_applied() {
    let with_submodule = TestProject::new()
        .with_submodule()
        .after("git config submodule.recurse true");
    for project in [
        with_submodule,
        TestProject::without_git("plain").after("mkdir part; echo good >part/f"),
    ] {
        project
            .run_in_worktree(&writing("echo better >>part/f", ""))
            .exits(0);
        project.gatefold("diff r").exits(0).says(" good\n+better");
        project.gatefold("apply r").exits(0).says("1 file changed");
        assert_eq!(project.read("part/f"), "good\nbetter\n");
        project.gatefold("delete r").exits(0);
    }
}

#[test]
fn a_merge_driver_drops_nothing() {
    let project = after_run(
        "git config merge.ours.driver true; echo 'lines merge=ours' >.gitattributes",
        "seq 21 >lines",
    );
    project.shell("seq 0 20 >lines");
    project.gatefold("apply r").exits(0);
    assert_eq!(project.read("lines"), project.shell("seq 0 21"));
}

#[test]
fn resolving_a_conflict_is_the_runs_change() {
    let project = after_run(
        "printf '<<<<<<< a\\none\\n=======\\ntwo\\n>>>>>>> b\\n' >README",
        "echo two >README",
    );
    project.gatefold("apply r").exits(0);
    assert_eq!(project.read("README"), "two\n");
}
