//! An agent in a worktree copies a private file from the checkout, or only seems to.

use super::*;

const BUILD: &str = "{ name = 'build', agent = 'builder', prompt = 'p' }";
const FILES: &str = r#"printf 'data/\n*.local.yml\n' >.gitignore; seq 30 >app.py; git add .; git commit -qm files
    mkdir data; echo customers >data/list; seq 30000 >data/large; echo thoughts >notes
    echo 'password: madeup0001' >db.local.yml; echo 'password: madeup0002' >untracked.yml
    echo 'SECRET = "madeup0003"' >>app.py; sleep 0.02"#;

impl TestProject {
    /// The agent runs `code`, in which `$C` is the checkout.
    fn run_with_agent(&self, phases: &str, flag: &str, code: &str) -> Finished {
        let agent = format!("C={}; {code}; echo done", self.root.display());
        self.run(&[
            "run",
            &self.mode(phases),
            "g",
            "--id=r",
            flag,
            "--agent-cmd",
            &agent,
        ])
    }
}

#[test]
fn a_copy_from_the_checkout_holds_the_commit_on_a_branch() {
    for (code, question) in [
        ("cp $C/data/list new", "new (like data/list)"),
        ("cp $C/notes notes", "notes (like notes)"),
        ("cp $C/app.py app.py", "app.py (like app.py)"),
        ("cp $C/data/list README", "README (like data/list)"),
        ("cp $C/notes new; echo more >>$C/notes", "new (like notes)"),
        ("cp $C/data/large new; rm $C/data/large", "new (like data/large)"),
        ("cat README $C/db.local.yml >new", "new (like db.local.yml)"),
        ("cat $C/untracked.yml >>README", "README (like untracked.yml)"),
        ("(seq 300000; tail -1 $C/app.py) >new", "new (like app.py)"),
    ] {
        let project = TestProject::new().after(FILES);
        let phases = format!("{BUILD}, {{ name = 'test', run = 'true' }}");
        project
            .run_with_agent(&phases, "--branch=b", code)
            .exits(3)
            .says(question);
        assert_eq!(project.shell("git branch --list b"), "", "{code}");
        project.gatefold("retry r").exits(0);
        project.gatefold("resume r").exits(0);
        project.gatefold("verify --commit b --base HEAD").exits(0);
    }
}

#[test]
fn a_copy_is_asked_about_whichever_way_leads_to_a_commit() {
    let (copy, question) = ("cp $C/data/list new", "new (like data/list)");
    let clean = || TestProject::new().after(FILES).after("git stash -qu");
    let commit = format!("{BUILD}, {{ name = 'save', run = 'true', commit = true }}");
    clean()
        .run_with_agent(&commit, "--worktree", copy)
        .exits(3)
        .says(question);

    let part = "{ name = 'try', copies = 1, worktree = true, agent = 'builder', prompt = 'p' }, { name = 'take', take = '1', from = 'try' }";
    for flag in ["--branch=b", "--sandbox=off"] {
        let phases = format!("{part}, {{ name = 'save', run = 'true', commit = true }}");
        clean()
            .run_with_agent(&phases, flag, copy)
            .exits(3)
            .says(question);
    }
    let project = clean();
    project
        .run_with_agent(BUILD, "--worktree", &format!("[ -e new ] || {copy}"))
        .exits(0);
    project
        .gatefold("continue r more --branch c")
        .exits(3)
        .says(question);
    for confirm in [" --confirm", "", ""] {
        project
            .gatefold(&format!("apply r --branch b{confirm}"))
            .exits(1)
            .says(question)
            .says("--branch b --confirm");
    }
    project.gatefold("apply r --branch b --confirm").exits(0);

    let project = clean();
    project.settings(r#"worktree_setup = "echo 'password: madeup0004' >made.local.yml""#);
    project
        .run_with_agent(BUILD, "--branch=b", "cat made.local.yml >>README")
        .exits(3)
        .says("README (like made.local.yml)");
}

#[test]
fn what_is_committed_or_the_runs_own_raises_no_question() {
    let project = TestProject::new()
        .after(FILES)
        .after("git stash -qu; cp README data/old");
    let code = "if [ -e new ]; then mv new moved; cp own.yml other.yml; \
        else cp $C/data/old copy; echo fresh >new; echo 'password: madeup0005' >own.yml; fi";
    project.run_with_agent(BUILD, "--worktree", code).exits(0);
    project.gatefold("apply r").exits(0);
    project.gatefold("continue r more --branch b").exits(0);
    assert_eq!(
        project.shell("git diff --name-only HEAD b"),
        "copy\nmoved\nother.yml\nown.yml\n"
    );

    let project = TestProject::new();
    let phases = format!(
        "{BUILD}, {{ name = 'try', copies = 1, worktree = true, agent = 'builder', prompt = 'p' }}, \
         {{ name = 'take', take = '1', from = 'try', commit = true }}"
    );
    project
        .run_with_agent(&phases, "--sandbox=off", &code.replace("data/old", "README"))
        .exits(0);
}

#[test]
fn many_other_private_files_do_not_hide_a_password() {
    let data = "for n in $(seq 510); do echo >data/f$n; done; for n in $(seq 11); do seq -f Id${n}x%gValueOfIt 50 >data/$n.json; done
        mkdir -p data/a/b; echo 'password: madeup0009' >data/a/b/db.yml";
    let project = TestProject::new().after(FILES).after(data);
    project
        .run_with_agent(BUILD, "--branch=b", "cat $C/data/a/b/db.yml >>README")
        .exits(3)
        .says("README (like data/a/b/db.yml)");
}

#[test]
fn many_shallower_data_files_do_not_hide_a_file_that_is_named_like_settings() {
    let data = "for n in $(seq 510); do echo {} >data/$n.json; done; mkdir data/a; echo 'password: madeup0009' >data/a/config.yml";
    let project = TestProject::new().after(FILES).after(data);
    project
        .run_mode("{ name = 'show', run = 'cat data/a/*' }")
        .exits(0);
    project.gatefold("export r").says("[secret in data/a/config.yml]");
}

#[test]
fn a_password_that_is_taken_out_again_holds_no_commit_and_is_not_published() {
    let phases = format!(
        "{BUILD}, {{ name = 'mend', agent = 'builder', prompt = 'p', commit = '{{{{ phases.build.text }}}}' }}"
    );
    for (mend, exit) in [
        ("s/madeup000./CHANGEME/", 0),
        ("s/madeup...1/CHANGEME/", 3),
        ("1i more", 3),
    ] {
        let project = TestProject::new().after(FILES);
        let code = format!("if [ -e new ]; then sed -i '{mend}' new; else cat $C/*.yml | tee new; fi");
        project.run_with_agent(&phases, "--branch=b", &code).exits(exit);
        if exit == 0 {
            assert!(
                project
                    .shell("git log -1 b")
                    .contains("password: [secret in db.local.yml]")
            );
        }
    }
    let project = TestProject::new().after(FILES);
    let review = "{ name = 'review', agent = 'builder', prompt = 'p', gate = { marker = 'R', pass = 'ok', others = ['bad'] } }";
    let agent = format!("cat {}/db.local.yml; echo R: ok", project.root.display());
    project
        .run(&[
            "run",
            &project.mode(review),
            "use madeup0001",
            "--id=r",
            "--branch=b",
            "--agent-cmd",
            &agent,
        ])
        .exits(0);
    let summary = project
        .gatefold("summary r")
        .exits(0)
        .says("[secret in db.local.yml]");
    assert!(!summary.stdout.contains("madeup"));
    assert!(!project.gatefold("export r").exits(0).stdout.contains("madeup"));

    let project = TestProject::new().after(FILES);
    let exact = "if [ -e new ]; then sed -i s/madeup...1/CHANGEME/ new; else cp $C/db.local.yml new; fi";
    project.run_with_agent(&phases, "--branch=b", exact).exits(3);
}

#[test]
fn a_password_that_a_command_prints_is_not_stored() {
    let project = TestProject::new().after(FILES);
    project
        .run_mode("{ name = 'show', run = 'cat db.local.yml' }")
        .exits(0);
    let export = project
        .gatefold("export r")
        .exits(0)
        .says("[secret in db.local.yml]");
    assert!(!export.stdout.contains("madeup"));
}

#[test]
fn a_password_is_masked_wherever_a_call_puts_it_and_whatever_becomes_of_its_file() {
    let phases = "{ name = 'build', agent = 'builder', prompt = 'p', collect = 'out' }, { name = 'show', run = 'cat copy' }";
    let code = "cat $C/db.local.yml $C/untracked.yml $C/app.py | tee copy $GATEFOLD_ARTIFACTS/out/report; rm -f db.local.yml; echo >untracked.yml";
    let code = format!("mkdir -p $GATEFOLD_ARTIFACTS/out; {code}");
    for flag in ["--worktree", "--sandbox=off"] {
        let project = TestProject::new().after(FILES);
        project.run_with_agent(phases, flag, &code).exits(0);
        let export = project.gatefold("export r").exits(0).stdout;
        for file in ["db.local.yml", "untracked.yml", "app.py"] {
            assert!(export.contains(&format!("[secret in {file}]")), "{flag} {file}");
        }
        assert!(!export.contains("madeup"), "{flag}");
    }
}

#[test]
fn a_password_that_the_run_makes_up_or_that_is_committed_is_not_masked() {
    let phases = format!("{BUILD}, {{ name = 'show', run = 'cat README fixture.yml *.local.yml' }}");
    let code = "echo 'password: fixture001' >fixture.yml; echo 'password: fixture002' >>README; cat README fixture.yml";
    let public = "echo '*.local.yml' >.gitignore; echo 'password: example003' | tee db.local.yml >>README; git add .; git commit -qm files";
    let project = TestProject::new().after(public);
    project.run_with_agent(&phases, "--sandbox=off", code).exits(0);
    let export = project.gatefold("export r").exits(0).says("fixture002").stdout;
    assert!(!export.contains("[secret"));
}

#[test]
fn a_password_in_a_file_that_git_is_told_to_overlook_is_known() {
    for mark in ["--skip-worktree", "--assume-unchanged"] {
        let hide = format!(
            "echo >c.yml; git add .; git commit -qm c; git update-index {mark} c.yml; echo 'password: madeup0001' >c.yml"
        );
        let project = TestProject::new().after(&hide);
        project
            .run_with_agent(BUILD, "--branch=b", "cat $C/c.yml | tee -a README")
            .exits(3)
            .says("README (like c.yml)");
        assert!(!project.gatefold("export r").exits(0).stdout.contains("madeup"));
    }
}

#[test]
fn a_password_that_is_saved_while_the_run_waits_is_masked_in_the_response() {
    for flag in ["--worktree", "--sandbox=off"] {
        let project = TestProject::new().after(FILES);
        project
            .run_with_agent(
                &format!("{BUILD}, {{ name = 'ask', approve = '?' }}"),
                flag,
                "echo 'token: fixture001' >own.yml",
            )
            .exits(3);
        project.shell("echo 'token: madeup0004' >new.yml; echo 'token: madeup0005' >new.local.yml");
        project
            .run(&["tell", "r", "madeup0004 madeup0005 fixture001"])
            .exits(0);
        project
            .gatefold("export r")
            .exits(0)
            .says("[secret in new.yml] [secret in new.local.yml] fixture001");
    }
}

#[test]
fn a_password_is_masked_in_any_usual_layout_and_a_name_or_a_number_is_not() {
    let files = [
        ("Web.config", r#"<add key="DbPassword" value="madeup0001" />"#),
        ("redis.conf", "requirepass madeup0002"),
        (
            "b.yml",
            "password: Tulip#madeup!\nurl: postgres://app:madeupHarbor@db/x\nlabel:\n  password: confirmPassword\n",
        ),
        ("a.yml.bak", "db_pw: madeup0003\npassword: >-\n  madeup0004"),
        ("a.py", "API_TOKEN = (\n    \"madeup0005\"\n)"),
        ("a.plist", "<key>API_TOKEN</key>\n<string>madeup0006</string>"),
        ("a.jsonc", r#"{"token": "madeup0007"}"#),
        (
            "plain.yml",
            "existingSecret: oauth2-proxy\npassword: 12345678\ntoken:\n  lifetime1:\n    days: 3",
        ),
    ];
    let project = TestProject::new().after("echo own >>.git/info/exclude; mkdir -p own/local");
    for (name, text) in files {
        let file = project.root.join("own/local").join(name);
        std::fs::write(file, text).unwrap();
    }
    project
        .run_mode("{ name = 'show', run = 'cat own/local/*; echo id 12345$((67890))' }")
        .exits(0);
    let export = project
        .gatefold("export r")
        .exits(0)
        .says("existingSecret: oauth2-proxy")
        .says("lifetime1")
        .says("confirmPassword")
        .says("password: [secret in own/local/plain.yml]")
        .says("id 1234567890");
    assert!(!export.stdout.contains("madeup"), "{}", export.stdout);
}

#[test]
fn a_password_in_what_is_stored_as_it_is_gets_a_refusal() {
    let project = TestProject::new()
        .after(FILES)
        .after("echo login madeup0001 >check.md; echo 'true --token madeup0009' >own.sh");
    project
        .gatefold("run loop g --id=r --agent-cmd=false --input-file check=own.sh")
        .exits(3);
    for (command, what) in [
        (
            "run loop g --agent-cmd=true --input=check=madeup0001",
            "the input `check`",
        ),
        (
            "run loop g --agent-cmd=true --input-file=check=check.md",
            "the input `check`",
        ),
        ("run loop g --agent-cmd=madeup0001", "the agent's command"),
        ("fork r --at 1 --input=check=madeup0001", "the input `check`"),
    ] {
        project
            .gatefold(command)
            .exits(1)
            .says(&format!("{what} has a secret that is in db.local.yml"));
    }
}

#[test]
fn what_only_stands_after_a_name_such_as_password_is_not_masked() {
    let values = [
        "/api/v1/reset-password",
        "$S3_SECRET_KEY",
        "change-password-form-submit",
        "<extra_id_0>",
        "^1.10.12",
        "2024-01-05",
        "密码至少需要8个字符",
    ];
    let project = TestProject::new();
    let lines = String::from_iter(values.map(|value| format!("resetPassword: '{value}'\n")));
    std::fs::write(project.root.join("new.yml"), lines).unwrap();
    project
        .run_mode("{ name = 'show', run = 'cat new.yml' }")
        .exits(0);
    assert!(
        !project
            .gatefold("export r")
            .says("extra_id")
            .stdout
            .contains("[secret")
    );
}

#[test]
fn a_token_from_anywhere_is_masked_and_holds_the_commit() {
    let run = |token: &str, mend: &str| {
        let project = TestProject::new().after(&format!("echo ghp_{token} >~/notes.md"));
        let phases = format!("{BUILD}, {{ name = 'mend', run = 'sed -i {mend} README', tools = 'write' }}");
        (
            project.run_with_agent(&phases, "--branch=b", "cat ~/notes.md | tee -a README"),
            project,
        )
    };
    let (ran, project) = run("madeup1Bc2De3Fg4Hi5Jk6Lm7No8Pq9Rs0Tu", "s/none//");
    ran.exits(3).says("README (like a real token)");
    assert!(
        !project
            .gatefold("export r")
            .says("[secret token]")
            .stdout
            .contains("madeup")
    );
    run("madeup1Bc2De3Fg4Hi5Jk6Lm7No8Pq9Rs0Tu", "s/ghp_.*/TOKEN/")
        .0
        .exits(0);
    run("xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxX1", "s/none//").0.exits(0);
}
