//! The call writes over a file of which no snapshot and no earlier copy has the content.

use super::outside_edits::{BUILD, project_with};
use super::*;

pub(super) const WRITE: &str = r#"{ name = 'build', run = 'sh "$NOTES/call.sh"', tools = 'write' }"#;
const MINE_IN_TRASH: &str = "grep -rah mine .gatefold/trash | cut -c6- | sort | xargs";

#[test]
#[ignore = "needs namespaces"]
fn a_file_past_the_copy_limit_goes_to_the_trash_when_a_release_writes_over_it() {
    let project = project_with("echo made >data/large");
    project.shell("mkdir data; echo mine >data/large; truncate -s 1025M data/large");
    project.play(&BUILD.replace("commit", "once"), &[]).exits(0);
    assert_eq!(
        project.shell("head -c 5 .gatefold/trash/*/changed/data/large"),
        "mine\n"
    );
}

#[test]
#[ignore = "needs namespaces"]
fn saves_of_any_age_size_and_number_go_to_the_trash() {
    let project = project_with("mkdir dist data; echo made >dist/own; turn; rm -r dist data");
    project.shell("echo dist >>.git/info/exclude; cd; for f in dist data; do mkdir -p $f/folder/in; echo mine >$f/moved; echo mine >$f/folder/in/file; done");
    let saves = "for f in dist data; do mv ~/$f/* $f; echo mine >$f/large; truncate -s 17M $f/large; done
        for f in $(seq 130); do echo mine >dist/$f; done";
    project.play(BUILD, &[saves]).exits(0);
    assert_eq!(
        project.shell(
            "grep -rl mine .gatefold/trash | wc -l; find .gatefold/trash/*/ -type f | xargs grep -L mine"
        ),
        "136\n"
    );
}

#[test]
#[ignore = "needs namespaces"]
fn a_file_that_is_moved_in_goes_to_the_trash_whatever_its_times_and_links() {
    let project = project_with("mkdir dist/own; echo made >dist/own/file; turn; rm -r dist");
    project.shell(
        "echo dist >>.git/info/exclude; mkdir dist ~/own ~/photos; echo 'old stamp!' >dist/stamp; cd
        for f in own/file photos/one linked stamp; do echo mine ${f%/*} >$f; done; ln linked other; touch -r $OLDPWD/dist/stamp stamp; sleep 0.05",
    );
    let saves = "rm -r dist/own; mv ~/own ~/photos ~/linked ~/stamp dist; touch dist/photos/new";
    project.play(BUILD, &[saves]).exits(0);
    assert_eq!(
        project.shell("grep -rh mine .gatefold/trash | cut -c6- | sort | xargs"),
        "linked own photos stamp\n"
    );
}

#[test]
#[ignore = "needs namespaces"]
fn the_calls_own_hard_links_stay_out_of_the_trash() {
    let project =
        project_with("mkdir -p out/a; echo made >out/a/file; cp -al out/a data; sleep 1.1; rm -r data out");
    project.shell("echo out >>.git/info/exclude");
    project.play(BUILD, &[]).exits(0);
    assert_eq!(project.shell("grep -rl made .gatefold/trash; true"), "");
    for code in [
        "ln a b.bak; echo own >>a; rm b.bak",
        "cp -al dir old; mv old older; sleep 0.2; echo own >>dir/c; rm -r older",
        "cp -al dir old; ln a b.bak; echo own >>a; rm b.bak; chmod +x dir/c",
    ] {
        let project = project_with(code);
        assert!(
            !project.play(BUILD, &[]).exits(0).stdout.contains("somebody else"),
            "{code}"
        );
        assert_eq!(project.shell("git status --short; ls .gatefold/trash; true"), "");
    }
}

#[test]
#[ignore = "needs namespaces"]
fn a_release_cannot_destroy_a_file_of_which_there_is_not_even_a_link() {
    let project = project_with("echo made >data/z/last");
    project.shell("mkdir -p data/z; cd data; seq 40000 | xargs touch; echo mine >z/last");
    project.play(&BUILD.replace("commit", "once"), &[]);
    assert_eq!(
        project.shell("cat .gatefold/trash/*/changed/data/z/last"),
        "mine\n"
    );
}

#[test]
#[ignore = "needs namespaces"]
fn each_of_many_saves_of_one_file_is_kept() {
    for (folder, save) in [
        ("dist", "rm -r dist; mv ~/NUMBER dist"),
        ("dist", "cp ~/NUMBER/file dist"),
        ("data", "cp ~/NUMBER/file data"),
    ] {
        let project = project_with(&format!(
            "for turn in $(seq 7); do turn; echo made >{folder}/file; done"
        ));
        project.shell("echo dist >>.git/info/exclude; mkdir dist data; for n in $(seq 7); do mkdir ~/$n; echo mine $n >~/$n/file; sleep 0.02; done");
        let saves = Vec::from_iter((1..=7).map(|n| save.replace("NUMBER", &n.to_string())));
        project
            .play(BUILD, &Vec::from_iter(saves.iter().map(String::as_str)))
            .exits(0);
        assert_eq!(project.shell(MINE_IN_TRASH), "1 2 3 4 5 6 7\n", "{save}");
    }
}

#[test]
#[ignore = "needs namespaces"]
fn a_write_fails_if_the_disk_has_no_room_for_the_save() {
    let project = project_with(
        "echo made >dist/built; turn; for f in data/new dist/new dist/built; do
            echo made >$f && exit 1; rm $f && exit 1; : >dist/other; mv dist/other $f && exit 1
        done; rm -r dist/other",
    );
    project.shell("echo dist >>.git/info/exclude; mkdir dist data");
    let files = "data/new dist/new dist/built";
    let saves = format!("for f in {files}; do echo mine >$f; truncate -s 8T $f; done");
    project.play(WRITE, &[&saves]).exits(0);
    assert_eq!(project.shell(&format!("head -qc 5 {files}")), "mine\n".repeat(3));
}

#[test]
#[ignore = "needs namespaces"]
fn saves_are_kept_although_the_log_of_writes_is_incomplete() {
    let project = project_with("turn; echo made | tee a >.env; turn; echo made | tee b >.env");
    let second =
        "for log in .git/gatefold/calls/r/*/writes/log; do : >$log; done; echo mine 3 >b; echo mine 4 >.env";
    project
        .play(WRITE, &["echo mine 1 >a; echo mine 2 >.env", second])
        .exits(0);
    assert_eq!(project.shell(MINE_IN_TRASH), "1 2 3 4\n");
}

#[test]
#[ignore = "needs namespaces"]
fn saves_are_kept_however_the_call_ends() {
    for (kills_supervisor, command) in [(true, "resume r"), (true, "cancel r"), (false, "cancel r")] {
        let project = project_with("test -e .env && exit; turn; echo made >.env; turn");
        let running = project.start_mode(WRITE);
        project.take_turn("echo mine 1 >.env");
        project.wait_for_turn();
        running.kill();
        if kills_supervisor {
            project.kill_supervisor();
        }
        project.gatefold(command).exits(0);
        assert_eq!(project.shell(MINE_IN_TRASH), "1\n", "{command}");
    }
}

#[test]
#[ignore = "needs namespaces"]
fn a_save_of_a_tracked_file_is_kept_if_it_is_large_or_came_with_its_folder() {
    let project = project_with("turn; echo made | tee a dir/c >dir/same");
    project.shell(
        "echo same >dir/same; git add dir; git commit -qm same; cp -r dir ~; echo mine >~/dir/c; sleep 0.05",
    );
    project
        .play(WRITE, &["echo mine >a; truncate -s 17M a; rm -r dir; mv ~/dir ."])
        .exits(0)
        .says("dir/c");
    project.gatefold("apply r --with-conflicts");
    assert_eq!(
        project.shell("grep -ac mine a; grep -c mine dir/c; cat dir/same"),
        "1\n1\nmade\n"
    );
}

#[test]
#[ignore = "needs namespaces"]
fn a_save_is_kept_with_what_a_clean_filter_drops() {
    let project = project_with("turn; echo made >a");
    project.shell("echo 'a filter=strip' >.git/info/attributes; git config filter.strip.clean 'sed /mine/d'");
    project.play(WRITE, &["echo mine output >>a"]).exits(0);
    assert_eq!(project.shell(MINE_IN_TRASH), "output\n");
}

#[test]
#[ignore = "needs namespaces"]
fn a_save_goes_to_the_trash_whatever_the_call_does_before_and_after() {
    let in_repository =
        "git init -q --template= ~/n; echo mine 1 >~/n/.git/description; sleep 0.05; mv ~/n data";
    for (before, save, after) in [
        ("echo own >>a", "sed -i 's/own/mine 1/' a", "git show HEAD:a >a"),
        ("echo own >new", "echo mine 1 >>new", "rm new"),
        (
            "echo own >new",
            "echo mine 1 >>new",
            "mv new other; echo own >other",
        ),
        (":", in_repository, "rm -r data"),
        (
            "exec 3>data/f; sleep 0.3",
            "echo mine 1 >data/n; mv data/n data/f",
            "exec 3>&-; sleep 0.3; echo own >data/f",
        ),
        ("exec 3>data/f; sleep 0.3", "echo mine 1 >>data/f", "rm data/f"),
        ("exec 3>>data/f", "echo mine 1 >>data/f", "rm data/f"),
        (
            "exec 3>data/f; sleep 0.3",
            "echo mine 1 >data/f; sleep 0.3",
            "echo all my own >&3",
        ),
        (
            "echo own >dist/f",
            "echo mine 1 >dist/f",
            "mv dist/f dist/g; rm dist/g",
        ),
        (
            ":",
            "echo mine 1 >data/f",
            "ln data/f dist/link; echo own >dist/link",
        ),
        (
            "mkdir dist/x; echo own >dist/x/f; mv dist/x dist/y",
            "echo mine 1 >dist/y/f",
            "rm -r dist",
        ),
        (
            "mkdir dist/x; echo own >dist/x/f",
            "echo mine 1 >dist/x/f",
            "mv dist/x dist/y; rm -r dist",
        ),
    ] {
        let project = project_with(&format!("{before}; turn; {after}"));
        project.shell("echo dist >>.git/info/exclude; mkdir dist data");
        project.play(WRITE, &[save]).exits(0);
        assert_eq!(project.shell(MINE_IN_TRASH), "1\n", "{before}; {after}");
    }
}

#[test]
#[ignore = "needs namespaces"]
fn each_edit_of_the_calls_lines_goes_to_the_trash() {
    let project = project_with("echo own >new; turn; echo own >new; turn; echo own >new");
    project
        .play(WRITE, &["echo mine 1 >new", "echo mine 2 >new"])
        .exits(0);
    assert_eq!(project.shell(MINE_IN_TRASH), "1 2\n");
}

#[test]
#[ignore = "needs namespaces"]
fn calls_that_write_one_file_at_once_leave_nothing_in_the_trash() {
    let project = project_with(
        r#"mktemp -p ~/turns; until [ $(ls ~/turns | wc -l) = 2 ]; do sleep 0.01; done
        for n in $(seq 100); do seq 300 | tee -a data/log >>dist/log; sleep 0.01; done"#,
    );
    project.shell("echo dist >>.git/info/exclude; mkdir dist data");
    let phase = r#"{ name = 'both', for_each = "['a', 'b']", run = 'sh "$NOTES/call.sh"' }"#;
    project.play(phase, &[]).exits(0);
    assert_eq!(project.shell("find .gatefold -name log"), "");
}

#[test]
#[ignore = "needs namespaces"]
#[cfg(target_arch = "x86_64")]
fn a_32_bit_program_keeps_a_save_and_a_ring_is_refused() {
    // 425 is `io_uring_setup`, and 38 is ENOSYS.
    let project = project_with("turn; ~/program; perl -e 'syscall 425, 1, 0; exit($! != 38)'");
    // It opens `.env` with O_TRUNC, creates `new`, and exits.
    project.put_note(
        "program.s",
        r#".globl _start
        _start: mov $5, %eax; mov $old, %ebx; mov $01001, %ecx; int $0x80
        mov $8, %eax; mov $new, %ebx; mov $0644, %ecx; int $0x80
        mov $1, %eax; mov $0, %ebx; int $0x80
        old: .asciz ".env"; new: .asciz "new"
        "#,
    );
    project.shell("cd; as --32 program.s -o program.o; ld -m elf_i386 program.o -o program");
    project.play(BUILD, &["echo mine 1 >.env"]).exits(0);
    assert_eq!(project.shell(MINE_IN_TRASH), "1\n");
    assert_eq!(project.shell("git show --format= --name-only"), "new\n");
}

#[test]
#[ignore = "needs namespaces"]
fn calls_take_turns_at_a_file_so_their_commit_does_not_wait() {
    let project = project_with(
        r#"mktemp -p ~/turns; until [ $(ls ~/turns | wc -l) = 2 ]; do sleep 0.01; done
        for n in $(seq 20); do echo own >>a; echo $$ $n 1<>data/db; done"#,
    );
    project.shell("mkdir data; seq 30000 >data/db");
    let phases = r#"{ name = 'both', for_each = "['a', 'b']", shared_tree = true, tools = 'write', run = 'sh "$NOTES/call.sh"' }, { name = 'save', run = 'true', commit = true }"#;
    project.play(phases, &[]).exits(0);
    assert_eq!(
        project.shell("git show HEAD:a | grep -c own; find .gatefold/trash -name db | wc -l"),
        "40\n1\n"
    );
}

/// Two calls at once. The second runs its code once the first has come to `go`, and the first ends last.
pub(super) fn two_calls(first: &str, second: &str) -> (TestProject, &'static str) {
    let project = project_with(&format!(
        r#"after() {{ until [ -e ~/turns/$1 ]; do sleep 0.01; done; }}
        go() {{ : >~/turns/go; after done; }}
        if [ ${{GATEFOLD_PHASE##*/}} = one ]; then after ready; {first}; else : >~/turns/ready; after go; {second}; : >~/turns/done; fi"#
    ));
    project.shell("echo dist >>.git/info/exclude; mkdir dist data");
    let phases = r#"{ name = 'both', shared_tree = true, parallel = [{ name = 'one', run = 'sh "$NOTES/call.sh"', tools = 'write' }, { name = 'two', run = 'sh "$NOTES/call.sh"', tools = 'write' }] }, { name = 'save', run = 'true', commit = true }"#;
    (project, phases)
}

#[test]
#[ignore = "needs namespaces"]
fn a_save_between_the_writes_of_two_calls_is_kept_and_theirs_are_not() {
    for (first, second) in [
        ("echo own >F; turn; go", "echo own again >F"),
        ("truncate -s 17M F; sleep 0.3; turn; go", "rm F"),
        ("echo own >F; turn; go; rm F", "echo own >>F"),
        ("exec 3>>F; go; turn; rm F", "echo own >>F"),
        ("exec 3>>F; sleep 0.3; turn; go", "rm F"),
        (
            "echo own >F; turn; go",
            "perl -e 'open f, \">>F\"; truncate f, 0'",
        ),
    ] {
        for file in ["data/f", "dist/f"] {
            let (project, phases) = two_calls(&first.replace('F', file), &second.replace('F', file));
            project.play(phases, &[&format!("echo mine 1 >{file}")]).exits(0);
            assert_eq!(project.shell(MINE_IN_TRASH), "1\n", "{first}; {second}; {file}");
        }
    }
    let writes =
        "for f in data/f dist/f; do echo $$ $GATEFOLD_PHASE >$f; truncate -s 17M $f.large; done; sleep 0.3";
    let (project, phases) = two_calls(&format!("{writes}; go; rm data/* dist/*"), writes);
    project.play(phases, &[]).exits(0);
    assert_eq!(project.shell("ls .gatefold/trash; true"), "");
}

#[test]
#[ignore = "needs namespaces"]
fn a_save_is_kept_although_the_supervisor_is_late_to_see_the_calls_write_end() {
    for file in ["data/f", "dist/f"] {
        let project = project_with(&format!(
            "exec 3>{file}; turn; echo own >&3; exec 3>&-; until [ -e ~/turns/saved ]; do sleep 0.01; done; echo again >{file}"
        ));
        project.shell("echo dist >>.git/info/exclude; mkdir dist data");
        // The driver would wake its supervisor.
        let save = format!(
            "supervisor=$(cat .git/gatefold/calls/r/*/lock); both=\"$(cut -d' ' -f4 /proc/$supervisor/stat) $supervisor\"
            kill -STOP $both; rm ~/turns/user
            until [ -s {file} ]; do sleep 0.01; done; sleep 0.1
            echo mine 1 >{file}; kill -CONT $both; : >~/turns/saved; : >~/turns/user"
        );
        project.play(BUILD, &[&save]).exits(0);
        assert_eq!(project.shell(MINE_IN_TRASH), "1\n", "{file}");
    }
}

#[test]
#[ignore = "needs namespaces"]
fn an_edit_of_a_file_that_one_call_has_open_and_another_has_written_holds_up_the_commit() {
    let (project, phases) = two_calls("go; exec 3>>a; sleep 0.3; turn; echo own >&3", "echo two >>a");
    project.play(phases, &["echo mine >>a"]).exits(3);
    assert_eq!(project.shell("git grep -l mine HEAD; true"), "");
}

#[test]
#[ignore = "needs namespaces"]
fn a_link_that_the_user_makes_during_the_call_is_followed_at_once() {
    let project = project_with("echo own >>data/first; turn; echo own >>data/link");
    project.shell("mkdir data; cd data; seq 15000 | xargs touch; : >first; ln first ~/outside");
    project.play(BUILD, &["ln a data/link"]).exits(0);
    assert_eq!(
        project.shell("git status --short; git show HEAD:a | tail -1"),
        "own\n"
    );
}

#[test]
#[ignore = "needs namespaces"]
fn what_the_user_writes_to_a_file_that_they_keep_open_is_neither_lost_nor_committed() {
    for (file, before, after, exit) in [
        ("data/f", "exec 3>>F; sleep 0.1", "exec 3>&-; rm F", 0),
        ("data/f", "exec 3>>F; sleep 0.1", "rm F", 0),
        ("dist/f", "echo own >>F", "rm F", 0),
        ("a", "exec 3>>F; sleep 0.1", "echo own >&3", 3),
    ] {
        let project = project_with(&format!("{before}; turn; {after}").replace('F', file));
        project.shell("echo dist >>.git/info/exclude; mkdir dist data");
        let running = project.start_mode(BUILD);
        project.wait_for_turn();
        let mut open = std::fs::File::options()
            .append(true)
            .open(project.root.join(file))
            .unwrap();
        std::io::Write::write_all(&mut open, b"mine 1\n").unwrap();
        project.take_turn(":");
        running.finish().exits(exit);
        let places = "grep -rh mine a .gatefold/trash | sort -u; git grep mine HEAD; true";
        assert_eq!(project.shell(places), "mine 1\n", "{file}; {after}");
    }
}

#[test]
#[ignore = "needs namespaces"]
fn a_log_that_a_server_and_the_call_append_to_is_kept_once_and_before_it_goes() {
    let project = project_with("for n in $(seq 30); do turn; echo own >>data/log; done; turn; rm data/log");
    project.shell("mkdir data");
    project.play(WRITE, &["echo mine >>data/log"; 31]).exits(0);
    assert_eq!(
        project.shell("grep -rhc mine .gatefold/trash/*/ | sort -n | xargs"),
        "1 31\n"
    );
}

#[test]
#[ignore = "needs namespaces"]
fn a_repository_in_a_python_environment_goes_to_the_trash() {
    let project = project_with("turn; rm -r .venv/src; mkdir .venv/lib/x");
    project.shell("echo .venv >>.git/info/exclude; mkdir -p .venv/src/x .venv/lib; : >.venv/pyvenv.cfg; echo mine 1 >.venv/src/x/old");
    project.play(WRITE, &["echo mine 2 >.venv/src/x/new"]).exits(0);
    assert_eq!(project.shell(MINE_IN_TRASH), "1 2\n");
}

#[test]
#[ignore = "needs namespaces"]
#[cfg(target_arch = "x86_64")]
fn a_program_that_forbids_core_dumps_is_followed() {
    // 157 is `prctl`, and 4 is PR_SET_DUMPABLE.
    let project = project_with(
        r#"perl -e 'syscall 157, 4, 0; open f, "+<a"; truncate f, 2 and chmod 0755, *f or exit 1'"#,
    );
    project.play(BUILD, &[]).exits(0);
    assert_eq!(project.shell("git status --short; git show HEAD:a"), "a ");
}

#[test]
#[ignore = "needs namespaces"]
fn a_save_at_the_old_place_of_a_renamed_folder_goes_to_the_trash() {
    for then in ["rm -r dir", "cp moved/* dir"] {
        let project = project_with(&format!(
            "turn; mv dir moved; until [ -s dir/c ]; do :; done; {then}"
        ));
        let running = project.start_mode(WRITE);
        project.wait_for_turn();
        project.shell("rm ~/turns/user; while [ ! -e moved ]; do :; done; mkdir dir; echo mine saved >dir/c");
        running.finish().exits(0);
        assert_eq!(project.shell(MINE_IN_TRASH), "saved\n", "{then}");
    }
}

#[test]
#[ignore = "needs namespaces"]
fn a_line_that_is_added_to_an_untracked_file_goes_to_the_trash_when_the_call_restores_that() {
    let project = project_with("cp notes copy; turn; mv copy notes");
    project.shell("seq 10 >notes");
    project
        .play(WRITE, &["echo mine added >>notes"])
        .exits(0)
        .says("notes");
    assert_eq!(project.shell(MINE_IN_TRASH), "added\n");
}

#[test]
#[ignore = "needs namespaces"]
fn a_link_in_the_place_of_a_renamed_folder_is_no_outside_edit() {
    for (then, committed) in [
        ("echo more >>moved/c", "dir\ndir/c\nmoved/c\n"),
        ("rm dir; mv moved dir; echo more >>a", "a\n"),
    ] {
        let project = project_with(&format!("mv dir moved; ln -s moved dir; sleep 0.3; {then}"));
        let finished = project.play(BUILD, &[]).exits(0);
        assert!(!finished.stderr.contains("somebody else"), "{}", finished.stderr);
        assert_eq!(
            project.shell("git show --format= --no-renames --name-only"),
            committed
        );
    }
}

#[test]
#[ignore = "needs namespaces"]
fn only_a_password_that_the_user_has_put_in_an_env_file_holds_the_commit() {
    let mine = "echo DB_PASSWORD=madeup0001 >.env";
    for (before, turn, work, exit) in [
        ("true", "true", mine, 0),
        (mine, "true", "cp .env data/.env", 3),
        (mine, "true", "echo A=1 >>.env", 3),
        ("true", mine, "cp .env data/.env", 3),
        ("true", mine, "echo A=1 >>.env", 3),
        ("true", mine, "mv .env data/.env", 3),
    ] {
        let project = project_with(&format!("turn; {work}; echo madeup0001 >test"));
        project.shell(&format!("mkdir data; {before}"));
        let ran = project.play(BUILD, &[turn]);
        assert_eq!(ran.code, Some(exit), "{before}; {turn}; {work}\n{}", ran.stderr);
    }
}
