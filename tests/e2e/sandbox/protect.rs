//! Changes that a person must approve. These hold with or without the sandbox.

use crate::test_project::{AGENT, Finished, TestProject};

fn project_with(files: &[(&str, &str)], builder: &str) -> TestProject {
    let project = TestProject::without_git("project");
    for (name, text) in files {
        project.write(name, text);
    }
    project.committed().hook(&format!(
        "CLEAN_ROUND=1; if [ \"$GATEFOLD_ROLE\" = builder ]; then {builder}; fi"
    ))
}

fn run(project: &TestProject, check: &str, flags: &[&str]) -> Finished {
    project.run(
        &[
            &[
                "run",
                "build-review",
                "g",
                "--id=r",
                AGENT,
                &format!("--input=check={check}"),
            ],
            flags,
        ]
        .concat(),
    )
}

#[test]
fn a_changed_check_script_needs_approval_however_the_command_names_it() {
    for (check, flags) in [
        ("sh ci/check.sh", &[][..]),
        ("sh ci/check.sh", &["--worktree"]),
        ("cd ci && CI=1 timeout 60 sh -e ./check.sh", &[]),
        ("true; bash -c '. ci/check.sh'", &[]),
    ] {
        let project = project_with(&[("ci/check.sh", "false\n")], "echo true >ci/check.sh");
        run(&project, check, flags)
            .exits(3)
            .says("protected files")
            .says("\"ci/check.sh\"");
        project.gatefold("resume r").exits(3);
        project.gatefold("approve r").exits(0);
        project.gatefold("resume r").exits(0);
        assert_eq!(project.calls().len(), 2);
        project.gatefold("verify r").exits(0);
        project.gatefold("whatif r").exits(0);
    }
}

#[test]
fn wrappers_options_and_shell_syntax_hide_no_script() {
    let cases: [(&str, &[&str]); 6] = [
        (
            "ci/check.sh",
            &[
                r#"sh "$PWD/ci/check.sh""#,
                r#"sh "$(git rev-parse --show-toplevel)/ci/check.sh""#,
                "(cd ci && true) && sh ci/check.sh",
                "/usr/bin/env -u A timeout -s KILL 60 nohup bash -o errexit ci/check.sh>/dev/null",
                "sh <ci/check.sh",
                "cat ci/check.sh | sh",
                "for each in ci/*.sh; do sh $each; done",
            ],
        ),
        ("run", &["sh run"]),
        (
            "ci/c.py",
            &["true || python3 -W error ci/c.py", "true || python3 -m ci.c"],
        ),
        ("ci/c.mk", &["true || make test -f ci/c.mk"]),
        ("GNUmakefile", &["true || make test"]),
        (
            "ci/package.json",
            &["true || npm test --workspaces", "true || npm --prefix=ci test"],
        ),
    ];
    let files = [
        "ci/check.sh",
        "run",
        "ci/c.py",
        "ci/c.mk",
        "Makefile",
        "ci/package.json",
    ]
    .map(|name| (name, "false\n"));
    for (script, checks) in cases {
        for check in checks {
            let project = project_with(&files, &format!("echo : >{script}"));
            run(&project, check, &[])
                .exits(3)
                .says("protected files")
                .says(&format!("\"{script}\""));
        }
    }
}

#[test]
fn a_link_an_ignored_file_or_a_script_that_restores_itself_needs_approval_too() {
    let files = [
        ("a/check.sh", "false\n"),
        ("b/check.sh", "true\n"),
        (".gitignore", "own.sh\n.claude\n.npmrc\n"),
        ("package.json", "{}"),
    ];
    for (check, builder, named) in [
        ("sh link/check.sh", "ln -sfn b link", "link"),
        ("sh own.sh", "echo true >own.sh", "own.sh"),
        (
            "true || npm test",
            "echo script-shell=/bin/true >.npmrc",
            ".npmrc",
        ),
        (
            "true",
            "mkdir .claude; echo {} >.claude/settings.local.json",
            ".claude/settings.local.json",
        ),
        (
            "true",
            "mkdir hooks; echo : >hooks/pre-commit",
            "hooks/pre-commit",
        ),
    ] {
        let project = project_with(&files, builder);
        project.shell("ln -s a link; echo false >own.sh; git config core.hooksPath hooks");
        run(&project, check, &[])
            .exits(3)
            .says("protected files")
            .says(&format!("\"{named}\""));
        project.gatefold("approve r").exits(0);
        project.gatefold("resume r").exits(0);
    }
    let project = project_with(&files, "true");
    let phases = "{ name = 'build', run = 'echo git checkout -q a >a/check.sh' }, { name = 'test', run = 'sh a/check.sh' }";
    project
        .run(&["run", &project.mode(phases), "g"])
        .exits(3)
        .says("\"a/check.sh\"");
}

#[test]
fn notify_does_not_run_a_script_that_the_run_has_made() {
    let project = project_with(&[("README", "")], r#"echo 'touch "$NOTES/escaped"' >tell.sh"#);
    project.settings("notify = 'sh tell.sh'");
    run(&project, "true", &[])
        .exits(3)
        .says("the run has changed \"tell.sh\"");
    assert_eq!(project.shell(r#"ls "$NOTES" | grep -c escaped || true"#), "0\n");
}

#[test]
fn other_changes_need_none() {
    let files = [
        ("check.sh", "true\n"),
        ("data", "x\n"),
        ("package.json", r#"{"scripts": {"test": "true"}}"#),
    ];
    let add_dependency = r#"echo '{"scripts": {"test": "true"}, "dependencies": {}}' >package.json"#;
    for (check, builder) in [
        ("grep -q y data", "echo y >data"),
        ("sh new.sh", "echo true >new.sh"),
        ("grep -q y check.sh", "echo y >check.sh"),
        ("sh check.sh data", "echo y >data"),
        ("true || npm test", add_dependency),
        // The first round breaks the script, and the second puts it back.
        (
            "sh check.sh",
            "if grep true check.sh; then echo false >check.sh; else echo true >check.sh; fi",
        ),
    ] {
        run(&project_with(&files, builder), check, &[]).exits(0);
    }
    let project = project_with(&files, r#"echo '{"scripts": {"test": "exit 0"}}' >package.json"#);
    run(&project, "true || npm test", &[])
        .exits(3)
        .says("package.json");
}

#[test]
fn the_users_own_edit_between_calls_needs_none() {
    let project = project_with(&[("check.sh", "false\n")], "true");
    run(&project, "sh check.sh", &["--pause-after=build"]).exits(3);
    project.write("check.sh", "true\n");
    project.gatefold("resume r").exits(0);
}

#[test]
fn settings_add_patterns_and_take_them_away() {
    let files = [("check.sh", "true\n"), ("fixtures/a/b", "x\n")];
    let project = project_with(&files, "echo : >check.sh; rm fixtures/a/b; echo {} >.mcp.json");
    project.settings("protect = ['fixtures', '!check.sh']");
    run(&project, "sh check.sh", &[]).exits(3);
    assert_eq!(
        project.status()["waiting"][0]["text"],
        "\".mcp.json\"\n\"fixtures/a/b\"\n"
    );

    project.settings("protect = ['../up']");
    project
        .gatefold("modes")
        .exits(2)
        .says("is not a pattern of files");
}

#[test]
fn the_reviewer_is_told_of_deleted_and_skipped_tests() {
    let files = [
        ("tests/test_a.py", "def test_a():\n    assert False\n"),
        ("src/lib.rs", "#[test]\nfn a() {}\n#[test]\nfn b() {}\n"),
        ("b.test.js", "it('works', () => {});\n"),
        ("tests/test_off.py", "def test_off():\n    assert not 1\n"),
        (
            "pyproject.toml",
            "\u{feff}[tool.pytest.ini_options]\naddopts = [\n",
        ),
        ("package.json", "{}"),
        ("tests/golden.bin", "\0"),
        ("tests/test_moved.py", "def test_moved():\n    assert True\n"),
    ];
    let builder = r"rm tests/test_a.py; printf '#[test]\n#[ignore]\nfn a() {}\n#[test]\nfn b() {}\n' >src/lib.rs
        echo >b.test.js; mv tests/test_moved.py tests/test_there.py; mv tests/test_off.py tests/test_off.py.disabled
        echo --ignore=x >>pyproject.toml; echo '{ }' >package.json; echo pass >conftest.py; echo >ruff.toml; printf '[lints.rust]\nunused = 0' >Cargo.toml
        rm tests/golden.bin; echo 'list.Skip(1); split.skip(1)' >Paging.cs";
    let project = project_with(&files, builder);
    run(&project, "true", &[]).exits(0);
    let told = [
        "\"tests/test_a.py\": the file is deleted",
        "\"tests/golden.bin\": the file is deleted",
        "\"src/lib.rs\": skip marks added: 1",
        "\"b.test.js\": tests removed: 1",
        "\"tests/test_off.py\": the file is moved",
        "\"pyproject.toml\": the test runner's settings",
        "\"conftest.py\": the test runner's settings",
        "\"ruff.toml\": a linter's",
        "\"Cargo.toml\": a linter's",
    ];
    project.was_shown("review-1", &told, &["test_moved", "package.json", "Paging.cs"]);
    project.gatefold("verify r").exits(0);
}

#[test]
fn stars_in_a_command_match_one_name_as_they_do_in_the_shell() {
    let project = TestProject::new();
    for name in ["ci/near/a.sh", "ci/far/below/a.sh"] {
        project.write(name, "");
    }
    let scripts = gatefold_adapters::scripts_of("sh ci/***/a.sh", &project.root);
    assert!(
        matches!(&scripts[..], [only] if only.path.ends_with("near/a.sh")),
        "{scripts:?}"
    );
}

#[test]
fn the_scripts_that_a_check_loads_are_found_but_not_the_code_that_it_checks() {
    let project = TestProject::new();
    for (name, text) in [
        (
            "Makefile",
            "include $(wildcard *.mk)\ntest:\n\t@sh ci/check.sh\n\t$(MAKE) -C sub\n\tsh bin/test\n\tsh bin/lint\n",
        ),
        ("rules.mk", ""),
        (
            "ci/check.sh",
            "# not old.sh\r\n. \"$(dirname \"$0\")/lib.sh\"\r\npython3 app.py\r\nnpm test\r\nsh ci/check.sh",
        ),
        (
            "ci/lib.sh",
            ". ./limits\n. src/math.sh\ncd ci && for s in one; do sh part-$s.sh; done\npython3 tools/run_tests.py",
        ),
        (
            "package.json",
            r#"{ "scripts": { "test": "./unit-test.sh && node index.js && ./app.sh" } }"#,
        ),
    ] {
        project.write(name, text);
    }
    project.shell("mkdir tools src sub bin; touch bin/test bin/lint src/math.sh sub/Makefile ci/part-one.sh limits old.sh app.py index.js app.sh unit-test.sh tools/run_tests.py");
    let scripts = gatefold_adapters::scripts_of_check("make test", &project.root);
    let found = scripts.iter().filter(|script| script.path.exists());
    assert_eq!(
        Vec::from_iter(
            found.map(|script| script.path.strip_prefix(&project.root).unwrap().to_str().unwrap())
        ),
        [
            "Makefile",
            "bin/test",
            "ci/check.sh",
            "ci/lib.sh",
            "ci/part-one.sh",
            "limits",
            "package.json",
            "rules.mk",
            "sub/Makefile",
            "tools/run_tests.py",
            "unit-test.sh"
        ]
    );
}

#[test]
fn so_are_the_parts_of_a_check_that_a_program_imports_or_starts() {
    let project = TestProject::new();
    project.write("check.py", "import os, app\nfrom ci import limits\nfrom ci.rules import all\nsubprocess.run(['node', 'lint.js'])");
    project.write(
        "lint.js",
        "const { a } = require('./ci/style');\nimport b from './index.js'",
    );
    project.shell("mkdir ci; touch app.py index.js ci/limits.py ci/rules.py ci/style.js unused.js; echo 'import spell_check, validate' >ci/test_all.py; touch spell_check.py validate.py");
    let scripts = gatefold_adapters::scripts_of_check("python3 check.py", &project.root);
    let found = scripts
        .iter()
        .map(|script| script.path.strip_prefix(&project.root).unwrap().to_str().unwrap());
    assert_eq!(
        Vec::from_iter(found),
        [
            "check.py",
            "ci/limits.py",
            "ci/rules.py",
            "ci/style.js",
            "ci/test_all.py",
            "lint.js"
        ]
    );
}

#[test]
fn the_script_of_an_agent_that_is_given_later_is_protected_too() {
    let project = project_with(&[("agent.sh", "echo '# more' >>agent.sh; echo done\n")], "true");
    let mode = project.mode("{ name = 'build', agent = 'builder', prompt = 'p' }");
    project
        .run(&[
            "run",
            &mode,
            "g",
            "--id=r",
            "--worktree",
            "--enqueue",
            "--agent-cmd=true",
        ])
        .exits(0);
    project
        .run(&["resume", "r", "--agent-cmd=sh agent.sh"])
        .exits(3)
        .says("protected files");
}
