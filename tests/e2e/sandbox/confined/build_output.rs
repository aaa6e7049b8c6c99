//! The user's files in ignored folders that a build writes too.

use super::outside_edits::{BUILD, project_with};
use super::*;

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
    for store in [None, Some(elsewhere.path())] {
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
    let project = project_with("cd build; touch touched; sed -i s/x/y/ rewritten; echo made >built");
    project.shell("echo build >>.git/info/exclude; mkdir build; cd build; for f in touched rewritten extended; do echo mine $f >$f; done");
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
fn build_output_that_can_be_neither_linked_nor_copied_is_read_only() {
    let project = project_with("echo made >build/small; echo made >build/large");
    project.shell(
        "echo build >>.git/info/exclude; mkdir build; echo mine >build/large; truncate -s 8T build/large",
    );
    forbid(libc::SYS_linkat, libc::EPERM);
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
fn an_edit_of_a_file_that_the_same_call_has_built_goes_to_the_trash() {
    let phases = format!("{BUILD}, {{ name = 'clean', run = 'rm -r build', tools = 'write' }}");
    let project = project_with(
        "mkdir build; cd build; for f in again once own; do echo made >$f; done; turn; echo made >again",
    );
    project.shell("echo build >>.git/info/exclude");
    project
        .play(
            &phases,
            &["cd build; echo mine again >again; echo mine once >once"],
        )
        .exits(0);
    assert_eq!(
        project.shell("grep -rh mine .gatefold/trash | cut -c6- | sort | xargs"),
        "again once\n"
    );
}

#[test]
#[ignore = "needs namespaces"]
fn a_slow_write_of_the_calls_own_is_no_save() {
    let project = project_with(
        "mkdir build; cd build; { sleep 1.2; echo made; } >log; echo more >>log
        exec 3>>held; sleep 1.2; echo made >&3; echo more >>held; exec 3>&-; cd ..; rm -r build",
    );
    project.shell("echo build >>.git/info/exclude");
    project.play(BUILD, &[]).exits(0);
    assert_eq!(project.shell("grep -rl made .gatefold/trash; true"), "");
}

#[test]
#[ignore = "needs namespaces"]
fn a_hand_edit_among_packages_or_in_a_cache_goes_to_the_trash_and_nothing_else_there_does() {
    let project = project_with(
        "turn; echo own >node_modules/x/dist/b.js; mv node_modules/y node_modules/.y-old
        rm target/CACHEDIR.TAG .venv/pyvenv.cfg; rm -r node_modules target .venv",
    );
    project.shell(
        r#"printf 'node_modules\ntarget\n.venv\n' >>.git/info/exclude
        mkdir -p node_modules/x/dist node_modules/y node_modules/.cache target/debug .venv/lib
        for f in node_modules/x/dist/a.js node_modules/x/dist/b.js node_modules/x/dist/c.js node_modules/y/alone.js node_modules/.cache/a \
            target/CACHEDIR.TAG target/debug/a.o .venv/pyvenv.cfg .venv/lib/a.py .venv/lib/b.py; do echo installed >$f; done
        sleep 2.1; echo built | tee -a target/debug/a.o >>node_modules/.cache/a
        echo mine 1 >node_modules/x/dist/a.js; sed -i 's/.*/mine 2/' node_modules/y/alone.js .venv/lib/a.py; echo mine 3 >target/notes"#,
    );
    project
        .play(
            &BUILD.replace(", commit = true", ""),
            &["echo mine 4 >node_modules/x/dist/b.js"],
        )
        .exits(0)
        .says("node_modules/x/dist/a.js");
    assert_eq!(
        project.shell("grep -rh . .gatefold/trash/* | sort"),
        "mine 1\nmine 2\nmine 2\nmine 3\nmine 4\n"
    );
}

#[test]
#[ignore = "needs namespaces"]
fn what_was_put_among_packages_after_the_install_goes_to_the_trash_also_from_a_renamed_folder() {
    for removal in [
        "rm -r node_modules",
        "mv node_modules old; rm -r old",
        "mkdir out; mv node_modules out; rm -r out",
        "mkdir node_modules/.cache; mv node_modules/x node_modules/own node_modules/.cache; rm -r node_modules",
    ] {
        let project = project_with(removal);
        project.shell(
            "echo node_modules >>.git/info/exclude; mkdir -p node_modules/x/lib; cd node_modules; echo mine moved >~/old
            echo installed | tee x/a.js x/b.js x/lib/c.js x/lib/d.js >.package-lock.json; sleep 2.1
            echo mine edited >x/a.js; mv ~/old x; sed -i 's/.*/mine all/' x/lib/*; mkdir own; echo mine made >own/index.js",
        );
        project.play(&BUILD.replace(", commit = true", ""), &[]).exits(0);
        let kept = project.shell("grep -rh . .gatefold/trash/* | cut -c6- | sort | xargs");
        assert_eq!(kept, "all all edited made moved\n", "{removal}");
    }
}

#[test]
#[ignore = "needs namespaces"]
fn a_file_that_no_record_of_pips_lists_goes_to_the_trash_even_from_before_the_last_install() {
    let project = project_with("mv .venv data; rm data/pyvenv.cfg");
    project.shell(
        r#"echo .venv >>.git/info/exclude; mkdir -p .venv/lib/python3/site-packages; : >.venv/pyvenv.cfg; cd .venv/lib/python3/site-packages
        echo seed >_virtualenv.py; sleep 2.1; mkdir own x x-1.dist-info; echo mine >own/a.py; echo installed >x/a.py
        printf 'x/a.py,sha256=0,10\r\nx-1.dist-info/RECORD,,\r\n' >x-1.dist-info/RECORD; sleep 0.02"#,
    );
    project.play(&BUILD.replace(", commit = true", ""), &[]).exits(0);
    assert_eq!(project.shell("grep -rh . .gatefold/trash/*"), "mine\n");
}

#[test]
#[ignore = "needs namespaces"]
fn a_file_deep_in_a_cache_goes_to_the_trash_and_cargos_output_does_not() {
    let files = r#"echo target >>.git/info/exclude; mkdir -p target/debug; cd target; echo tag >CACHEDIR.TAG; echo built >.rustc_info.json; cd debug
        mkdir -p deps data own.d .fingerprint/a incremental/a-1z build/a-0123456789abcdef/out ../doc/a
        echo built | tee app app.d liba.rlib liba.d deps/liba-0123456789abcdef.rlib deps/liba.a deps/a.d .fingerprint/a/lib incremental/a-1z/graph.bin \
            build/a-0123456789abcdef/out/a.rs >../doc/a/index.html
        for f in app.toml .env data/20240105123045123.csv deps/libmine.so own; do echo mine $f >$f; done"#;
    for removal in [
        "echo built >target/debug/new; rm -r target",
        "mv target old; rm -r old",
        "mv target/debug old; rm -r old",
        "mv target/debug target/.cargo-old; rm -r target",
        "find target -type f | while read f; do echo built >$f; echo built again >$f; done",
    ] {
        let project = project_with(removal);
        project.shell(files);
        project.play(&BUILD.replace(", commit = true", ""), &[]).exits(0);
        let kept = project.shell("grep -rh . .gatefold/trash/* | LC_ALL=C sort -u | cut -c6- | xargs");
        assert_eq!(
            kept, ".env app.toml data/20240105123045123.csv deps/libmine.so own\n",
            "{removal}"
        );
    }
}
