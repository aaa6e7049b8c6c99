//! A check that could test an installed copy of the project instead of the run's files.

use super::*;

const PACKAGES: &str = ".venv/lib/python3.12/site-packages";

const STRICT: &str = "L=$HOME/__editable__.app; mkdir -p $L/app; ln -s $PWD/src/app/* $L/app; echo $L >$P/__editable__.app-1.pth";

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
    let under_another_key = r#"cp -r libs/ui node_modules/key; echo '{"dependencies": {"key": "file:libs/ui"}}' >package.json; git add .; git commit -qm key"#;
    let under_another_name = r#"cp -r src/app $P/other; mkdir $P/x-1.dist-info; cd $P/x-1.dist-info; echo other/core.py,, >RECORD
        echo "{\"url\": \"file://$OLDPWD\", \"dir_info\": {}}" >direct_url.json"#;
    for (install, file) in [
        ("cp -r src/app $P", "src/app/core.py"),
        ("cp -r src/app $P", "src/app/__init__.py"),
        ("cp tool.py $P", "tool.py"),
        ("cp -r libs/ui node_modules/@us", "libs/ui/index.js"),
        (elsewhere, "src/app/core.py"),
        (older, "src/app/core.py"),
        ("cp -r src/app $P", "src/app/new.py"),
        ("cp -r src/app $P", "src/app/new.json"),
        (STRICT, "src/app/new.py"),
        (under_another_name, "pyproject.toml"),
        (
            "mkdir node_modules/@us/ui; cp libs/ui/package.json node_modules/@us/ui",
            "libs/ui/index.js",
        ),
        (under_another_key, "libs/ui/index.js"),
        (under_another_name, "src/app/core.py"),
        (
            "cp -r src/app $P; mkdir -p ~/named/bin; mv .venv/lib ~/named",
            "src/app/core.py",
        ),
    ] {
        for flag in ["--sandbox=off", "--branch=b"] {
            let mut project = project_with(install);
            let path = format!(
                "{}/env/bin:{}",
                project.notes.display(),
                project.environment["PATH"]
            );
            project.environment.insert("PATH", path);
            let check = format!(": {}/named/bin/python", project.notes.display());
            let mode = project.mode(&phases(file, &check));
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
        (STRICT, "src/app/core.py", "true"),
        ("ln -s ../../libs/ui node_modules/@us", "libs/ui/index.js", "true"),
        ("cp -r src/app $P", "src/app/core.py", &reinstall),
        (
            ":",
            "libs/ui/index.js",
            "sleep 0.02; mkdir -p node_modules/@us/ui; cp libs/ui/package.json node_modules/@us/ui",
        ),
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

#[test]
fn a_copy_that_the_check_installs_before_it_builds_is_stale() {
    let project =
        project_with("echo dist >>.git/info/exclude; mkdir libs/ui/dist; cp libs/ui/index.js libs/ui/dist");
    let check = "sleep 0.02; mkdir node_modules/@us/ui; cd libs/ui; cp -r package.json dist ../../node_modules/@us/ui; cp index.js dist";
    project
        .run_mode(&phases("libs/ui/index.js", check))
        .exits(3)
        .says("an installed copy");
}
