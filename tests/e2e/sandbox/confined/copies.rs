//! The call copies a private file of the user's into the commit, or only seems to.

use super::outside_edits::{BUILD, project_with};
use super::saves::{WRITE, two_calls};

#[test]
#[ignore = "needs namespaces"]
fn a_copy_of_a_version_that_is_gone_again_is_asked_about() {
    for (file, save, again) in [
        (".env", "echo private >.env", "rm .env"),
        ("notes", "echo private >notes", "echo more >>notes"),
        (
            "data/in/f",
            "mkdir -p data/in; echo private >data/in/f",
            "rm -r data",
        ),
        ("dist/in/f", "mv ~/in dist", "mv dist/in ~"),
        ("dist/f", "seq 300000 >dist/f", "rm dist/f"),
        (
            "dist/db",
            "(exec >dist/db; echo private; until [ -s settings ]; do sleep 0.01; done; echo more) 2>&1 & sleep 0.1",
            "until grep -q more dist/db; do sleep 0.01; done",
        ),
    ] {
        let project = project_with(&format!("turn; cat {file} >settings; turn"));
        project.shell("echo dist >>.git/info/exclude; mkdir dist ~/in; echo private >~/in/f; sleep 0.05");
        project
            .play(BUILD, &[save, again])
            .exits(3)
            .says(&format!("settings (like {file})"));
    }
}

#[test]
#[ignore = "needs namespaces"]
fn a_copy_is_found_among_more_folders_than_are_watched() {
    let project = project_with("turn; cp data/z/z/f settings; turn");
    project.shell("mkdir -p data/z/z; cd data; seq 5000 | xargs mkdir");
    let save = "echo private >data/z/z/f; until grep -q Saved .git/gatefold/calls/r/*/writes/log; do sleep 0.01; done";
    project
        .play(BUILD, &[save, "rm data/z/z/f"])
        .exits(3)
        .says("settings (like data/z/z/f)");
}

#[test]
#[ignore = "needs namespaces"]
fn what_a_watcher_copies_of_the_calls_files_raises_no_question() {
    let project =
        project_with("echo own >>a; seq 300000 >>b; echo fresh >new; turn; sed -i s/none// a b new");
    project.shell("mkdir data");
    project
        .play(BUILD, &["sleep 0.02; cp a b new data; sleep 0.3; rm data/new"])
        .exits(0);
}

#[test]
#[ignore = "needs namespaces"]
fn what_the_call_takes_from_a_cache_raises_no_question() {
    let project = project_with(
        "mkdir data; sleep 0.2; : >data/CACHEDIR.TAG; mkdir data/doc; echo licence | tee data/one data/doc/one >data/doc/two
        sleep 0.2; cp data/one .; mv data/doc .; sleep 0.2",
    );
    project.play(BUILD, &[]).exits(0);
    assert_eq!(project.shell("git status --short"), "");
}

#[test]
#[ignore = "needs namespaces"]
fn a_copy_of_a_file_that_is_saved_during_the_call_is_asked_about() {
    for (before, after) in [(":", ":"), ("echo old >.env", ":"), (":", "rm .env")] {
        let project = project_with(&format!("turn; cp .env settings; {after}"));
        project.shell(before);
        project
            .play(BUILD, &["echo private >.env"])
            .exits(3)
            .says("settings (like .env)");
    }
}

#[test]
#[ignore = "needs namespaces"]
fn a_copy_of_the_users_file_in_a_build_folder_is_asked_about() {
    let project = project_with("cp dist/list list; echo built | tee dist/page >page");
    project.shell("echo dist >>.git/info/exclude; mkdir dist; echo customers >dist/list");
    project
        .play(BUILD, &[])
        .exits(3)
        .says("credentials: list (like dist/list);");
}

fn and_then(code: &str) -> String {
    format!("{WRITE}, {{ name = 'later', run = '{code}', tools = 'write', commit = true }}")
}

#[test]
#[ignore = "needs namespaces"]
fn a_copy_that_a_later_call_makes_is_asked_about() {
    for (first, turns, later) in [
        (
            "echo KEY= >.env; turn",
            &["echo private >.env"][..],
            "cp .env new",
        ),
        (
            "turn; cp .env data/old; turn",
            &["echo private >.env", "rm .env"],
            "mv data/old new",
        ),
        ("cp data/mine one; turn", &["rm data/mine"], "cp one new; rm one"),
        ("turn; echo own >>.env", &["echo private >.env"], "cp .env new"),
        ("cp notes new; turn", &["echo more >>notes"], ":"),
    ] {
        let project = project_with(first);
        project.shell("mkdir data; echo customers >data/mine; echo thoughts >notes");
        project.play(&and_then(later), turns).exits(3).says("new (like");
    }
    let project = project_with("echo KEY= >.env");
    let mode = project.mode(&and_then("cp .env new"));
    project
        .run(&["run", &mode, "g", "--id=r", "--pause-after=build"])
        .exits(3);
    project.shell("sleep 0.02; echo private >.env");
    project.gatefold("resume r").exits(3).says("new (like .env)");

    let (project, phases) = two_calls("go; turn; cp .env new", "echo own >.env");
    project
        .play(phases, &["echo private >.env"])
        .exits(3)
        .says("new (like .env)");
}

#[test]
#[ignore = "needs namespaces"]
fn what_the_user_copies_of_the_runs_files_raises_no_question() {
    let project =
        project_with("echo own >>a; echo example >new; truncate -s 17M huge; turn; sed -i 1s/1/2/ large");
    project.shell("mkdir data; seq 300000 >large; git add large; git commit -qm large");
    let copies = "sleep 0.02; cp a a.bak; cp new .env; cp huge large data; sleep 0.2";
    project.play(&and_then("mv new other"), &[copies]).exits(0);
}

#[test]
#[ignore = "needs namespaces"]
fn a_credential_from_an_ignored_settings_file_is_asked_about() {
    let settings = [
        ("a.yml", "\u{feff}api-key: madeup0001\r\n\r\n"),
        ("b.JSON", r#"{"db":{"host":"h","Password":"madeup0002"}}"#),
        (".npmrc", "//host.invalid/:_authToken=madeup0003"),
        ("d.py", "URL = 'postgres://me:madeup0004@db/app'"),
        ("e.php", "define('SECRET_KEY', 'made(up0005');"),
        ("g.py", "PAGERDUTY_TOKEN: str = 'madeup0008'"),
        ("i.yml", "secret_key_base: 9f8a7b6c5d4e3f2a1b0c"),
        ("j.yml", "smtp:\n  pass: madeup0010"),
        ("k.yml", "api_keys:\n  one: Made11up22Value"),
        ("l.yaml", "- name: DB_PASSWORD\n  value: madeup0011"),
        ("m.sh", "mysql --password=madeup0012 db"),
        ("n.sh", "curl -H 'Authorization: Bearer madeup0013'"),
        ("o.sh", r#"export DB_PASSWORD="${DB_PASSWORD:-madeup0014}""#),
        ("p.yml", "password: 'madeup0015 too'"),
        ("q.h", r#"#define WIFI_PASSWORD "madeup0016""#),
        ("db_password", "\u{feff}madeup0017\r\n"),
        ("h.ini", "password = ma;deup0009"),
        ("f.xml", "<password>madeupmadeupmadeup</password>"),
    ];
    let harmless = r#"password: 'Committed-0006'; token = base64.b64encode(raw); secret: Uint8Array
        key: Some.Long.Title.1, new OAuth2PasswordBearer(), db_password: "{{ vault_db1_password }}", commit: "9f8a7b6c5d4e3f2a1b0c"
        token = r.accessToken; secret: process.env.S3_SECRET, api_key: YOUR_KEY_HERE
        {"eos_token": "<|endoftext|>", "forgotPassword": "Forgot your password?", "nextPageToken": "madeup0007"}"#;
    let cases = settings.map(|(name, text)| (name, text, 3));
    for (name, text, exit) in cases.into_iter().chain([("g.js", harmless, 0)]) {
        let project = project_with(&format!("(echo example; cat data/{name}) >new"));
        project.shell("mkdir data; echo Committed-0006 >>a; git commit -qam default");
        project.write(&format!("data/{name}"), text);
        let finished = project.play(BUILD, &[]).exits(exit);
        assert_eq!(finished.stdout.contains("new (like data/"), exit == 3, "{name}");
    }
}

#[test]
#[ignore = "needs namespaces"]
fn a_credential_from_an_untracked_settings_file_is_asked_about() {
    let project = project_with("cat mine.yml >>a");
    project.write("mine.yml", "password: madeup0001\n");
    project.play(BUILD, &[]).exits(3).says("a (like mine.yml)");
}

#[test]
#[ignore = "needs namespaces"]
fn large_files_of_one_size_are_told_apart() {
    for (second, exit) in [("cp data/db new", 3), ("echo own 1<>seed", 0)] {
        let project = project_with(&format!(
            "echo migrated 1<>data/db; sleep 0.2; turn; {second}; turn"
        ));
        project.shell("mkdir data; seq 300000 | tee seed >data/db; git add seed; git commit -qm seed");
        project
            .play(BUILD, &["echo private 1<>data/db", "echo other 1<>data/db"])
            .exits(exit);
    }
}

#[test]
#[ignore = "needs namespaces"]
fn an_ignored_file_of_the_runs_becomes_the_users_only_with_an_edit() {
    for (user, rest, committed) in [
        (
            "touch data/f; chmod g+w data/f; ln data/f ~/link",
            ":",
            "data/f\n",
        ),
        ("echo mine >>data/f", "echo own >data/log", ""),
        ("echo mine >>data/f", "echo own >>data/f", ""),
    ] {
        let project = project_with(&format!("mkdir data; echo own >data/f; turn; {rest}"));
        project
            .play(&and_then("sed -i /data/d .gitignore"), &[user])
            .exits(0);
        assert_eq!(project.shell("git ls-files data/f"), committed, "{user}");
    }
    for (first, second) in [
        ("echo own >data/f; go", "echo own >data/g"),
        (
            "echo own >data/g; go",
            "echo own >>data/g; truncate -s 17M data/f",
        ),
    ] {
        let (project, phases) = two_calls(first, second);
        let check = r#"{ name = 'check', run = 'if [ ! -e ~/turns/edited ]; then : >~/turns/user; while [ -e ~/turns/user ]; do sleep 0.01; done; fi' }, { name = 'open', run = 'sed -i /data/d .gitignore', tools = 'write' }, { name = 'save'"#;
        project
            .play(
                &phases.replace("{ name = 'save'", check),
                &["echo mine | tee -a data/f >>data/g; : >~/turns/edited"],
            )
            .exits(0);
        assert_eq!(project.shell("git ls-files data"), "", "{second}");
    }
    let project = project_with("mkdir data; echo fresh >data/f");
    let phases = and_then("mv data/f new");
    project
        .run(&[
            "run",
            &project.mode(&phases),
            "g",
            "--id=r",
            "--pause-after=build",
        ])
        .exits(3);
    project.shell("touch data/f");
    project.gatefold("resume r").exits(0);
    assert_eq!(project.shell("git show HEAD:new"), "fresh\n");
}
