//! `verify --commit`, `share`, and exports with files.

use super::SIGNED_OFF;
use crate::test_project::*;

const MANUAL: &str = include_str!("../../../docs/proofs.md");

fn with_policy(policy: &str) -> TestProject {
    let project = TestProject::without_git("project");
    project.write("gatefold.toml", &format!("[verify]\n{policy}"));
    project.committed().with_origin()
}

#[test]
fn the_manuals_job_verifies_a_pull_request_in_a_fresh_clone_once_the_record_is_shared() {
    let project = with_policy("mode = 'task'\ncheck = 'test -e built.txt'");
    project.task(&["--branch=feature"]).exits(0);
    project.gatefold("continue r more --id=more").exits(0);
    let step = MANUAL
        .lines()
        .filter_map(|line| line.trim().strip_prefix("- run: "))
        .find(|step| step.starts_with("gatefold "));
    let job = format!(
        "HEAD_SHA=$(git rev-parse origin/feature) GITHUB_BASE_REF=main; {}",
        step.unwrap()
    );
    project.shell("git push -q --all origin && git push -q --mirror origin");
    project.in_clone(&job).exits(1).says("no run has passed");
    assert_eq!(
        project.shell(
            "git -C ../origin.git cat-file --batch-all-objects --batch | grep -ac 'loop/review says' || true"
        ),
        "0\n"
    );

    project.gatefold("share more").exits(0).says("run r.");
    project
        .in_clone(&format!("{job}; test ! -e .git/gatefold"))
        .exits(0)
        .says("policy is met")
        .says("every change since refs/remotes/origin/main");
    project.in_clone("git merge -q --squash origin/feature && git commit -qm squashed && gatefold verify --commit HEAD").exits(0);
}

#[test]
fn a_copied_message_or_record_proves_no_other_tree() {
    let project = TestProject::new().with_origin();
    project.task(&["--branch=feature"]).exits(0);
    project.gatefold("share r").exits(0);
    project.shell("git checkout -q -b forged feature && echo evil >>built.txt && git commit -qa --amend --no-edit && git push -q origin forged");
    project
        .gatefold("verify --commit forged --json")
        .exits(1)
        .says("\"passed\":false");
    project.shell("git -C ../origin.git update-ref refs/gatefold-records/$(git rev-parse forged^{tree})/x $(git ls-remote origin 'refs/gatefold-records/*' | cut -f1)");
    project
        .in_clone("gatefold verify --commit origin/forged")
        .exits(1)
        .says("is about other files");
}

#[test]
fn a_record_that_was_edited_proves_nothing() {
    let project = TestProject::new().with_origin();
    project.task(&["--branch=feature"]).exits(0);
    project.shell(
        r#"blob=$("$GATEFOLD" export r | sed 's/STATUS: blocking/STATUS: clean/' | git hash-object -w --stdin)
        record=$(git commit-tree -m m "$(printf '100644 blob %s\trun.jsonl\n' $blob | git mktree)")
        git push -q origin feature "$record:refs/gatefold-records/$(git rev-parse feature^{tree})/x""#,
    );
    project
        .in_clone("gatefold verify --commit origin/feature")
        .exits(1)
        .says("does not verify");
}

#[test]
fn the_policy_is_that_of_the_base_branch() {
    let project = with_policy("mode = 'task'\ncheck = 'test -e built.txt'");
    project.write("gatefold.toml", "");
    project.shell("git checkout -q -b lax && git commit -qam lax && git checkout -q main");
    project
        .task(&["--branch=unchecked", "--input=check=true"])
        .exits(0);
    project
        .gatefold("verify --commit unchecked")
        .exits(1)
        .says("no pass of the check");

    project.put_note(
        "hook.sh",
        "[ $GATEFOLD_ROLE != builder ] || echo $GATEFOLD_RUN >by",
    );
    project
        .run(&[
            "run",
            "loop",
            "g",
            "--branch=other-mode",
            "--input=check=test -e built.txt",
            AGENT,
        ])
        .exits(0);
    project
        .gatefold("verify --commit other-mode")
        .exits(1)
        .says("another mode");

    project
        .run(&[
            "run",
            "task",
            "g",
            "--branch=lax",
            "--input=check=test -e built.txt",
            AGENT,
        ])
        .exits(0);
    project
        .gatefold("verify --commit lax")
        .exits(1)
        .says("began from");
}

#[test]
fn a_policy_can_name_a_mode_of_the_projects_own() {
    let project = TestProject::without_git("project");
    project.write(
        "gatefold.toml",
        "\u{feff}mode_folders = ['ci/modes']\r\nverify.mode = 'own'\r\n",
    );
    project.write("ci/modes/own.toml", "format = 1\nname = 'own'\nphase = [{ name = 'b', agent = 'builder', prompt_file = '../p.md' }, { name = 't', run = 'true' }]");
    project.write("ci/p.md", "build");
    let project = project.committed().with_origin();
    project
        .run(&["run", "own", "g", "--id=r", "--branch=feature", AGENT])
        .exits(0);
    project.write("ci/p.md", "edited here");
    project
        .gatefold("verify --commit feature")
        .exits(0)
        .says("policy is met");
}

#[test]
fn a_commit_by_hand_is_proved_by_its_tree_and_one_without_a_verdict_is_not() {
    let project = TestProject::new();
    project.task(&[]).exits(0);
    project.shell("git add . && git commit -qm mine");
    project
        .gatefold("verify --commit HEAD --base HEAD~")
        .exits(0)
        .says("loop/review gave `clean`");
    project
        .run(&[
            "run",
            &project.mode("{ name = 'b', agent = 'builder', prompt = 'p' }"),
            "g",
            "--branch=ungated",
            AGENT,
        ])
        .exits(0);
    project
        .gatefold("verify --commit ungated")
        .exits(1)
        .says("has no verdict");
}

#[test]
fn an_export_with_files_can_be_diffed_applied_and_resumed_in_another_clone() {
    for flag in ["--worktree", "--sandbox=off", "--branch=feature"] {
        let project = TestProject::new().with_origin();
        project
            .run(&["run", &project.mode(SIGNED_OFF), "g", "--id=r", flag, AGENT])
            .exits(3);
        project.shell(r#""$GATEFOLD" export r --files >../run.jsonl"#);
        project
            .in_clone("gatefold import ../run.jsonl && gatefold diff r")
            .exits(0)
            .says("+build 1");
        project.in_clone("gatefold import ../run.jsonl && gatefold apply r && cat built.txt && gatefold approve r && gatefold resume r --here").exits(0).says("completed");
        assert_eq!(project.calls().len(), 1);
        if flag == "--branch=feature" {
            project.shell(r#"cd ../clone && "$GATEFOLD" verify --commit feature"#);
        }
    }
}

#[test]
fn files_with_a_credential_are_not_exported_and_files_without_their_commit_are_not_imported() {
    let project = TestProject::new().with_origin();
    project.write(".env", "KEY=1");
    project.task(&["--worktree"]).exits(0);
    assert_eq!(
        project.gatefold("export r --files").exits(1).says(".env").stdout,
        ""
    );

    project.shell("rm .env; touch later; git add later; git commit -qm unpushed");
    project
        .run(&["run", "task", "g", "--id=later", "--worktree", AGENT])
        .exits(0);
    project.shell(r#""$GATEFOLD" export later --files >../run.jsonl"#);
    project
        .in_clone("gatefold import ../run.jsonl || gatefold status later")
        .exits(1)
        .says("need the commit")
        .says("there is no run");
}

#[test]
fn a_tag_with_the_name_of_the_base_is_refused() {
    let project = with_policy("mode = 'task'");
    project.shell("git checkout -qb feature && touch unreviewed && git add . && git commit -qm x && git checkout -q main");
    project.task(&["--branch=feature"]).exits(0);
    project.shell("git tag origin/main feature");
    project
        .gatefold("verify --commit feature --base origin/main")
        .exits(1)
        .says("refs/tags/origin/main");
}

#[test]
fn a_file_that_stays_out_of_the_commit_does_not_answer_an_objection_to_the_rest() {
    let project =
        TestProject::new().hook("[ $GATEFOLD_PHASE != fix ] || { echo A=1 >.env; echo done; exit; }");
    let mode = project.mode(
        "{ name = 'build', agent = 'builder', prompt = 'p' }, { name = 'test', run = 'false', on.fail = 'fix' }, \
         { name = 'fix', agent = 'builder', prompt = 'p' }, { name = 'lint', run = 'true' }",
    );
    let refusal = "just the files that test objects to";
    project
        .run(&["run", &mode, "g", "--branch=b", AGENT])
        .exits(3)
        .says(refusal);
    project
        .run(&["run", &mode, "g", "--worktree", "--id=r", AGENT])
        .exits(0);
    project.gatefold("apply r --branch b").exits(1).says(refusal);
    assert_eq!(project.shell("git branch --list b"), "");
}

#[test]
fn the_proof_and_the_summary_name_a_review_that_saw_only_earlier_files() {
    let project = TestProject::new();
    let mode = project.mode(
        "{ name = 'loop', mode = 'build-review' }, { name = 'tidy', run = 'echo more >added', tools = 'write' }",
    );
    project
        .run(&["run", &mode, "g", "--branch=b", "--id=r", AGENT])
        .exits(3);
    project.gatefold("retry r").exits(0);
    project.gatefold("resume r").exits(0);
    let proof = project.gatefold("verify --commit b").exits(0);
    proof.says("earlier    loop/review gave `clean` on other files");
    project
        .gatefold("summary r")
        .says("gave `clean`. The files have changed since.");
}
