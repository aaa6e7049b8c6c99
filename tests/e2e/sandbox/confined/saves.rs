//! The call writes over a file of which no snapshot and no earlier copy has the content.

use super::outside_edits::{BUILD, project_with};
use super::*;

const WRITE: &str = r#"{ name = 'build', run = 'sh "$NOTES/call.sh"', tools = 'write' }"#;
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
fn two_calls(first: &str, second: &str) -> (TestProject, &'static str) {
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
fn an_edit_of_a_file_that_one_call_has_open_and_another_has_written_holds_up_the_commit() {
    let (project, phases) = two_calls("go; exec 3>>a; sleep 0.3; turn; echo own >&3", "echo two >>a");
    project.play(phases, &["echo mine >>a"]).exits(3);
    assert_eq!(project.shell("git grep -l mine HEAD; true"), "");
}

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
        .says("have: list (like dist/list);");
}
