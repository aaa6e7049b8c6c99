//! A commit has only the run's change.

use super::*;

const COMMIT: &str = "commit = true";

fn committed(project: &TestProject, folder: &str) -> String {
    project.shell(&format!(
        "cd {folder}; git fsck --no-dangling >&2 && git show --name-only --format="
    ))
}

#[test]
fn nothing_that_was_there_before_and_no_credential_is_in_it() {
    let before = "echo shared >conf; git add conf; git commit -qm conf; git update-index --skip-worktree conf
                  echo private >conf; echo diary >notes; echo plans >draft; git worktree add -q --detach nested";
    let build = "echo f >feature; echo more >>notes; mv draft moved; echo more >>moved; echo A=1 | tee .env >.env.example
                 git mv app server; rm -f .gitignore";
    let ignored = "mkdir app; seq 9 >app/main; git add app; git commit -qm app; echo 'app/*.yml' >.gitignore
                   echo hidden >app/config.yml; seq 30 >draft";
    let project = TestProject::new().after(before).after(ignored);
    project
        .run_mode(&writing(build, COMMIT))
        .exits(0)
        .says("or credentials: .env, moved, notes, server/config.yml");
    assert_eq!(committed(&project, "."), ".env.example\nfeature\nserver/main\n");
    assert_eq!(
        project.shell("git diff --cached --name-only; git ls-files -v conf; cat conf"),
        "S conf\nprivate\n"
    );
}

#[test]
fn a_tracked_file_is_in_it_under_a_new_name_and_back_under_its_old_one() {
    let files = "seq 20 >old; git add .; git commit -qm old";
    for build in [
        "mv old new; echo shim >old",
        "mv old new; echo shim >old; echo more >>new",
    ] {
        let project = TestProject::new().after(files);
        project.run_mode(&writing(build, COMMIT)).exits(0);
        assert_eq!(committed(&project, "."), "new\nold\n");
    }
    let project = TestProject::new().after(files);
    let back = writing("mv new old; echo more >>old", COMMIT).replace("build", "back");
    project
        .run_mode(&format!("{}, {back}", writing("mv old new", COMMIT)))
        .exits(0);
    assert_eq!(project.shell("git status --short"), "");
}

#[test]
fn uncommitted_changes_refuse_it_at_the_start_and_a_worktree_begins_without_them() {
    let project = TestProject::new().after("echo mine >>README; echo diary >notes");
    let phases = writing("ls >feature; echo theirs >>README", COMMIT);
    project
        .run_mode(&phases)
        .exits(1)
        .says("uncommitted changes in README")
        .says("--worktree");
    project.gatefold("runs").says("no runs");
    project.run_in_worktree(&phases).exits(0).says("begins at HEAD");
    assert_eq!(
        project.shell(&format!("git -C {WORKTREE} show HEAD:README HEAD:feature")),
        "A sample.\ntheirs\nREADME\nfeature\n"
    );
}

/// The run changes the end of `lines`, waits while the user does `edit`, and then commits.
fn with_edit_between(edit: &str) -> (TestProject, Finished) {
    let project = TestProject::new().after("seq 20 >lines; git add .; git commit -qm lines");
    let last = "{ name = 'ok', approve = '?' }, { name = 'last', run = 'true', commit = true }";
    project
        .run_mode(&format!("{}, {last}", writing("seq 21 >lines", "")))
        .exits(3);
    project.shell(edit);
    project.gatefold("approve r").exits(0);
    let ran = project.gatefold("resume r");
    (project, ran)
}

#[test]
fn what_the_user_does_while_the_run_waits_stays_theirs() {
    let (project, ran) = with_edit_between("seq 0 21 >lines; echo mine >notes; git add notes");
    ran.exits(0);
    assert_eq!(project.shell("git show HEAD:lines"), project.shell("seq 21"));
    assert_eq!(project.shell("git status --short"), " M lines\nA  notes\n");
    project
        .gatefold("diff r --stat")
        .says("1 file changed, 1 insertion(+)\n");
}

#[test]
fn an_edit_of_the_runs_own_lines_is_for_the_user_to_commit() {
    let (project, ran) = with_edit_between("(seq 20; echo mine) >lines");
    ran.exits(3).says("lines has an edit of yours");
    project.shell("git commit -qam mine");
    project.gatefold("retry r").exits(0);
    project.gatefold("resume r").exits(0);
}

#[test]
fn a_file_with_the_users_edit_is_not_committed_under_a_new_name_while_the_old_one_is_restored() {
    let project = TestProject::new().after("seq 20 >lines; git add .; git commit -qm lines");
    let build = writing("mv lines moved; git checkout -q .", COMMIT);
    project
        .run_mode(&format!(
            "{{ name = 'first', run = 'true' }}, {{ name = 'ok', approve = '?' }}, {build}"
        ))
        .exits(3);
    project.shell("echo mine >>lines");
    project.gatefold("approve r").exits(0);
    project
        .gatefold("resume r")
        .exits(3)
        .says("moved has an edit of yours");
}

#[test]
fn what_was_only_staged_goes_to_the_trash() {
    let (project, ran) = with_edit_between("echo only-staged >lines; git add lines; seq 21 >lines");
    ran.exits(0);
    assert_eq!(project.in_trash("lines"), "only-staged\n");
}

#[test]
fn a_submodule_is_committed_as_its_own_commit() {
    let project = TestProject::new().with_submodule();
    project
        .run_mode(&writing("echo better >part/f; echo f >feature", COMMIT))
        .exits(3)
        .says("commit them in there");
    project.shell("git -C part commit -qam better");
    project.gatefold("retry r").exits(0);
    project.gatefold("resume r").exits(0);
    assert_eq!(
        committed(&project, ".") + &project.shell("git status --short"),
        "feature\npart\n"
    );
}

#[test]
fn a_source_file_with_a_secret_holds_it_up() {
    let mut project = TestProject::new();
    project.environment.extend([
        ("API_KEY", "made-up-0001".into()),
        ("AWS_SECRET_REGION", "us-east-1".into()),
    ]);
    let build = writing("echo $AWS_SECRET_REGION >a; echo $API_KEY >b", COMMIT);
    project
        .run_mode(&build)
        .exits(3)
        .says("b now has the value of API_KEY");
}

#[test]
fn the_user_may_commit_to_the_same_files_between_two_commits() {
    let project = TestProject::new().after("seq 20 >lines; git add .; git commit -qm lines");
    let second = "{ name = 'second', run = 'echo 22 | tee -a new >>lines', tools = 'write', commit = true }";
    project
        .run_mode(&format!(
            "{}, {{ name = 'ok', approve = '?' }}, {second}",
            writing("seq 21 >lines; echo a >new", COMMIT)
        ))
        .exits(3);
    project.shell("seq 0 21 >lines; echo mine >new; git commit -qam mine");
    project.gatefold("approve r").exits(0);
    project.gatefold("resume r").exits(0);
    assert_eq!(
        project.shell("git status --short; git show HEAD:new"),
        "mine\n22\n"
    );
}

#[test]
fn a_submodules_commit_outlasts_the_worktree() {
    let project = TestProject::new().with_submodule();
    project
        .run_in_worktree(&writing(
            "echo better >part/f; git -C part commit -qam better",
            COMMIT,
        ))
        .exits(0);
    let commit = project.shell(&format!("git -C {WORKTREE} rev-parse HEAD:part"));
    project
        .gatefold("apply r")
        .exits(0)
        .says("at another commit: part");
    project.shell(&format!("git -C part cat-file -e {commit}"));
}
