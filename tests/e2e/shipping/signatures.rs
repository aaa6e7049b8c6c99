//! Signed commits, heads and approvals, with the real `ssh-keygen`.

use super::SIGNED_OFF;
use crate::test_project::*;

/// The keys `~/lead`, `~/author` and `~/stranger`. The project's `signers` has the first two.
fn with_keys() -> TestProject {
    let project = TestProject::without_git("project");
    project.shell(
        r#"for who in lead author stranger; do ssh-keygen -q -t ed25519 -N '' -f ~/$who; done
        for who in lead author; do printf '%s@example.invalid %s\r\n' $who "$(cat ~/$who.pub)"; done >signers"#,
    );
    project
}

#[test]
#[ignore = "needs ssh-keygen"]
fn a_commit_is_signed_as_git_would_sign_it() {
    let project = with_keys().committed();
    project.shell(
        "git config gpg.format ssh; git config user.signingKey '~/author'; git config commit.gpgSign true",
    );
    project.task(&["--branch=feature"]).exits(0);
    project.shell("git -c gpg.ssh.allowedSignersFile=signers verify-commit feature");
    project
        .shell(r#"git config gpg.ssh.allowedSignersFile signers; "$GATEFOLD" export r --sign >../run.jsonl"#);
    project
        .gatefold("verify ../run.jsonl")
        .exits(0)
        .says("is authentic")
        .says("the head, by author@example.invalid");
}

#[test]
#[ignore = "needs ssh-keygen"]
fn consistent_and_authentic_are_kept_apart() {
    let project = with_keys().committed();
    project.task(&[]).exits(0);
    project.run(&["run", "task", "g", "--id=other", AGENT]).exits(0);
    assert_eq!(
        project
            .gatefold("export r --sign")
            .exits(1)
            .says("no SSH signing key")
            .stdout,
        ""
    );
    project.shell(
        r#"for who in author stranger; do "$GATEFOLD" export r --sign=~/$who >../$who.jsonl; done
        "$GATEFOLD" export r >../unsigned.jsonl
        { "$GATEFOLD" export other; tail -n 1 ../author.jsonl; } >../copied.jsonl
        echo "author@example.invalid namespaces=\"git\" $(cat ~/author.pub)" >../only-git"#,
    );
    let verify = |file: &str, flags: &str| project.gatefold(&format!("verify ../{file}.jsonl --json{flags}"));
    assert_eq!(
        verify("author", " --allowed-signers=signers").exits(0).json()["authentic"],
        true
    );
    assert!(verify("author", "").exits(0).json()["authentic"].is_null());
    for (file, signers) in [
        ("stranger", "signers"),
        ("unsigned", "signers"),
        ("author", "../only-git"),
    ] {
        let answer = verify(file, &format!(" --allowed-signers={signers}"))
            .exits(1)
            .json();
        assert_eq!(
            (&answer["consistent"], &answer["authentic"]),
            (&true.into(), &false.into())
        );
    }
    verify("copied", "").exits(1).says("is not valid");
}

#[test]
#[ignore = "needs ssh-keygen"]
fn a_policys_approver_must_have_signed_the_approval_of_these_files() {
    let project = with_keys().hook("echo $GATEFOLD_RUN >by");
    project.write(
        "gatefold.toml",
        "[verify]\nallowed_signers = 'signers'\napprovers = ['lead@example.invalid']",
    );
    let project = project.committed().with_origin();
    let mode = project.mode(SIGNED_OFF);
    for (run, approving, sharing, code, words) in [
        (
            "good",
            "--sign=~/lead",
            "--sign=~/author",
            0,
            "`approved` in sign-off, by lead@example.invalid",
        ),
        (
            "named",
            "--as=lead@example.invalid",
            "--sign=~/author",
            1,
            "no approval",
        ),
        ("own", "--sign=~/author", "--sign=~/author", 1, "no approval"),
        (
            "unsigned",
            "--sign=~/lead",
            "--sign=~/stranger",
            1,
            "allowed signer",
        ),
    ] {
        project
            .run(&["run", &mode, "g", "--id", run, "--branch", run, AGENT])
            .exits(3);
        for command in [
            &["approve", run, approving][..],
            &["resume", run],
            &["share", run, sharing],
        ] {
            project.run(command).exits(0);
        }
        project.shell(&format!("git push -q origin {run}"));
        project
            .in_clone(&format!("gatefold verify --commit origin/{run}"))
            .exits(code)
            .says(words);
    }
}

#[test]
#[ignore = "needs ssh-keygen"]
fn the_signers_that_are_given_hold_besides_those_of_the_policy() {
    let project = with_keys();
    project.write("gatefold.toml", "[verify]\nallowed_signers = 'signers'");
    let project = project.committed().with_origin();
    project.task(&["--branch=feature"]).exits(0);
    project.shell("\"$GATEFOLD\" share r --sign=$HOME/lead && git push -q origin feature");
    project
        .in_clone("gatefold verify --commit origin/feature")
        .exits(0);
    project
        .in_clone("gatefold verify --commit origin/feature --allowed-signers /dev/null")
        .exits(1)
        .says("no record that an allowed signer");
}
