//! Credentials are masked unasked.

use super::*;

#[test]
fn those_in_the_environment_are_masked_and_ordinary_words_are_not() {
    let mut project = TestProject::new();
    let variables = [
        ("ANTHROPIC_API_KEY", "madeup-0001"),
        ("PROVIDER", "ghp_madeup0002"),
        ("DATABASE_URL", "postgres://me:madeup%2F0003@db/app"),
        ("DB_PASSWORD", "madeup 0004&"),
        ("SHOP", "me:madeup0005@tcp(db:3306)/shop"),
        ("PLAIN", "me:/madeup0007@db:3306/shop"),
        ("ORACLE", "jdbc:oracle:thin:me/madeup0008@db"),
        ("ODBC", "DRIVER={x};UID=me;PWD=madeup0009"),
        ("SPACED", "Server=db; Password = madeup0010;"),
        ("STORAGE", "AccountName=me;AccountKey=madeup0011=="),
        ("CACHE_URL", "redis://me:postgres@cache/1"),
        ("PGPASSWORD", "postgres"),
        ("SORT_KEY", "created_at"),
        ("PASSWORD_STORE_DIR", "/home/me/store"),
    ];
    project
        .environment
        .extend(variables.map(|(name, value)| (name, value.to_owned())));
    let print =
        "env; echo made\"\"up/0003 made\"\"up%200004%26; echo use postgres by created_at in /home/me/store";
    project.run_mode(&writing(print, "artifact = 'env.txt'")).exits(0);
    let export = project
        .gatefold("export r")
        .exits(0)
        .says("use postgres by created_at in /home/me/store")
        .stdout;
    assert!(
        ["madeup", ":postgres@", "=postgres\\n"]
            .iter()
            .all(|leak| !export.contains(leak)),
        "{export}"
    );
    assert!(
        export.contains("postgres://me:[secret DATABASE_URL]@db/app"),
        "{export}"
    );
    for command in [
        "OPENAI_API_KEY=sk-madeup-0006-abcdefgh agent",
        "agent -H 'x-api-key: sk-madeup-0006-abcdefgh'",
    ] {
        project
            .run(&["run", "loop", "g", "--agent-cmd", command])
            .exits(2)
            .says("the command is stored");
    }
    project
        .run(&["run", "loop", "g", AGENT, "--input=check=curl -u madeup-0001"])
        .exits(2)
        .says("$ANTHROPIC_API_KEY");
}

#[test]
fn those_in_the_projects_env_files_are_masked() {
    let project = TestProject::new()
        .after("mkdir web; touch web/app; echo '.env*' >.gitignore; git add .; git commit -qm more");
    project.write(
        ".env",
        "\u{feff}STRIPE=sk_live_madeup0001\r\n\r\nexport DB_PASSWORD = 'madeup 0002' # mine\r\nPORT=plain-port\r\n",
    );
    project.write(
        "web/.env.local",
        "# URL=\"postgres://me:madeup0003@db/app\"\nAPI_KEY=madeup0004 # new\nPRIVATE_KEY=\"-----BEGIN KEY-----\nmadeup0005\n-----END KEY-----\"",
    );
    let mode = project.mode(&writing("cd ../../..; cat .env web/.env.local", ""));
    project.run(&["run", &mode, "g", "--id=r", "--worktree"]).exits(0);
    let export = project.gatefold("export r").exits(0).says("PORT=plain-port");
    assert!(!export.says("[secret STRIPE]").stdout.contains("madeup"));
}

#[test]
fn those_in_gits_settings_are_masked() {
    let project = TestProject::new();
    project.shell(crate::test_project::GIT_LOGINS);
    let mode = project.mode(&writing("git config --list", ""));
    project.run(&["run", &mode, "g", "--id=r", "--worktree"]).exits(0);
    let export = project
        .gatefold("export r")
        .exits(0)
        .says("https://some-company@host.invalid/c");
    assert!(!export.says("[secret GIT_TOKEN]").stdout.contains("madeup"));
}

#[test]
fn a_value_is_masked_wherever_its_file_is_and_however_briefly() {
    let files = "printf '.env*\\nscratch/\\n' >.gitignore; git add .; git commit -qm more; mkdir -p scratch/app; \
        echo API_TOKEN=madeup0001 >.env; echo 'export A=1 API_TOKEN=${API_TOKEN:-madeup0002}; true' >.envrc; echo API_TOKEN=madeup0003 >scratch/app/.env";
    let project = TestProject::new().after(files);
    let phases = "{ name = 'move', run = 'mv .env $NOTES/moved; . ./.envrc; echo $API_TOKEN; cat scratch/app/.env' }, \
        { name = 'make', run = 'echo API_TOKEN=made$(echo up)0004 | tee .env.local' }, { name = 'wait', approve = '?' }, \
        { name = 'later', run = 'cat $NOTES/moved .env.local' }";
    project.run_mode(phases).exits(3);
    project.shell("mv .env.local ~/local; cat ~/local >>~/moved; touch .env.local");
    project.gatefold("approve r").exits(0);
    project.gatefold("resume r").exits(0);
    let export = project.gatefold("export r").exits(0).stdout;
    assert_eq!(
        (
            export.matches("[secret API_TOKEN]").count() >= 5,
            export.contains("madeup")
        ),
        (true, false)
    );
}

#[test]
fn a_fork_and_a_follow_up_mask_the_uncommitted_values_that_the_earlier_run_has_seen() {
    let files =
        "echo API_TOKEN=public-0001 >.env; git add .; git commit -qm more; echo OWN_TOKEN=madeup0001 >>.env";
    let project = TestProject::new().after(files);
    let phases = "{ name = 'move', run = 'cat .env >>$NOTES/moved; : >.env' }, { name = 'show', run = 'cat $NOTES/moved' }";
    project.run_mode(phases).exits(0);
    project.gatefold("fork r --at 1 --id f").exits(0);
    project.gatefold("resume f").exits(0);
    project.gatefold("continue r madeup0001 --id c").exits(0);
    for run in ["r", "f", "c"] {
        let export = project.run(&["export", run]).exits(0).says("public-0001");
        assert!(!export.stdout.contains("madeup"), "{run}");
    }
}

#[test]
fn a_value_that_the_run_has_made_up_or_that_a_file_computes_holds_up_no_commit() {
    let project = TestProject::new()
        .after("printf '.env\\n.envrc\\n' >.gitignore; mkdir web; echo API_KEY=your-key-0002 >web/.env.example; git add .; git commit -qm more; cp web/.env.example web/.env; echo 'API_TOKEN=${OTHER_TOKEN}' >.envrc")
        .hook("echo DB_PASSWORD=made-up-0001 | tee .env >.env.example; cat .envrc web/.env >usage.sh");
    project.settings("worktree_setup = 'cp $GATEFOLD_CHECKOUT/.envrc .; cp web/.env.example web/.env'");
    let mode = project.mode("{ name = 'a', agent = 'builder', prompt = 'p', commit = true }");
    project
        .run(&[
            "run",
            &mode,
            "g",
            "--id=w",
            "--branch=b",
            crate::test_project::AGENT,
        ])
        .exits(0);
    assert_eq!(
        project.shell("git show b:.env.example"),
        "DB_PASSWORD=made-up-0001\n"
    );
    // In the checkout, it may be the user who has saved it.
    project
        .run(&["run", &mode, "g", "--id=r", crate::test_project::AGENT])
        .exits(3)
        .says("the value of DB_PASSWORD");
}

#[test]
fn an_env_file_that_is_made_printed_and_removed_in_one_command_is_masked() {
    let project = TestProject::new();
    project.put_note("fetched", "\u{feff}API_TOKEN=madeup0001\r\nPORT=8080\r\n");
    project
        .run_mode(
            "{ name = 'a', run = 'cp ~/fetched .env; cat .env; echo using $(cut -d= -f2 .env); rm .env' }",
        )
        .exits(0);
    let export = project.gatefold("export r").exits(0).says("PORT=8080");
    assert!(!export.stdout.contains("madeup"), "{}", export.stdout);
}

#[test]
fn a_value_from_an_env_file_reaches_no_branch_no_page_and_no_goal() {
    let project = TestProject::new()
        .after("echo .env >.gitignore; git add .; git commit -qm more; echo API_TOKEN=madeup0001 >.env");
    let mode = project.mode(&format!(
        "{}, {{ name = 'check', run = 'true' }}",
        writing("sed s/^/X/ .env >config.py", "")
    ));
    project.run(&["run", &mode, "use madeup0001", "--id=r"]).exits(0);
    project
        .gatefold("apply r --branch b")
        .exits(1)
        .says("the value of API_TOKEN");
    let page = project.gatefold("export r --html").exits(0).says("config.py");
    assert!(!page.stdout.contains("madeup"));
}

#[test]
fn a_bundle_leaves_out_ignored_files() {
    let build = r#"for path in config config/secrets.yml; do
        "$GATEFOLD_PROGRAM" tool artifact_build "{\"paths\": [\"$path\"]}" >>"$NOTES/answers"; done"#;
    let files = "echo secrets.yml >.gitignore; mkdir config; echo public >config/app.yml; echo made-up >config/secrets.yml";
    let project = TestProject::new().after(files).hook(build);
    let roles = "role = [{ name = 'boss', spawns = ['w'], uses = ['artifact_build'] }, { name = 'w' }]";
    project.put_note(
        "m.toml",
        &format!("format = 1\nname = 'm'\nphase = [{{ name = 'lead', delegate = 'boss' }}]\n{roles}"),
    );
    project
        .run(&["run", "../notes/m.toml", "g", "--id=r", AGENT])
        .exits(0);
    assert!(
        !project
            .gatefold("export r")
            .says("public")
            .stdout
            .contains("made-up")
    );
    assert!(project.note("answers").contains("git ignores config/secrets.yml"));
}

#[test]
fn values_are_masked_as_other_loaders_read_them() {
    let project = TestProject::new();
    project.write(
        ".env",
        "A_TOKEN=`madeup0001`\nB_TOKEN=madeup0002#rest\nC_TOKEN: madeup0003\n",
    );
    project.write(".envs/.django", "D_TOKEN=madeup0004");
    project
        .run_mode("{ name = 'a', run = 'grep -rhoE \"made[a-z]+[0-9]+\" .env .envs' }")
        .exits(0);
    let export = project.gatefold("export r").exits(0).says("[secret D_TOKEN]");
    assert!(!export.stdout.contains("madeup"), "{}", export.stdout);
}

#[test]
fn a_credential_is_masked_in_base64_wherever_it_begins() {
    let mut project = TestProject::new();
    project
        .environment
        .insert("API_TOKEN", "madeup-0123456789".into());
    let print = "for before in 1 2 3 50; do (yes | head -c $before; echo $API_TOKEN) | base64; done; printf ${API_TOKEN%9} | base64; for prefix in + \"web | \"; do (yes | head -c 50; echo $API_TOKEN) | base64 | sed \"s/^/$prefix/\"; done";
    let in_json = r#"for escape in '\n' '\r\n' '\\n'; do printf '{"file": "'; (yes | head -c 50; echo $API_TOKEN) | base64 | while read -r line; do printf %s "$before$line"; before=$escape; done; echo '"}'; done"#;
    project
        .run_mode(&writing(
            &format!("{print}; before=; {in_json}"),
            "artifact = 'seen.txt'",
        ))
        .exits(0);
    let shown = project.gatefold("show r seen.txt").stdout;
    assert_eq!(shown.matches("[secret API_TOKEN]").count(), 9, "{shown}");
}
