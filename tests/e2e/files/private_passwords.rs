//! A password in one of the user's uncommitted or ignored files stays out of what a run stores.

use super::worktree_copies::{BUILD, FILES};
use super::*;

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
        ("pgpass.conf", "db:5432:app:app:madeup0008"),
        ("a.ipynb", r#"{"source": ["password = \"madeup0009\"\n"]}"#),
        ("a.tfstate", r#"{"password": "madeup0010"}"#),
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
        .after("echo login madeup0001 >check.md; echo 'true --token madeup0009' >own.sh")
        .after("echo true madeup0001 >local.yml; echo 'true madeup0001 --token a-longer-madeup0008' >two.sh");
    project.put_note(
        "login.toml",
        "format = 1\nname = 'm'\nphase = [{ name = 'login', run = 'true madeup0001' }]",
    );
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
        (
            "run loop g --agent-cmd=true --input-file=check=local.yml",
            "the input `check`",
        ),
        (
            "run loop g --agent-cmd=true --input-file=check=two.sh",
            "the input `check`",
        ),
        ("run ../notes/login.toml g", "the mode"),
        ("resume r --mode ../notes/login.toml", "the mode"),
        ("run loop g --agent-cmd=madeup0001", "the agent's command"),
        ("fork r --at 1 --input=check=madeup0001", "the input `check`"),
    ] {
        project
            .gatefold(command)
            .exits(1)
            .says(&format!("{what} has a secret that is in db.local.yml"));
    }
    project.settings("notify = 'true madeup0001'");
    project
        .gatefold("run loop g --agent-cmd=true")
        .exits(1)
        .says("`notify` has a secret");
    project.settings("notify = 'true https://hooks.slack.com/services/T0/B0/madeup'");
    project
        .gatefold("run loop g --agent-cmd=true")
        .exits(2)
        .says("`notify` has a token");
    project.settings("agent = 'own'\nagents.own.command = 'true madeup0001'");
    project
        .gatefold("run loop g")
        .exits(1)
        .says("an agent in the settings has a secret");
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
        "reset_email_v2.html",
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
fn a_password_in_a_build_folder_is_masked() {
    let project = TestProject::new().after("echo build >>.git/info/exclude; mkdir build");
    let phases = "{ name = 'ask', approve = '?' }, { name = 'show', run = 'cat build/*' }";
    project.run_mode(phases).exits(3);
    project.gatefold("approve r").exits(0);
    project.shell(
        "echo 'password: madeup0009' >build/config.yml; echo 'password = \"madeup0008\"' >build/settings.py",
    );
    project.gatefold("resume r").exits(0);
    project
        .gatefold("export r")
        .says("[secret in build/config.yml]")
        .says("[secret in build/settings.py]");
}

#[test]
fn a_token_is_masked_whichever_kind_its_service_has_issued() {
    let tokens = [
        ("xoxp-", "1234567890-2345678901-0a1b2c3d4e5f60718293a4b5c6d7e8f9"),
        ("xapp-", "1-A0MADEUP12-1234567890-0a1b2c3d4e5f60718293"),
        ("rk_live_", "madeup1Bc2De3Fg4Hi5Jk6Lm7"),
        ("ASIA", "MADEUP234567BCFG"),
        ("glrt-", "madeup1Bc2De3Fg4Hi5Jk"),
        ("GOCSPX-", "madeup1Bc2De3Fg4Hi5Jk6Lm7No8"),
    ];
    let project = TestProject::new();
    let lines = String::from_iter(tokens.map(|(prefix, rest)| format!("{prefix}{rest}\n")));
    project.put_note("list", &format!("{lines}ASIAPACIFICSOUTHEAST"));
    project.run_mode("{ name = 'show', run = 'cat ~/list' }").exits(0);
    let export = project.gatefold("export r").says("ASIAPACIFICSOUTHEAST").stdout;
    assert_eq!(export.matches("[secret token]").count(), tokens.len());
}
