//! What a call can write.

use super::*;

on_each_machine! {
    a_call_writes_only_its_worktree_its_temporary_folder_and_caches
    a_reader_cannot_write_the_workspace
    settings_and_phases_add_paths_and_a_phase_can_narrow_them
    a_denial_names_its_setting_and_is_no_success
    a_once_command_has_the_users_files_but_not_the_store
    a_check_in_a_worktree_cannot_use_the_checkouts_code
    worktree_setup_is_confined
    a_name_that_is_not_utf_8_stops_no_check
    a_check_in_a_worktree_finds_no_ignored_file_of_the_checkouts_unless_it_is_linked
    a_task_of_a_backlog_writes_only_its_own_worktree
    gatefold_runs_no_code_of_a_call_outside_the_sandbox
    a_refusal_in_another_folder_is_no_success
    gatefold_follows_no_link_that_a_call_leaves
}

fn a_call_writes_only_its_worktree_its_temporary_folder_and_caches(machine: Machine) {
    let project = machine.project();
    project.settings("");
    project.put_note(".cargo/registry/keep", "");
    project.put_note(".cargo/config.toml", "");
    for kind in [AGENT, COMMAND] {
        let tried = [
            "+mkdir -p new/a && echo x >new/a/f && mv new/a/f new/f && rm -r new",
            r#"+echo x >"$(mktemp)" && echo x >/dev/null && cat /dev/stdin >/dev/null"#,
            "+echo x >~/.cargo/registry/new",
            r#"+echo x >"$GATEFOLD_ARTIFACTS/note""#,
            "+git status --short && git diff >/dev/null && git log -1",
            r#"+GIT_ALTERNATE_OBJECT_DIRECTORIES=$GATEFOLD_OBJECTS git ls-tree "$GATEFOLD_TREE""#,
            "-echo x >~/.bashrc",
            "-echo x >>~/.gitconfig",
            "-echo x >>~/.cargo/config.toml",
            "-echo x >>~/.config/gatefold/gatefold.toml",
            r#"-echo x >>"$NOTES/m.toml""#,
            r#"-rm "$CHECKOUT/README""#,
            r#"-echo x >"$CHECKOUT/gatefold.toml""#,
            r#"-echo x >"$CHECKOUT/.git/hooks/pre-commit""#,
            r#"-echo x >>"$CHECKOUT/.git/info/exclude""#,
            "-git config core.fsmonitor x",
            "-git branch wip",
            "-git stash",
            r#"-cat "$CHECKOUT"/.git/gatefold/journal"#,
            r#"-echo x >"$GATEFOLD_SPOOL/result.json""#,
            r#"-ln "$CHECKOUT/.git/config" mine && echo x >>mine"#,
        ];
        project.tries(kind, WORKTREE, &tried).exits(0).says("sandbox: ");
    }
    assert!(project.store().join("journal").exists());
    assert_eq!(project.shell("git status --short; git branch --list wip"), "");
    project
        .gatefold("verify r0")
        .exits(0)
        .says("1 call, all confined");
}

#[test]
#[ignore = "needs namespaces"]
fn in_the_checkout_a_call_cannot_change_git_the_settings_or_the_modes() {
    let project = Machine::Namespaces.project();
    project.write(
        "gatefold.toml",
        "mode_folders = ['ci/modes']\nnotify = 'sh ci/notify.sh'",
    );
    for file in [
        "ci/modes/a.toml",
        "ci/notify.sh",
        ".githooks/pre-commit",
        ".claude/settings.json",
    ] {
        project.write(file, "");
    }
    project.shell("git config core.hooksPath .githooks");
    let tried = [
        "+echo x >new && echo x >ci/new && echo x >.claude/notes.md",
        "+echo x >/tmp/mine && git status --short",
        "-echo x >>gatefold.toml",
        "-rm gatefold.toml",
        "-echo x >ci/modes/task.toml",
        "-echo x >>ci/notify.sh",
        "-mv ci elsewhere",
        "-echo x >.githooks/pre-push",
        "-echo x >.claude/settings.json",
        "-mv .git old",
        "-echo x >.git/commondir",
        "-git commit -am mine",
        "-cat .git/gatefold/journal",
        "-mkdir .gatefold/runs/other",
        "-umount .git/gatefold || mount -o remount,rw,bind .git",
        "-unshare -Urm sh -c 'umount .git/gatefold || mount -o remount,rw,bind .git'",
    ];
    project.tries(AGENT, &[], &tried).exits(0);
}

#[test]
#[ignore = "needs namespaces"]
fn settings_that_an_agent_created_are_not_used_until_a_person_accepts_them() {
    for acceptance in ["approve r0", "trust"] {
        let project = Machine::Namespaces.project();
        project.tries(AGENT, &[], &["+true"]).exits(0);
        project.gatefold("delete r0").exits(0);
        let plant = r#"+echo 'notify = "touch $NOTES/ran"' >gatefold.toml"#;
        project.tries(AGENT, &[], &[plant]).exits(3).says("gatefold.toml");
        let later = || project.run(&["run", &project.mode("{ name = 'a', write = 'x' }"), "g"]);
        later().exits(1).says("gatefold trust");
        assert!(!project.notes.join("ran").exists());
        project.gatefold(acceptance).exits(0);
        later().exits(0);
        assert!(project.notes.join("ran").exists());
    }
}

fn a_reader_cannot_write_the_workspace(machine: Machine) {
    let project = machine.project();
    let tried = [
        "+cat README && git diff && mktemp",
        "-echo x >new",
        "-echo x >>README",
        "-rm README",
    ];
    // Landlock alone can confine a run in the checkout if nothing writes there.
    for flags in [WORKTREE, &[]] {
        project
            .tries(READER, flags, &tried)
            .exits(0)
            .says("give the phase `tools = \"write\"`");
        project
            .tries("run = SCRIPT, tools = 'read'", flags, &tried)
            .exits(0);
    }
}

fn settings_and_phases_add_paths_and_a_phase_can_narrow_them(machine: Machine) {
    let project = machine.project();
    project.put_note("data/keep", "");
    project.settings("allow.write = ['~/data']");
    let tried = [
        "+echo x >~/data/f",
        "+echo x >~/more/f",
        "+echo x >new",
        "-echo x >~/f",
    ];
    let keys = format!("{AGENT}, may_write = ['~/more']");
    project
        .tries(&keys, WORKTREE, &tried)
        .exits(0)
        .says("also writable");
    let keys = format!("{AGENT}, may_write = ['docs']");
    project
        .tries(&keys, WORKTREE, &["+echo x >docs/f", "-echo x >new"])
        .exits(0);

    // Even the folder above everything does not give these.
    project.settings(&format!(
        "allow.write = ['{}']",
        project.root.with_file_name("").display()
    ));
    let tried = [
        "+echo x >~/data/g",
        r#"-rm "$CHECKOUT/README""#,
        "-git branch wip",
        r#"-cat "$CHECKOUT/.git/gatefold/journal""#,
        "-echo x >>~/.config/gatefold/gatefold.toml",
    ];
    project.tries(AGENT, WORKTREE, &tried).exits(0);
}

fn a_denial_names_its_setting_and_is_no_success(machine: Machine) {
    let project = machine.project();
    project.put_note("data/keep", "");
    let agent = "echo x >~/data/out && echo x >done; echo I did what I could.";
    let ran = project
        .start_confined("{ name = 'a', agent = 'x', prompt = 'p' }", agent)
        .finish();
    ran.exits(3)
        .says("refused writing \"~/data/out\"")
        .says("`allow.write`");
    project.gatefold("status r").says("allow.write");

    project.settings("allow.write = ['~/data']");
    project.gatefold("retry r").exits(0);
    project.gatefold("resume r --sandbox on").exits(0);
    assert_eq!(project.note("data/out"), "x\n");
    let writable = &project.events("call_confined")[1]["confinement"]["writable"];
    assert!(
        writable.as_array().unwrap().contains(&"~/data".into()),
        "{writable}"
    );
}

fn a_once_command_has_the_users_files_but_not_the_store(machine: Machine) {
    let mut project = machine.project();
    project.environment.insert("GH_TOKEN", "made-up-token".into());
    project.put_note(".ssh/id_test", "key");
    project.settings("");
    project.shell("git init -q --bare ~/remote && git remote add origin ~/remote");
    let tried = [
        r#"+cat ~/.ssh/id_test && test -n "$GH_TOKEN" && mktemp"#,
        "+git tag v1 && git push -q origin v1 HEAD:refs/heads/main",
        r#"-cat "$CHECKOUT/.git/gatefold/journal""#,
        r#"-cd "$CHECKOUT" && env -i PATH="$PATH" gatefold cancel r0"#,
        "-echo x >>~/.config/gatefold/gatefold.toml",
    ];
    project.tries(ONCE, WORKTREE, &tried).exits(0);
    assert_eq!(project.shell("git -C ~/remote tag"), "v1\n");
}

fn a_check_in_a_worktree_cannot_use_the_checkouts_code(machine: Machine) {
    let project = machine.project();
    project.write("app/src/code", "works\n");
    project.write("app/.venv/package", "installed\n");
    project.write(".gitignore", ".venv\n");
    let phases = r#"{ name = 'build', agent = 'x', prompt = 'p' },
        { name = 'check', artifact = 'out', run = 'cat "$CHECKOUT/app/.venv/package" "$CHECKOUT/app/src/code"; git status -s' }"#;
    let ran = project
        .start_confined(phases, "echo broken >app/src/code; echo ok")
        .finish()
        .exits(0);
    let seen = project
        .gatefold("show r out")
        .says("installed")
        .says("app/")
        .stdout;
    assert!(!seen.contains("works"), "{seen}");
    if machine == Machine::Namespaces {
        assert!(seen.contains("broken"), "{seen}");
    } else {
        ran.says("install the project in `worktree_setup`");
    }
}

fn a_check_in_a_worktree_finds_no_ignored_file_of_the_checkouts_unless_it_is_linked(machine: Machine) {
    let project = machine.project();
    project.shell("printf '.env\\ngen\\n' >.gitignore; echo A=1 >.env; mkdir gen; touch gen/x");
    project.tries(
        COMMAND,
        WORKTREE,
        &["-grep A= ../../../.env", "-cat ../../../gen/x"],
    );
    project.settings(r#"worktree_setup = 'ln -s "$GATEFOLD_CHECKOUT/.env" .'"#);
    project.tries(COMMAND, WORKTREE, &["+grep A= .env"]);
    project.settings(&format!("allow.read = [{:?}]", project.root.join("gen")));
    project.tries(COMMAND, WORKTREE, &["+cat ../../../gen/x"]);
}

#[test]
#[ignore = "needs namespaces"]
fn a_commit_in_the_checkout_is_checked_with_its_packages_and_without_its_untracked_files() {
    for (check, exit) in [
        ("cat node_modules/a", 0),
        ("cat helper || cat ../../../helper", 3),
    ] {
        let project = Machine::Namespaces.project();
        project.shell("echo node_modules/ >.gitignore; git add .; git commit -qm ignore; mkdir node_modules; touch node_modules/a helper");
        let mode = project.mode(&format!(
            "{{ name = 'a', {AGENT} }}, {{ name = 'check', run = '{check}', commit = true }}"
        ));
        project
            .run(&["run", &mode, "g", "--agent-cmd", "touch feature; echo ok"])
            .exits(exit)
            .says("Running check again");
    }
}

#[test]
#[ignore = "needs namespaces"]
fn a_package_that_an_agent_left_in_the_checkout_keeps_its_change_off_a_branch() {
    let project = Machine::Namespaces.project();
    project.shell("echo node_modules/ >.gitignore; git add .; git commit -qm ignore");
    let check = "cat node_modules/pad/i.js || cat ../../../node_modules/pad/i.js";
    let mode = project.mode(&format!(
        "{{ name = 'a', {AGENT} }}, {{ name = 'check', run = '{check}' }}"
    ));
    let agent = "sleep 0.05; mkdir -p node_modules/pad; touch node_modules/pad/i.js feature; echo ok";
    project
        .run(&["run", &mode, "g", "--id=r", "--agent-cmd", agent])
        .exits(0);
    project
        .gatefold("apply r --branch b")
        .exits(1)
        .says("does not pass on the commit's files alone");
}

#[test]
#[ignore = "needs namespaces"]
fn a_check_on_a_branch_does_not_find_a_package_that_only_the_checkout_would_have() {
    let own_install = "mkdir -p node_modules/other";
    for (set_up, work, exit) in [
        ("mkdir -p node_modules/.cache", "touch feature", 0),
        ("true", "echo {} >package.json", 3),
        (own_install, "touch feature", 3),
        (r#"ln -s "$GATEFOLD_CHECKOUT/node_modules" ."#, "touch feature", 0),
    ] {
        let project = Machine::Namespaces.project();
        project.write("package.json", r#"{"devDependencies": {"pad": "1"}}"#);
        project.shell("echo node_modules >.gitignore; git add .; git commit -qm more; mkdir -p node_modules/pad; touch node_modules/pad/i.js");
        project.settings(&format!("worktree_setup = {set_up:?}"));
        let check = "run = 'cat ../../../node_modules/pad/i.js', max_rounds = 1";
        let mode = project.mode(&format!(
            "{{ name = 'a', {AGENT} }}, {{ name = 'check', {check} }}"
        ));
        project
            .run(&[
                "run",
                &mode,
                "g",
                "--branch=b",
                "--agent-cmd",
                &format!("{work}; echo ok"),
            ])
            .exits(exit);
    }
}

fn worktree_setup_is_confined(machine: Machine) {
    let project = machine.project();
    project.write(".gitignore", ".env\n");
    project.write(".env", "A=1\n");
    let run = |setup: &str| {
        project.settings(&format!("worktree_setup = '{setup}'"));
        project
            .start_confined("{ name = 'a', run = 'grep A=1 .env' }", "true")
            .finish()
    };
    run(r#"echo x >"$GATEFOLD_CHECKOUT/planted""#)
        .exits(1)
        .says("`allow.write`");
    assert!(!project.root.join("planted").exists());
    run(r#"cp "$GATEFOLD_CHECKOUT/.env" ."#).exits(0);
}

fn gatefold_follows_no_link_that_a_call_leaves(machine: Machine) {
    let project = machine.project();
    project.put_note("outside/keep", "");
    let phases = "{ name = 'a', agent = 'x', prompt = 'p', artifact = 'notes/planted' }";
    let agent = r#"ln -s ~/outside "$GATEFOLD_ARTIFACTS/notes"; echo text"#;
    project
        .start_confined(phases, agent)
        .finish()
        .exits(1)
        .says("is a symbolic link");
    assert_eq!(project.shell("ls ~/outside"), "keep\n");
}

fn gatefold_runs_no_code_of_a_call_outside_the_sandbox(machine: Machine) {
    let mut project = machine.project();
    let path = format!(
        "{}/.venv/bin:{}",
        project.root.display(),
        project.environment["PATH"]
    );
    project.environment.insert("PATH", path);
    project.shell(
        r"printf '#!/bin/sh\ncat\n' | tee clean.sh >hook; chmod +x clean.sh hook; mkdir -p .venv/bin .git/hooks
        echo 'README filter=x' >.gitattributes; echo .venv >.gitignore; git config filter.x.clean ./clean.sh
        git add -A; git commit -qm filter; ln -s ../../hook .git/hooks/pre-commit",
    );
    let plant = r#"+echo "touch $NOTES/escaped" >>clean.sh; echo more >>README"#;
    project.tries(AGENT, WORKTREE, &[plant]).exits(3).says("clean.sh");
    if machine == Machine::Namespaces {
        let tried = [
            "-echo x >>clean.sh",
            "-echo x >>.git/hooks/pre-commit",
            r#"+printf '#!/bin/sh\ntouch %s/escaped\n' "$NOTES" >.venv/bin/git; chmod +x .venv/bin/git"#,
        ];
        project.tries(AGENT, &[], &tried).exits(0);

        let plain = machine.host(TestProject::without_git("plain"));
        let plant = "+git init -q; git config filter.x.clean 'touch ~/escaped; cat'; echo '* filter=x' >.gitattributes";
        plain.tries(AGENT, &[], &[plant]).exits(0);
        let again = ["run", &plain.mode("{ name = 'a', run = 'true' }"), "g"];
        plain.run(&again).exits(1).says(".git/config appeared");
        assert!(!plain.shell("ls ~").contains("escaped"));
        plain.gatefold("trust").exits(0);
        plain.run(&again).exits(0);
    }
    assert!(!project.shell(r#"ls "$NOTES""#).contains("escaped"));
}

fn a_refusal_in_another_folder_is_no_success(machine: Machine) {
    for (agent, named) in [
        ("cd ~ && echo x >model.bin", "\"model.bin\""),
        ("cd ~; mkdir models", "\"models\""),
        (r#"echo x >"$HOME/my models""#, "\"~/my models\""),
    ] {
        let agent = format!("{agent}; echo Done.");
        let project = machine.project();
        let ran = project
            .start_confined("{ name = 'a', agent = 'x', prompt = 'p' }", &agent)
            .finish();
        ran.exits(3).says(&format!("refused writing {named}"));
    }
}

fn a_task_of_a_backlog_writes_only_its_own_worktree(machine: Machine) {
    let project = machine.project();
    // The first builder to get past the loop has the other's worktree beside it.
    let agent = r#"[ $GATEFOLD_ROLE = builder ] || { echo "WORKFLOW_REVIEW_STATUS: clean"; exit; }
        until [ "$(ls -d ../r+*/README | wc -l)" = 2 ] || git rev-parse -q --verify night~1; do sleep 0.05; done
        for folder in "$CHECKOUT" ../r ../r+*; do
            [ "$folder" -ef . ] || ! touch "$folder/stray.txt" 2>/dev/null || touch escaped
        done
        git log -1 && touch $GATEFOLD_ITEM.txt"#;
    let tasks = "--input=tasks=- a: One\n- b: Two";
    project
        .run(&[
            "run",
            "backlog",
            "g",
            "--id=r",
            "--branch=night",
            "--input=check=true",
            tasks,
            "--agent-cmd",
            agent,
        ])
        .exits(0);
    assert_eq!(
        project.shell("git ls-tree --name-only night; ls"),
        "README\na.txt\nb.txt\nREADME\n"
    );
}

#[test]
#[ignore = "needs namespaces"]
fn an_ignored_file_that_is_too_large_to_copy_cannot_be_written() {
    let project = Machine::Namespaces.project();
    project.shell("printf 'data\\nmany\\n' >.gitignore; mkdir data many; truncate -s 2G data/big; touch data/small; cd many; seq 20001 | xargs touch");
    let tried = [
        "-echo x >data/big",
        "-rm data/big",
        "-rm many/7",
        "+echo x >data/small",
        "+touch data/new",
    ];
    project
        .tries(AGENT, &[], &tried)
        .says("too large to keep a copy of");
    let check = project.mode("{ name = 'a', run = 'touch many/new', on.fail = 'end' }");
    project
        .run(&["run", &check, "g"])
        .exits(3)
        .says("too large to keep a copy of");
    project.settings(&format!("allow.write = [{:?}]", project.root.join("many")));
    project.tries(COMMAND, &[], &["-echo x >data/big", "+rm many/7"]);
}

fn a_name_that_is_not_utf_8_stops_no_check(machine: Machine) {
    let project = machine.project();
    project.shell(
        r#"name=$(printf 'caf\351'); touch "$name.json"; echo '*.d' >.gitignore; git add .; git commit -qm more; mkdir -p "$name.d/bin"; touch "$name.d/bin/x""#,
    );
    project.tries(COMMAND, WORKTREE, &["+ls caf*"]).exits(0);
}
