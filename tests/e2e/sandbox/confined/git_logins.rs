//! The passwords and tokens in git's settings.

use super::*;
use crate::test_project::{GIT_LOGINS, eventually};

#[test]
#[ignore = "needs namespaces"]
fn a_call_can_use_gits_settings_but_not_the_logins_in_them() {
    let mut project = Machine::Namespaces.project();
    project.shell(GIT_LOGINS);
    project.shell(&OTHER_GIT_LOGINS.join("\n"));
    project
        .shell("git config --add credential.helper 'store --file=.git/logins'; echo madeup0020 >.git/logins");
    project.shell("git config --file ~/by-variable a.token madeup0021");
    let included = project.notes.join("by-variable").display().to_string();
    let pairs = [
        ("http.extraheader", "Authorization: Bearer madeup0022"),
        (
            "url.https://me:madeup0023@host.invalid/.insteadOf",
            "https://host.invalid/",
        ),
        ("include.path", &included),
    ];
    let names = [
        ["GIT_CONFIG_KEY_0", "GIT_CONFIG_VALUE_0"],
        ["GIT_CONFIG_KEY_1", "GIT_CONFIG_VALUE_1"],
        ["GIT_CONFIG_KEY_2", "GIT_CONFIG_VALUE_2"],
    ];
    for (names, (key, value)) in names.into_iter().zip(pairs) {
        project
            .environment
            .extend(names.into_iter().zip([key.into(), value.into()]));
    }
    project.environment.extend([
        ("GIT_CONFIG_COUNT", "3".into()),
        (
            "GIT_CONFIG_PARAMETERS",
            "'a.b'='c' 'http.extraheader'='X-Key: madeup0024' 'b.token=madeup0025'".into(),
        ),
    ]);
    let files = "~/work ~/nested $CHECKOUT/.git/modules/lib/a/config";
    for (kind, place) in [(COMMAND, &[][..]), (COMMAND, WORKTREE), (AGENT, &[])] {
        project.tries(
            kind,
            place,
            &[
                "+git remote get-url c | grep some-company",
                "+git config a.b | grep c",
                "-git config --list | grep madeup",
                &format!("+cat {files}"),
                &format!("-cat {files} $CHECKOUT/own/.git/config $CHECKOUT/.git/logins | grep madeup"),
                "-touch .git/config.lock",
            ],
        );
    }
    assert_eq!(
        project.shell("grep -rl madeup .git/gatefold/environments || :"),
        ""
    );
}

#[test]
#[ignore = "needs namespaces"]
fn git_works_after_a_resume_from_a_shell_without_the_variables() {
    let mut project = Machine::Namespaces.project();
    let variables = [
        ("GIT_CONFIG_COUNT", "1"),
        ("GIT_CONFIG_KEY_0", "http.extraheader"),
        ("GIT_CONFIG_VALUE_0", "Authorization: Bearer madeup0001"),
    ];
    project
        .environment
        .extend(variables.map(|(name, value)| (name, value.into())));
    let mode = project.mode("{ name = 'a', run = 'git status' }, { name = 'b', run = 'git status' }");
    project
        .run(&["run", &mode, "g", "--id=r", "--pause-after=a"])
        .exits(3);
    project
        .environment
        .retain(|name, _| variables.iter().all(|(own, _)| own != name));
    project.gatefold("resume r").exits(0);
}

#[test]
#[ignore = "needs Landlock"]
fn what_only_resembles_a_login_refuses_nothing() {
    let project = Machine::Landlock.project();
    project.put_note(
        ".gitconfig",
        r#"[remote "a"]
            url = https://some.long.name.of.a.person%40company.invalid@host.invalid/a
            url = ssh://some.long.name.of.a.person@company.invalid@host.invalid:2022/a
            # url = https://USER:PASSWORD@host.invalid/a
        [alias]
            get = !git fetch https://oauth2:${FORGE_TOKEN}@host.invalid/a
            pull-in = "!git -c http.extraheader=\"Authorization: Bearer $(print-token)\" fetch origin"
            gettoken = credential fill
            show-it = !git credential fill | sed -n s/^password=//p
        [core]
            askPass = ksshaskpass
            # proxy = http://user:pass@proxy.invalid:8080
        [branch "b"]
            description = reset password = required
        [credential]
            helper = "!f() { echo password=$(cat ~/token); }; f"
            helper = "!f() { printf 'username=%s\\npassword=%s' me $(pass show git); }; f"
            helper = store --file ~/logins
            usePassword = false
        [http "https://auth.invalid:8080/"]
            extraheader = Accept-Language: Portuguese
        "#,
    );
    project.put_note("logins", "https://me:madeup0001@host.invalid\n");
    project.tries(
        COMMAND,
        WORKTREE,
        &["+git config alias.gettoken", "-cat ~/logins"],
    );
}

/// Each puts a login in a place of its own.
const OTHER_GIT_LOGINS: [&str; 17] = [
    "git config github.token madeup0005",
    r##"git config b.secret '$a1"#madeup'"##,
    "git config c.pass madeup",
    "git remote add e https://madeup0016madeup0016@host.invalid/e",
    "git config lfs.url 'https://host.invalid/lfs?access_token=madeup0017&a=b'",
    r#"git config --add http.extraheader 'Authorization: Token token="me:madeup0018"'"#,
    r"printf '[http]\nextraheader = X-Auth: Bearer \\\n  madeup0019\n' >>.git/config",
    "git config http.proxy me:madeup0010@proxy.invalid:8080",
    "git config imap.pass 'made upab cdef madeup'",
    "git config --add http.extraheader 'Cookie: a=madeup0011; b=madeup0012'",
    r#"printf '[HTTP]\r\n  extraHeader = "X-Api-Key: madeup0013" # until May\r\n' >>.git/config"#,
    "git remote add d https://madeup0014:x-oauth-basic@host.invalid/d",
    "git init -q own; git -C own config a.token madeup0015; git -C own -c user.name=a -c user.email=a@a.invalid commit -q --allow-empty -m a
    git submodule -q add ./own own; git commit -qm own",
    r#"git config credential.helper '!f() { echo "password=madeup0006"; }; f'"#,
    "git config includeIf.gitdir:/elsewhere/.path '~/work'; git config --file ~/work sendemail.smtpPass madeup0007",
    "git config include.path ~/first; git config --file ~/first include.path nested; git config --file ~/nested a.token madeup0008",
    "mkdir -p .git/modules/lib; git init -q --bare .git/modules/lib/a; git -C .git/modules/lib/a remote add a https://me:madeup0009@host.invalid/a",
];

#[test]
#[ignore = "needs Landlock"]
fn a_machine_that_cannot_hide_a_login_in_gits_settings_refuses_the_run() {
    let run = |project: &TestProject| {
        project
            .start_confined("{ name = 'a', run = 'git status' }", "true")
            .finish()
    };
    for login in GIT_LOGINS
        .lines()
        .filter(|line| line.contains("madeup"))
        .chain(OTHER_GIT_LOGINS)
    {
        let project = Machine::Landlock.project();
        project.shell(login);
        run(&project)
            .exits(2)
            .says("has a password or a token")
            .says("credential helper");
        assert!(!project.worktree().exists(), "{login}");
    }

    let project = Machine::Landlock.project();
    project.shell(OTHER_GIT_LOGINS[0]);
    project.write("gatefold.toml", "allow.read = ['.git/config']");
    run(&project).exits(2).says("your own settings");
    project.shell("rm gatefold.toml");
    project.settings(&format!(
        "allow.read = ['{}/.git/config']",
        project.root.display()
    ));
    run(&project).exits(0);
}

#[test]
#[ignore = "needs Landlock"]
fn a_login_that_appears_in_gits_settings_during_a_run_stops_the_next_call() {
    let project = Machine::Landlock.project();
    let phases =
        "{ name = 'a', run = 'touch began; until git config a.token >/dev/null; do sleep 0.01; done' },
        { name = 'b', run = 'touch read' }";
    let running = project.start_confined(phases, "true");
    eventually("the first call runs", || {
        project.worktree().join("began").exists()
    });
    project.shell("printf '[a]\\ntoken = madeup0001\\n' >>.git/config");
    running.finish().exits(3).says("has a password or a token");
    assert!(!project.worktree().join("read").exists());
}

#[test]
#[ignore = "needs namespaces"]
fn logins_in_the_reflog_and_in_other_worktrees_are_hidden() {
    let pull = "git clone -q . ~/up; git -C ~/up -c user.name=a -c user.email=a@a.invalid commit -q --allow-empty -m a
        git -c url.$HOME/.insteadOf=https://me:madeup0001@host.invalid/ pull -q https://me:madeup0001@host.invalid/up HEAD";
    let worktree = "git config extensions.worktreeConfig true; git worktree add -q ~/other; git -C ~/other config --worktree a.token madeup0001";
    for (machine, login) in [
        (Machine::Namespaces, worktree),
        (Machine::Namespaces, pull),
        (Machine::Landlock, pull),
    ] {
        let project = machine.project();
        project.shell(&format!("{login}; grep -rq madeup .git"));
        project.tries(
            COMMAND,
            WORKTREE,
            &[
                "+git status && git log",
                "-grep -rs madeup $CHECKOUT/.git | grep .",
            ],
        );
    }
}
