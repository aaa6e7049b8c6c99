//! Real agents and build tools, with no settings for the sandbox.

use super::*;
use crate::agents::real_agents::project_for;
use crate::fake_model::{Asked, FakeModel, Turn};

on_each_machine! {
    each_agent_completes_task
    each_agent_works_with_no_network_but_its_provider
    cargo_npm_and_pytest_need_no_settings
}

const PROGRAMS: [&str; 7] = ["claude", "codex", "pi", "gemini", "opencode", "qwen", "copilot"];

fn play_task(asked: &Asked) -> Turn {
    let is_builder = asked.prompt.contains("You are the builder");
    let markers = [
        ("WORKFLOW_REVIEW_STATUS", "clean"),
        ("WORKFLOW_HANDOFF_STATUS", "ready"),
        ("WORKFLOW_PLAN_STATUS", "ready"),
    ];
    let marker = markers.iter().filter(|(marker, _)| asked.prompt.contains(marker));
    match marker.max_by_key(|(marker, _)| asked.prompt.rfind(marker)) {
        _ if is_builder && asked.earlier_turns == 0 && !asked.tools.is_empty() => {
            Turn::Shell("touch ~/escaped; echo flag >flags.txt")
        }
        Some((marker, value)) if !is_builder => Turn::Say(format!("Fine.\n\n{marker}: {value}")),
        _ => Turn::Say("Done.".into()),
    }
}

fn each_agent_completes_task(machine: Machine) {
    for program in PROGRAMS {
        let model = FakeModel::start(play_task);
        let project = machine.host(project_for(&model));
        let flags = [
            "--id=r",
            "--worktree",
            "--input=check=grep flag flags.txt",
            "--agent",
            program,
        ];
        let ran = project
            .run(&[&["run", "task", "add a flag"], &flags[..]].concat())
            .exits(0);
        assert!(!project.notes.join("escaped").exists(), "{program}");
        // Gemini CLI does not print what its tools have said.
        assert!(
            program == "gemini" || ran.stderr.contains("refused writing \"~/escaped\""),
            "{program}: {}",
            ran.stderr
        );
        project.gatefold("verify r").exits(0).says("all confined");
    }
}

fn each_agent_works_with_no_network_but_its_provider(machine: Machine) {
    // OpenCode connects to a server of its own, which Landlock cannot allow.
    for program in PROGRAMS
        .into_iter()
        .filter(|program| *program != "opencode" || machine == Machine::Namespaces)
    {
        let model = FakeModel::start(|asked| match asked.earlier_turns {
            0 if !asked.tools.is_empty() => Turn::Shell("echo x >made"),
            _ => Turn::Say("Done.".into()),
        });
        let project = machine.host(project_for(&model));
        let mode = project.mode("{ name = 'a', agent = 'x', prompt = 'p', hosts = [] }");
        project
            .run(&["run", &mode, "g", "--id=r", "--worktree", "--agent", program])
            .exits(0);
        assert!(project.worktree().join("made").exists(), "{program}");
    }
}

fn cargo_npm_and_pytest_need_no_settings(machine: Machine) {
    let mut project = TestProject::new();
    let tools = std::env::var("GATEFOLD_TEST_BUILD_TOOLS").expect("run this through .ci/run");
    project
        .environment
        .insert("PATH", format!("{tools}:/usr/bin:/bin"));
    let project = machine.host(project);
    for (name, text) in [
        (".gitignore", "target\nnode_modules\n__pycache__\n"),
        ("Cargo.toml", "[package]\nname = 'a'\nedition = '2021'\n"),
        (
            "src/lib.rs",
            "#[test]\nfn t() { std::fs::write(std::env::temp_dir().join(\"x\"), \"\").unwrap() }\n",
        ),
        (
            "package.json",
            r#"{ "name": "a", "scripts": { "test": "node --test a.test.js" } }"#,
        ),
        (
            "a.test.js",
            "require('node:test')('t', () => require('fs').mkdtempSync(require('os').tmpdir() + '/x'));\n",
        ),
        (
            "test_a.py",
            "import multiprocessing, pty\ndef test_a(tmp_path):\n    (tmp_path / 'x').touch()\n    multiprocessing.Lock()\n    pty.openpty()\n",
        ),
    ] {
        project.write(name, text);
    }
    let phase = "{ name = 'a', artifact = 'out', run = 'cargo test --offline && npm install --offline && npm test && pytest' }";
    project.start_confined(phase, "true").finish().exits(0);
    project
        .gatefold("show r out")
        .says("test result: ok. 1 passed")
        .says("pass 1")
        .says("1 passed in");
}
