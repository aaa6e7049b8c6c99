//! An agent in a worktree copies a private file from the checkout, or only seems to.

use super::*;

pub(super) const BUILD: &str = "{ name = 'build', agent = 'builder', prompt = 'p' }";
pub(super) const FILES: &str = r#"printf 'data/\n*.local.yml\n' >.gitignore; seq 30 >app.py; git add .; git commit -qm files
    mkdir data; echo customers >data/list; seq 30000 >data/large; echo thoughts >notes
    echo 'password: madeup0001' >db.local.yml; echo 'password: madeup0002' >untracked.yml
    echo 'SECRET = "madeup0003"' >>app.py; sleep 0.02"#;

impl TestProject {
    /// The agent runs `code`, in which `$C` is the checkout.
    pub(super) fn run_with_agent(&self, phases: &str, flag: &str, code: &str) -> Finished {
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
fn a_copied_password_holds_the_commit_although_the_users_file_has_lost_it() {
    for change in ["rm db.local.yml", "echo 'password: another002' >db.local.yml"] {
        let project = TestProject::new().after(FILES);
        let code = format!("cut -d' ' -f2 $C/db.local.yml >new; cd $C; {change}");
        project
            .run_with_agent(BUILD, "--branch=b", &code)
            .exits(3)
            .says("new (like db.local.yml)");
    }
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

#[test]
fn a_token_is_known_after_any_punctuation_and_a_name_with_its_prefix_is_not() {
    let project = TestProject::new();
    let token = "ghp_madeup1Bc2De3Fg4Hi5Jk6Lm7No8Pq9Rs0Tu";
    let tokens =
        ["${X:-", "-", "\\n", "Bearer%20", "\u{1b}[31m", "é"].map(|before| format!("{before}{token}\n"));
    let names = "npm_package_devDependencies_base64 hf_GPT2LMHeadModel_from_pretrained task-Kind1-of-Work2-that-has-a-long-name";
    project.put_note("text", &(tokens.concat() + names));
    project
        .run_mode("{ name = 'show', run = 'cat ../notes/text' }")
        .exits(0);
    let export = project.gatefold("export r").says(names).stdout;
    assert_eq!(export.matches("[secret token]").count(), tokens.len());
}
