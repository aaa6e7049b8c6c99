//! The user goes on working in the checkout while a call writes there.

use std::collections::BTreeSet;
use std::time::Duration;

use rustix::process::Signal;

use super::*;
use crate::test_project::{eventually, send};

const BUILD: &str = r#"{ name = 'build', run = 'sh "$NOTES/call.sh"', tools = 'write', commit = true }"#;
const CHECK: &str =
    r#"{ name = 'test', run = 'sh "$NOTES/call.sh"' }, { name = 'ship', run = 'true', requires = ['test'] }"#;

/// The call runs `code`, in which `turn` waits until the user has had theirs. It does nothing when a commit is checked.
fn project_with(code: &str) -> TestProject {
    let project = Machine::Namespaces.project().after(
        r#"mkdir dir "$NOTES/turns"; for f in a b dir/c; do seq 30 | sed "s|^|$f |" >$f; done; printf '.env\ndata/\n' >.gitignore; git add .; git commit -qm files"#,
    );
    project.settings("allow.write = ['~/turns']");
    let turn = r#"turn() { : >"$NOTES/turns/user"; while [ -e "$NOTES/turns/user" ]; do sleep 0.01; done; }"#;
    project.put_note(
        "call.sh",
        &format!("case $PWD in */check-*) exit; esac\n{turn}\n{code}"),
    );
    project
}

impl TestProject {
    fn wait_for_turn(&self) {
        eventually("it is the user's turn", || self.notes.join("turns/user").exists());
    }

    fn take_turn(&self, code: &str) {
        self.wait_for_turn();
        self.shell(&format!("{code}\nrm \"$NOTES/turns/user\""));
    }

    fn play(&self, phases: &str, turns: &[&str]) -> Finished {
        let running = self.start_mode(phases);
        turns.iter().for_each(|code| self.take_turn(code));
        running.finish()
    }

    fn kill_supervisor(&self) {
        let holder = self.shell("cat .git/gatefold/calls/r/*/lock");
        send(holder.trim().parse().unwrap(), Signal::KILL);
    }

    /// The lines that `code` prints as added or removed.
    fn changed_lines(&self, code: &str) -> Vec<String> {
        let patch = self.shell(code);
        let is_change = |line: &&str| {
            line.starts_with(['+', '-']) && !line.starts_with("+++") && !line.starts_with("---")
        };
        patch.lines().filter(is_change).map(str::to_owned).collect()
    }
}

#[test]
#[ignore = "needs namespaces"]
fn a_save_during_a_writing_call_stays_the_users_even_in_the_same_file() {
    let project = project_with("sed -i '1i first' a; turn; echo last >>a; echo new >feature; turn");
    project
        .play(
            BUILD,
            &[
                "sed -i '15a mine' a; echo private >notes; rm b",
                "echo also >>dir/c",
            ],
        )
        .exits(0);
    for patch in ["git show --format=", "$GATEFOLD diff r"] {
        assert_eq!(project.changed_lines(patch), ["+first", "+last", "+new"]);
    }
    assert_eq!(
        project.shell("git status --short"),
        " M a\n D b\n M dir/c\n?? notes\n"
    );
    project
        .gatefold("log r")
        .says("somebody else edited meanwhile: a, b, dir/c, notes");
    project.gatefold("verify r").exits(0);
}

#[test]
#[ignore = "needs namespaces"]
fn every_way_in_which_a_call_writes_is_its_own() {
    let project = project_with(
        r#"cd dir; echo 1 >>../a; cd ..; mv dir moved; echo 2 >>moved/c; ln -s b link; echo 3 >>link; chmod +x b
        ln README hard; echo 4 >>hard; rm hard; ln .gitignore twin;  exec 3>open; mv open renamed; sleep 0.2; echo 5 >&3; exec 3>&-
        (echo 11 >/dev/stdout) >out; echo 12 >one; ln one two; echo 13 >>two
        mkdir -p build/x /tmp/in/deep; echo 6 >build/x/f; echo 7 >/tmp/in/deep/f; tar -C /tmp -c in | tar -x
        seq 30000 >large; echo 8 >>large; truncate -s 2 b; echo 9 >/proc/self/cwd/odd; echo 10 >"$(printf 'x\377')""#,
    );
    project.play(BUILD, &[]).exits(0);
    let edits = project.events("edited_from_outside");
    assert!(edits.is_empty(), "{edits:?}");
    assert_eq!(project.shell("git status --short"), "");
    assert_eq!(
        project.shell("git show HEAD:renamed HEAD:in/deep/f HEAD:odd"),
        "5\n7\n9\n"
    );
}

#[test]
#[ignore = "needs namespaces"]
fn a_save_that_the_call_writes_over_is_not_lost() {
    let project = project_with("cp a /tmp/a; turn; cp /tmp/a a; rm notes; echo reset >.env");
    let phase = BUILD.replace(", commit = true", "");
    project
        .play(&phase, &["echo mine >>a; echo private >notes; echo saved >.env"])
        .exits(0)
        .says("notes");
    project.gatefold("apply r").exits(0);
    assert_eq!(
        project.shell("tail -qn1 a notes; cat .gatefold/trash/*/changed/.env"),
        "mine\nprivate\nsaved\n"
    );
}

#[test]
#[ignore = "needs namespaces"]
fn an_edit_of_the_calls_lines_or_of_a_file_that_it_has_open_holds_up_the_commit() {
    for (call, user) in [
        ("echo new >>a; turn", "sed -i s/new/mine/ a"),
        ("exec 3>>a; echo new >&3; turn", "sed -i 1d a"),
    ] {
        let project = project_with(call);
        project.play(BUILD, &[user]).exits(3).says("an edit of yours");
        assert_eq!(project.shell("git log -1 --format=%s"), "files\n");
    }
}

#[test]
#[ignore = "needs namespaces"]
fn the_users_text_reaches_no_commit_under_another_name() {
    let two_calls = format!(
        r#"{{ name = 'first', run = 'sh "$NOTES/call.sh"', tools = 'write' }}, {}"#,
        BUILD.replace(r#"sh "$NOTES/call.sh""#, r#"sh "$NOTES/second.sh""#)
    );
    for (first, user, second) in [
        ("seq 20 >n; turn; mv n m", "sed -i s/10/mine/ n", ":"),
        ("seq 20 >n; turn", "sed -i s/10/mine/ n", "mv n m; echo more >>m"),
        (
            "turn; mv dir lib; sed -i s/$/_/ lib/*",
            "echo mine >dir/notes",
            ":",
        ),
        (
            "turn; mv data stuff",
            "echo mine >data/new; sed -i s/$/_/ data/old",
            ":",
        ),
        ("turn", ":", ": >.gitignore; sed -i s/$/_/ data/old"),
        ("turn; mv data stuff", ":", "sed -i s/$/_/ stuff/old"),
        ("turn", "echo mine >data/new", ": >.gitignore"),
    ] {
        let project = project_with(first).after("mkdir data; echo mine >data/old");
        project.put_note("second.sh", second);
        let ran = project.play(&two_calls, &[user]);
        assert!(matches!(ran.code, Some(0 | 3)), "{}", ran.stderr);
        assert_eq!(
            project.shell("git grep -l mine HEAD; true"),
            "",
            "{first}; {second}"
        );
    }
}

#[test]
#[ignore = "needs namespaces"]
fn an_ignored_file_that_the_run_has_made_is_committed_once_it_is_not_ignored() {
    let project = project_with(": >.gitignore");
    let first = "{ name = 'first', run = 'mkdir data; echo made >data/lock', tools = 'write' }";
    project.play(&format!("{first}, {BUILD}"), &[]).exits(0);
    assert_eq!(project.shell("git show HEAD:data/lock"), "made\n");
}

#[test]
#[ignore = "needs namespaces"]
fn a_save_among_build_output_goes_to_the_trash_and_the_runs_own_output_does_not() {
    let clean = "{ name = 'clean', run = 'rm -rf build', tools = 'write' }";
    for (code, phases) in [
        ("rm -rf build", BUILD.to_owned()),
        ("", format!("{BUILD}, {clean}")),
    ] {
        let project = project_with(&format!("echo made >build/app; turn; {code}"));
        project.shell("echo build >>.git/info/exclude; mkdir build");
        project.play(&phases, &["echo mine >build/notes"]).exits(0);
        assert_eq!(
            project.shell("grep -rh -e mine -e made .gatefold/trash"),
            "mine\n"
        );
    }
}

#[test]
#[ignore = "needs namespaces"]
fn build_output_past_the_copy_limit_goes_to_the_trash_when_it_is_written_over() {
    let elsewhere = tempfile::tempdir_in("/dev/shm").unwrap();
    for (has_tracer, store) in [(true, None), (true, Some(elsewhere.path())), (false, None)] {
        let mut project = project_with("turn; echo made >build/large");
        project.shell("echo build >>.git/info/exclude; mkdir build; echo mine >build/large");
        // No link reaches another file system, and that one may be small.
        let size = if let Some(store) = store {
            project
                .environment
                .insert("GATEFOLD_STORE", store.join("store").display().to_string());
            project.shell("cd build; seq 20000 | xargs touch");
            5
        } else {
            project.shell("truncate -s 1025M build/large");
            1025 << 20
        };
        if !has_tracer {
            forbid(libc::SYS_seccomp, libc::EBUSY);
        }
        project
            .play(&BUILD.replace(", commit = true", ""), &[":"])
            .exits(0);
        assert_eq!(
            project.shell(
                "cat build/large; cd .gatefold/trash/*/output/build; ls; head -c 5 large; wc -c <large"
            ),
            format!("made\nlarge\nmine\n{size}\n")
        );
    }
}

#[test]
#[ignore = "needs namespaces"]
fn linked_build_output_outlasts_a_write_under_another_name() {
    let later = "{ name = 'later', run = 'echo made >build/moved', tools = 'write' }";
    let project = project_with(
        "cd build; mv a renamed; echo made >renamed; mv d e; echo made >e/b; ln c link; echo made >link; mv f moved",
    );
    project.shell("echo build >>.git/info/exclude; mkdir -p build/d; cd build; seq 20000 | xargs touch");
    project.shell("cd build; for f in a d/b c f; do echo mine >$f; done");
    project.play(&format!("{BUILD}, {later}"), &[]).exits(0);
    assert_eq!(
        project.shell("for f in a d/b c f; do cat .gatefold/trash/*/output/build/$f; done"),
        "mine\n".repeat(4)
    );
}

#[test]
#[ignore = "needs namespaces"]
fn the_users_content_in_a_build_folder_goes_to_the_trash_whoever_has_touched_the_file() {
    let phases = r#"{ name = 'first', run = 'sh "$NOTES/call.sh"', tools = 'write' }, { name = 'clean', run = 'rm -r build', tools = 'write' }"#;
    for has_tracer in [true, false] {
        let project = project_with("cd build; touch touched; sed -i s/x/y/ rewritten; echo made >built");
        project.shell("echo build >>.git/info/exclude; mkdir build; cd build; for f in touched rewritten extended; do echo mine $f >$f; done");
        if !has_tracer {
            forbid(libc::SYS_seccomp, libc::EBUSY);
        }
        project
            .run(&["run", &project.mode(phases), "g", "--id=r", "--pause-after=first"])
            .exits(3);
        project.shell("cd build; echo mine built >built; echo mine new >new; echo mine more >>extended");
        project.gatefold("resume r").exits(0);
        assert_eq!(
            project.shell("grep -rh mine .gatefold/trash | cut -c6- | sort | xargs"),
            "built extended more new rewritten touched\n"
        );
    }
}

#[test]
#[ignore = "needs namespaces"]
fn a_save_that_a_call_touches_and_a_folder_that_the_user_moves_back_are_not_the_runs_own() {
    let phases = format!(
        "{}, {{ name = 'clean', run = 'rm -r build dist', tools = 'write' }}",
        BUILD.replace(", commit = true", "")
    );
    let project =
        project_with("mkdir dist; echo made >dist/page; turn; touch build/touched; chmod -R u+w build");
    project.shell(
        "printf 'build\\ndist\\n' >>.git/info/exclude; mkdir build ~/dist; echo mine moved >~/dist/page",
    );
    let running = project.start(&[
        "run",
        &project.mode(&phases),
        "g",
        "--id=r",
        "--pause-after=build",
    ]);
    project.take_turn("sleep 0.05; echo mine touched >build/touched; echo mine other >build/other");
    running.finish().exits(3);
    project.shell("rm -r dist; mv ~/dist .");
    project.gatefold("resume r").exits(0);
    assert_eq!(
        project.shell("grep -rh mine .gatefold/trash | cut -c6- | sort | xargs"),
        "moved other touched\n"
    );
}

#[test]
#[ignore = "needs namespaces"]
fn a_guarded_file_stays_guarded_when_the_user_replaces_it_during_a_call() {
    let project = project_with(
        "turn; is_exposed() { cat .git/config ~/.git-credentials ~/.netrc ~/.npmrc ~/.aws/credentials ~/.kube/config | grep -q madeup || test -w gatefold.toml; }
        for try in $(seq 1000); do is_exposed || exec git status; sleep 0.01; done; exit 1",
    );
    let saves = "git config a.token madeup0001; echo madeup0002 >~/new; mv ~/new ~/.git-credentials
        mv ~/.netrc ~/old || :; echo madeup0003 >~/.netrc; : >new; mv new gatefold.toml";
    project.shell(saves);
    project.shell("echo _authToken=madeup0004 >~/linked; ln -s linked ~/.npmrc; mkdir ~/.kube");
    let more = "sed -i s/x/y/ ~/.npmrc; mkdir ~/.aws; echo madeup0005 >~/.aws/credentials
        rmdir ~/.kube; mkdir ~/.kube; echo madeup0006 >~/.kube/config";
    project.play(BUILD, &[&format!("{saves}; {more}")]).exits(0);
}

#[test]
#[ignore = "needs namespaces"]
fn the_first_login_in_a_settings_file_is_hidden_from_the_call_under_way() {
    let project = project_with(
        "turn; is_exposed() { cat .git/config ~/.npmrc ~/.yarnrc.yml | grep -q madeup; }
        grep registry ~/.npmrc && ! (echo x >>~/.npmrc) && ! (echo x >>.git/config) || exit
        for try in $(seq 1000); do is_exposed || exec git status; sleep 0.01; done; exit 1",
    );
    project.put_note(".npmrc", "registry=https://host.invalid\n");
    let logins = "git remote add a https://me:madeup0001@host.invalid/a
        echo _authToken=madeup0002 >>~/.npmrc; echo npmAuthToken: madeup0003 >~/.yarnrc.yml";
    project
        .play(BUILD, &[logins])
        .exits(0)
        .says(r#"refused writing "~/.npmrc""#);
}

#[test]
#[ignore = "needs namespaces"]
fn what_appears_during_a_call_stays_in_its_reach_if_it_may_read_or_write_that() {
    let project = project_with("echo one >login; turn; sleep 0.3; echo two >>login; cat ~/.aws/config");
    project.shell("ln -s $PWD/login ~/.netrc");
    let phase = BUILD.replace("commit = true", "may_read = ['~/.aws']");
    project
        .play(&phase, &["mkdir ~/.aws; touch ~/.aws/config"])
        .exits(0);
    assert_eq!(project.read("login"), "one\ntwo\n");
}

#[test]
#[ignore = "needs namespaces"]
fn a_call_cannot_reach_the_launchers_memory() {
    let project = project_with("! ( : <>/proc/1/mem )");
    project.play(BUILD, &[]).exits(0);
}

#[test]
#[ignore = "needs namespaces"]
fn build_output_that_can_be_neither_traced_nor_copied_is_read_only() {
    let project = project_with("echo made >build/small; echo made >build/large");
    project.shell(
        "echo build >>.git/info/exclude; mkdir build; echo mine >build/large; truncate -s 8T build/large",
    );
    forbid(libc::SYS_seccomp, libc::EBUSY);
    project
        .play(&BUILD.replace(", commit = true", ""), &[])
        .exits(3)
        .says("too large to keep a copy of");
    assert_eq!(
        project.shell("cat build/small; head -c 5 build/large"),
        "made\nmine\n"
    );
}

#[test]
#[ignore = "needs namespaces"]
fn build_output_of_any_number_of_files_goes_to_the_trash() {
    let project = project_with("turn; rm -r build");
    project.shell("echo build >>.git/info/exclude; mkdir build; cd build; seq 40001 | xargs touch");
    project.play(BUILD, &[":"]).exits(0);
    assert_eq!(
        project.shell("ls .gatefold/trash/*/output/build | wc -l"),
        "40001\n"
    );
}

#[test]
#[ignore = "needs namespaces"]
fn a_change_of_mode_belongs_to_whoever_made_it() {
    let project = project_with("echo new >>a; turn; chmod +x b");
    project.play(BUILD, &["chmod +x a; echo mine >>b"]).exits(0);
    assert_eq!(
        project.shell("git ls-tree --format='%(objectmode)' HEAD a b"),
        "100644\n100755\n"
    );
    assert_eq!(project.changed_lines("git show --format="), ["+new"]);
}

#[test]
#[ignore = "needs namespaces"]
fn an_edit_of_a_file_that_two_calls_write_at_once_holds_up_the_commit() {
    for (user, exit) in [(":", 0), ("sed -i '15a mine' a", 3)] {
        let project = project_with(
            r#"if [ ${GATEFOLD_PHASE##*/} = one ]; then sed -i '1i one' a; turn; : >"$NOTES/turns/go"; until grep -q two a; do sleep 0.01; done
            else until [ -e "$NOTES/turns/go" ]; do sleep 0.01; done; echo two >>a; fi"#,
        );
        let part =
            |name: &str| format!(r#"{{ name = '{name}', run = 'sh "$NOTES/call.sh"', tools = 'write' }}"#);
        let phases = format!(
            "{{ name = 'both', shared_tree = true, parallel = [{}, {}] }}, {{ name = 'save', run = 'true', commit = true }}",
            part("one"),
            part("two")
        );
        project.play(&phases, &[user]).exits(exit);
        assert_eq!(project.shell("git grep -l mine HEAD; true"), "");
    }
}

#[test]
#[ignore = "needs namespaces"]
fn a_commit_waits_if_the_log_of_writes_is_incomplete() {
    for user in ["echo mine >>b", "echo private >notes", "rm b", ": >b"] {
        let project = project_with("turn");
        let user = format!("{user}; for log in .git/gatefold/calls/r/*/writes/log; do : >$log; done");
        project.play(BUILD, &[&user]).exits(3).says("an edit of yours");
        assert_eq!(project.shell("git log -1 --format=%s"), "files\n");
    }
}

#[test]
#[ignore = "needs namespaces"]
fn edits_before_and_after_a_crash_stay_the_users() {
    let project = project_with("grep -q first a && exit; sed -i '1i first' a; turn; turn");
    let running = project.start_mode(BUILD);
    project.take_turn("echo before >>b");
    project.wait_for_turn();
    running.kill();
    project.kill_supervisor();
    project.shell("echo after >>a");
    project.gatefold("resume r").exits(0);
    assert_eq!(project.changed_lines("git show --format="), ["+first"]);
}

#[test]
#[ignore = "needs namespaces"]
fn calls_at_once_do_not_take_each_other_for_the_user() {
    let project = project_with(
        "n=${GATEFOLD_PHASE##*/}; echo $n >$n; until [ -e one ] && [ -e two ]; do sleep 0.01; done; [ $n = one ] || turn",
    );
    let branch = |name: &str| format!(r#"{{ name = '{name}', run = 'sh "$NOTES/call.sh"' }}"#);
    let phases = format!(
        "{{ name = 'both', parallel = [{}, {}] }}",
        branch("one"),
        branch("two")
    );
    project.play(&phases, &["echo mine >notes"]).exits(0);
    assert_eq!(project.changed_lines("$GATEFOLD diff r"), ["+one", "+two"]);
}

#[test]
#[ignore = "needs namespaces"]
fn an_edit_during_a_check_is_never_learnt_as_its_output() {
    let own_files = "echo x >tmpa$$; rm tmpa$$; turn; turn";
    for [edit, undo] in [
        ["echo 2 >data", "echo 1 >data"],
        ["echo x >tmpb1c", "rm tmpb1c"],
        ["echo 2 >>data", ":"],
    ] {
        let project = project_with(own_files).after("echo 1 >data");
        project
            .play(CHECK, &[edit, undo].repeat(3))
            .exits(3)
            .says("you or another program edited files");
        // A retry does not make them the command's.
        project.gatefold("retry r");
        let running = project.start(&["resume", "r"]);
        [edit, undo, ":", ":"]
            .iter()
            .for_each(|code| project.take_turn(code));
        running.finish().exits(0);
    }
}

#[test]
#[ignore = "needs namespaces"]
fn a_check_that_generates_tracked_files_again_runs_once() {
    let project = project_with(
        "cp -r dir /tmp; rm -r dir; sleep 0.1; cp -r /tmp/dir .; mv a t.py; mv t.py a; echo >>\"$NOTES/turns/runs\"",
    );
    project.play(CHECK, &[]).exits(0);
    assert_eq!(project.note("turns/runs"), "\n");
}

#[test]
#[ignore = "needs namespaces"]
fn a_writing_commands_pass_does_not_vouch_for_an_edit_that_it_may_have_missed() {
    let project = project_with("turn");
    project
        .play(
            &CHECK.replacen(" }", ", tools = 'write' }", 1),
            &["echo broken >>a", ":"],
        )
        .exits(0);
}

#[test]
#[ignore = "needs namespaces"]
fn a_machine_that_cannot_trace_writes_refuses_to_commit_in_the_checkout() {
    let project = project_with("echo new >>a");
    forbid(libc::SYS_seccomp, libc::EBUSY);
    project
        .play(BUILD, &[])
        .exits(1)
        .says("cannot tell a call's writes")
        .says("--branch");
    project.play(&BUILD.replace(", commit = true", ""), &[]).exits(0);
    assert_eq!(project.changed_lines("$GATEFOLD diff r"), ["+new"]);
    for command in ["apply r --branch feature", "continue r more --branch feature"] {
        project.gatefold(command).exits(1).says("may have edits of yours");
    }
}

/// Shell code that adds `line` to a file, in one of the ways in which programs save.
fn insertion(random: &mut fastrand::Rng, line: &str, own_file: &str) -> String {
    let (file, after) = (
        ["a", "b", "dir/c", own_file][random.usize(..4)],
        random.u8(1..=30),
    );
    let edited = format!(
        "touch {file}; {{ head -n {after} {file}; echo {line}; tail -n +{} {file}; }}",
        after + 1
    );
    match random.u8(..3) {
        0 => format!("echo {line} >>{file}"),
        1 => format!("{edited} >.new; mv .new {file}"),
        _ => format!("{edited} >.new; cat .new >{file}; rm .new"),
    }
}

/// `FILE_SEEDS=FROM..TO` chooses the seeds.
#[test]
#[ignore = "needs namespaces"]
fn whoever_writes_when_no_line_is_lost_and_the_commit_has_only_the_calls() {
    let seeds = std::env::var("FILE_SEEDS").unwrap_or("0..8".into());
    let (from, to) = seeds.split_once("..").unwrap();
    for seed in from.parse().unwrap()..to.parse().unwrap() {
        let mut random = fastrand::Rng::with_seed(seed);
        let turns = random.usize(1..=4);
        let mut script = |who: &str| {
            Vec::from_iter((0..turns).map(|turn| insertion(&mut random, &format!("{who}-{turn}"), who)))
        };
        let (calls, users) = (script("call"), script("user"));
        let project = project_with(&format!(
            "[ -e \"$NOTES/killed\" ] && exit\n{}\nturn\nturn",
            calls.join("\nturn\n")
        ));
        let running = project.start_mode(BUILD);
        users.iter().for_each(|code| project.take_turn(code));
        let ran = if random.u8(..3) == 0 {
            project.wait_for_turn();
            running.kill();
            project.put_note("killed", "");
            std::thread::sleep(Duration::from_millis(random.u64(..100)));
            project.kill_supervisor();
            project.gatefold("resume r")
        } else {
            project.take_turn(":");
            running.finish()
        };
        let story = format!(
            "seed {seed}\n{calls:#?}\n{users:#?}\n{}{}",
            ran.stdout, ran.stderr
        );
        let lines_of = |who: &str, code: &str| {
            BTreeSet::from_iter(
                project
                    .shell(&format!("{code} | grep ^{who}-; true"))
                    .lines()
                    .map(str::to_owned),
            )
            .len()
        };
        assert_eq!(lines_of("user", "cat a b dir/c user"), turns, "{story}");
        assert_eq!(lines_of("user", "git grep -h -e - HEAD"), 0, "{story}");
        match ran.code {
            Some(0) => assert_eq!(lines_of("call", "git grep -h -e - HEAD"), turns, "{story}"),
            _ => assert_eq!(project.status()["waiting"][0]["kind"], "commit", "{story}"),
        }
    }
}

#[test]
#[ignore = "needs namespaces"]
fn afterwards_the_check_runs_confined_on_the_runs_change_alone() {
    let project = project_with(r#"! echo >"$NOTES/escaped" && grep -q new a"#);
    let build = "{ name = 'build', run = 'echo new >>a', tools = 'write' }";
    project.play(&format!("{build}, {CHECK}"), &[]).exits(0);
    project
        .gatefold("apply r --branch feature")
        .exits(0)
        .says("Running test again");
    assert_eq!(project.changed_lines("git show --format= feature"), ["+new"]);
}
