//! A check that could test an installed copy of the project instead of the run's files.

use super::*;

const PACKAGES: &str = ".venv/lib/python3.12/site-packages";

fn project_with(install: &str) -> TestProject {
    TestProject::new().after(&format!(
        r#"mkdir -p src/app libs/ui node_modules/@us {PACKAGES}; : >.venv/pyvenv.cfg; printf '.venv\nnode_modules\n' >.gitignore
        : >src/app/__init__.py; echo 'def f(): return 1' | tee src/app/core.py >tool.py
        echo '{{"name": "@us/ui"}}' >libs/ui/package.json; echo 'exports.f = 1' >libs/ui/index.js
        git add .; git commit -qm code; P={PACKAGES}; {install}"#
    ))
}

fn phases(file: &str, check: &str) -> String {
    let build = writing(&format!("echo broken >>{file}"), "");
    format!("{build}, {{ name = 'test', run = '{check}', commit = true }}")
}

#[test]
fn a_check_beside_a_stale_copy_gives_no_verdict() {
    let elsewhere = "mkdir -p ~/env/bin; cp -r src/app $P; mv .venv/lib ~/env";
    let older = "cp -r src/app $P; echo later >>src/app/core.py; git commit -qam later";
    for (install, file) in [
        ("cp -r src/app $P", "src/app/core.py"),
        ("cp -r src/app $P", "src/app/__init__.py"),
        ("cp tool.py $P", "tool.py"),
        ("cp -r libs/ui node_modules/@us", "libs/ui/index.js"),
        (elsewhere, "src/app/core.py"),
        (older, "src/app/core.py"),
    ] {
        for flag in ["--sandbox=off", "--branch=b"] {
            let mut project = project_with(install);
            let path = format!(
                "{}/env/bin:{}",
                project.notes.display(),
                project.environment["PATH"]
            );
            project.environment.insert("PATH", path);
            let mode = project.mode(&phases(file, "true"));
            project
                .run(&["run", &mode, "g", "--id=r", flag])
                .exits(3)
                .says(&format!("lacks the run's change of {file:?}"));
        }
    }
}

#[test]
fn only_a_retry_that_leaves_the_copy_stale_accepts_it() {
    let twice = format!(
        "{}, {}",
        phases("tool.py", "true"),
        phases("tool.py", "true")
            .replace("'build'", "'again'")
            .replace("'test'", "'retest'")
    );
    for (answer, exit) in [(":", 0), ("cp tool.py .venv/lib/*/site-packages", 3)] {
        let project = project_with("cp tool.py $P");
        project.run_mode(&twice).exits(3);
        project.shell(answer);
        project.gatefold("retry r").exits(0);
        project.gatefold("resume r").exits(exit);
        project.gatefold("verify r").exits(0);
    }
}

#[test]
fn a_link_a_fresh_install_or_another_package_of_that_name_raises_no_question() {
    let reinstall = format!("cp -r src/app {PACKAGES}");
    for (install, file, check) in [
        ("ln -s $PWD/src/app $P", "src/app/core.py", "true"),
        ("ln -s ../../libs/ui node_modules/@us", "libs/ui/index.js", "true"),
        ("cp -r src/app $P", "src/app/core.py", &reinstall),
        (
            "cp -r src/app $P; echo 'def other(): pass' >$P/app/core.py",
            "src/app/core.py",
            "true",
        ),
        ("cp src/app/core.py $P", "src/app/core.py", "true"),
    ] {
        project_with(install).run_mode(&phases(file, check)).exits(0);
    }
}
