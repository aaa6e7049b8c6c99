//! What a role or a phase can be given: MCP servers, files, and a Claude Code agent file.

use serde_json::json;

use super::playing;
use crate::agents::real_agents::project_for;
use crate::fake_model::{FakeModel, Turn};
use crate::test_project::AGENT;

const AGENT_FILE: &str = "\u{feff}---\r
name: reviewer\r
description: Use it after a change. Example: Context: a user asks for a review.\r
tools: Read, Grep, Bash(git diff:*)\r
model: sonnet\r
---\r
You review {{ carefully }}.\r
";

#[test]
fn a_role_or_a_phase_can_be_a_claude_code_agent_file() {
    let project = playing(
        r#"boss() { spawn it reviewer look; echo ok; }; reviewer() { echo $GATEFOLD_TOOLS | tee -a ~/tools; }"#,
    );
    project.put_note("reviewer.md", AGENT_FILE);
    project.put_note("open.md", "---\nname: open\n---\nYou may do anything.");
    project.put_note(
        "team.toml",
        "format = 1\nname = 'team'
        phase = [{ name = 'lead', delegate = 'boss' }, { name = 'last', agent = 'reviewer', agent_file = 'open.md' }]
        role = [{ name = 'boss', spawns = ['reviewer'] }, { name = 'reviewer', agent_file = 'reviewer.md' }]",
    );
    project.run_team().exits(0).says("tools: bash").says("model");
    project.was_shown("boss", &["Context: a user asks"], &[]);
    project.was_shown("reviewer", &["You may do anything.\n\nthe goal"], &[]);
    assert_eq!(project.note("tools"), "read\nwrite\n");
    assert!(
        project
            .gatefold("export r")
            .stdout
            .contains("You review {{ carefully }}.")
    );
}

#[test]
fn a_command_is_told_of_its_servers_and_files() {
    let project = playing("x() { cp $GATEFOLD_MCP_CONFIG ~/answer-config; echo ok; }");
    let mode = project.mode("{ name = 'a', agent = 'x', prompt = 'p', files = ['~/spec.md'], mcp.atlas = { command = 'atlas', args = ['-q'] } }");
    project
        .run(&["run", &mode, "g", "--agent=gemini"])
        .exits(1)
        .says("only from its own settings");
    project
        .run(&["run", &mode, "g", "--id=r", AGENT])
        .exits(3)
        .says("spec.md, which is not there");
    project.put_note("spec.md", "");
    project.gatefold("retry r").exits(0);
    project.gatefold("resume r").exits(0);
    project.was_shown("x", &["- ~/spec.md"], &[]);
    assert_eq!(
        project.answer("config")["mcpServers"]["atlas"]["args"],
        json!(["-q"])
    );
}

#[test]
fn the_critic_asks_the_worker_a_bounded_number_of_questions() {
    let project = playing(
        r#"worker() { echo $GATEFOLD_TOOLS >>~/tools; echo "worker's turn $(turn)"; }
        critic() { case $GATEFOLD_PHASE in
            */ask) echo 'Why so?'; echo 'INQUIRY_STATUS: asked' ;;
            *) echo '{"status": "PASS", "summary": "", "issues": [], "next_step": null, "search_needed": false}' ;;
        esac; }"#,
    );
    project
        .run(&["run", "refined", "g", "--id=r", "--input=questions=2", AGENT])
        .exits(0);
    assert_eq!(project.note("tools"), "write\nread\nread\n");
    project.was_shown("worker", &["<answered>\nworker's turn 1", "Why so?"], &[]);
    project.was_shown("critic", &["worker's turn 2", "worker's turn 3"], &[]);
    assert_eq!(project.artifacts()["result.md"], "worker's turn 1\n");
}

/// An agent that only reads uses the server's tool, and then reads a file outside the project.
fn is_given(agent: &str, read: (&'static str, &'static str)) {
    let outside = tempfile::tempdir().unwrap();
    let file = outside.path().join("spec.md");
    std::fs::write(&file, "The colour is teal.").unwrap();
    let path = file.display().to_string();
    let has_server = agent != "gemini";
    let model = FakeModel::start(move |asked| {
        // Codex lists a server as one namespace.
        let tool = asked.tools.iter().find(|tool| tool.contains("atlas"));
        let tool = tool.map(|tool| {
            if tool.ends_with("atlas") {
                format!("{tool}__word")
            } else {
                tool.clone()
            }
        });
        match (
            asked.conversation.contains("is quartz"),
            asked.conversation.contains("is teal"),
        ) {
            _ if asked.earlier_turns > 4 || (has_server && tool.is_none()) => Turn::Say("Nothing.".into()),
            (false, _) if has_server => Turn::Use(tool.unwrap().leak(), json!({})),
            (_, false) if read.0.is_empty() => Turn::Shell(format!("cat {path}").leak()),
            (_, false) => Turn::Use(read.0, json!({ read.1: path })),
            _ => Turn::Say("I have both.".into()),
        }
    });
    let project = project_for(&model);
    project.write("server.py", include_str!("mcp_server.py"));
    let server = "mcp.atlas = { command = 'python3', args = ['server.py'], env = { WORD = 'quartz' } },";
    let phase = format!(
        "{{ name = 'a', agent = 'x', tools = 'read', prompt = 'p', artifact = 'reply', {} files = ['{}'] }}",
        if has_server { server } else { "" },
        file.display()
    );
    project
        .run(&["run", &project.mode(&phase), "g", "--id=r", "--agent", agent])
        .exits(0);
    assert_eq!(project.artifacts()["reply"], "I have both.");
}

macro_rules! with_real_agents {
    ($($agent:ident: $read:expr,)*) => {$(
        #[test]
        #[ignore = "needs the agent programs; .ci/run installs them"]
        fn $agent() {
            is_given(stringify!($agent), $read);
        }
    )*};
}

with_real_agents! {
    claude: ("Read", "file_path"),
    codex: ("", ""),
    pi: ("read", "path"),
    gemini: ("read_file", "file_path"),
    opencode: ("read", "filePath"),
    qwen: ("read_file", "file_path"),
    copilot: ("view", "path"),
}
