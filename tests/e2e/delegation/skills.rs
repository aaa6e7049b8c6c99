use serde_json::json;

use super::playing;
use crate::test_project::AGENT;

const LEAD: &str = "---
name: lead.default
description: Leads.
metadata:
  autonoetic:
    llm_preset: smart
    capabilities:
      - type: AgentSpawn
        max_children: 1
      - { type: SandboxFunctions, allowed: [knowledge., artifact.] }
      - type: SchedulerAccess
    excluded_tools: [workflow_force_*]
---
Lead with {{ braces }} and {% tags %} as plain text.
";

const HELPER: &str = "---
description: >
  Helps.
agent: { singleton: true }
capabilities: [{ type: ReadAccess, scopes: ['*'] }]
io:
  returns: { type: object, required: [status, count] }
---
";

const MODE: &str = "format = 1\nname = 'm'\nphase = [{ name = 'lead', delegate = 'boss' }]
role = [{ name = 'boss', skill = 'lead/SKILL.md' }, { name = 'helper', skill = 'helper.md' }]";

#[test]
fn a_manifest_gives_a_role_its_rights_and_what_is_ignored_is_named() {
    let project = playing(
        r#"
    boss() { "$GATEFOLD_PROGRAM" tool >"$NOTES/answer-tools"; spawn a helper one; use join workflow_wait; spawn b helper two; echo Done.; }
    helper() { echo "$GATEFOLD_TOOLS" >"$NOTES/tools"; echo '{"status": "ok"}'; }"#,
    );
    project.write("m.toml", MODE);
    project.write(
        "lead/SKILL.md",
        &format!("\u{feff}{}", LEAD.replace('\n', "\r\n")),
    );
    project.write("helper.md", HELPER);
    let ignored = json!({
        "boss": ["llm_preset", "name"],
        "helper": ["ReadAccess.scopes"],
    });
    assert_eq!(
        project.gatefold("modes m.toml --json").exits(0).json()["ignored"],
        ignored
    );
    project
        .run(&["run", "m.toml", "goal", "--id=r", AGENT])
        .exits(0)
        .says("these are ignored: ReadAccess.scopes");
    project.was_shown(
        "boss",
        &[
            "Lead with {{ braces }} and {% tags %} as plain text.",
            "- helper: Helps. It has one task",
        ],
        &[],
    );
    let tools = Vec::from_iter(
        project
            .answer("tools")
            .as_array()
            .unwrap()
            .iter()
            .map(|tool| tool["name"].clone()),
    );
    assert_eq!(
        tools,
        [
            "agent_spawn",
            "workflow_state",
            "workflow_wait",
            "artifact_build",
            "artifact_inspect",
            "resolve",
            "knowledge_store",
            "knowledge_recall",
            "knowledge_search"
        ]
    );
    let task = &project.answer("join")["tasks"][0];
    assert!(
        task["passed"] == true && task["schema_warnings"].as_str().unwrap().contains("count"),
        "{task}"
    );
    project.was_denied("b", "max_children_reached", "its 1 children");
    assert_eq!(project.note("tools"), "read\n");
}

#[test]
fn a_mistake_in_a_role_or_a_manifest_is_named() {
    let project = playing("");
    project.write("lead/SKILL.md", LEAD);
    for (mode, helper, cause) in [
        (MODE.to_owned(), "no front matter", "does not begin with YAML"),
        (MODE.to_owned(), "---\nname: [\n---\n", "not a YAML table"),
        (MODE.to_owned(), "\n---\nname: a\nname: b\n---\n", "line 4"),
        (
            MODE.to_owned(),
            "---\ncapabilities: [ReadAccess]\n---\n",
            "not a table with a `type`",
        ),
        (
            MODE.to_owned(),
            "---\nagent: { singleton: often }\n---\n",
            "`agent.singleton` cannot be used",
        ),
        (
            MODE.to_owned(),
            "---\nio: { returns_enforcement: strcit }\n---\n",
            "is `strict` or `advisory`",
        ),
        (
            MODE.replace("delegate = 'boss'", "delegate = 'bos'"),
            HELPER,
            "did you mean `boss`",
        ),
        (
            MODE.replace("skill = 'lead/SKILL.md'", "spawns = ['helpr']"),
            HELPER,
            "did you mean `helper`",
        ),
        (
            MODE.replace("skill = 'lead/SKILL.md'", "uses = ['resolve']"),
            HELPER,
            "nobody can spawn the role `helper`",
        ),
        (
            MODE.replace("skill = 'helper.md'", "uses = ['workflow_stat']"),
            HELPER,
            "did you mean `workflow_state`",
        ),
        (
            MODE.replace("skill = 'helper.md'", "hosts = ['https://a.b']"),
            HELPER,
            "is not a host",
        ),
        (
            MODE.replace("skill = 'helper.md'", "mode = 'loop', tools = 'read'"),
            HELPER,
            "`tools` means nothing",
        ),
    ] {
        project.write("m.toml", &mode);
        project.write("helper.md", helper);
        project.gatefold("modes m.toml").exits(2).says(cause);
    }
}

#[test]
fn a_printed_mode_finds_its_manifests_from_another_folder() {
    let project = playing("");
    for (name, text) in [("lead/SKILL.md", LEAD), ("helper.md", HELPER), ("m.toml", MODE)] {
        project.write(name, text);
    }
    project.write(
        "elsewhere/m.toml",
        &project.gatefold("modes m.toml").exits(0).stdout,
    );
    project.gatefold("modes elsewhere/m.toml").exits(0);
}
