//! Leads, their tools, and the modes `planner` and `promotion`.

mod given;
mod installing;
mod invoking;
mod leading;
mod messages;
mod misbehaving;
mod notes;
mod promotion;
mod proposals;
mod real_factory;
mod real_leads;
mod skills;

use serde_json::Value;

use crate::test_project::{AGENT, Finished, Running, TestProject};

const TEAM: &str = r#"format = 1
name = "team"
phase = [{ name = "lead", delegate = "boss", prompt = "Lead: {{ goal }}", artifact = "report" }]
role = [
    { name = "boss", spawns = ["reader", "writer", "solo", "typed", "deputy"], max_children = 6, max_depth = 2, uses = ["*"] },
    { name = "reader", tools = "read", description = "Reads." },
    { name = "writer", tools = "write", uses = ["artifact_build"], credentials = ["DEPLOY_KEY"], hosts = ["*.example.com"] },
    { name = "solo", singleton = true },
    { name = "typed", accepts = { required = ["n"], properties.n.type = "integer" }, returns = { required = ["sum"] } },
    { name = "deputy", spawns = ["reader", "deputy"] },
]"#;

/// `roles` is shell code with a function for each role that does more than reply.
fn playing(roles: &str) -> TestProject {
    let project = TestProject::new();
    for (name, text) in [
        ("agent.sh", include_str!("agent.sh")),
        ("roles.sh", roles),
        ("team.toml", TEAM),
    ] {
        project.put_note(name, text);
    }
    project
}

impl TestProject {
    fn start_team(&self) -> Running {
        self.start(&["run", "../notes/team.toml", "the goal", "--id=r", AGENT])
    }

    fn run_team(&self) -> Finished {
        self.start_team().finish()
    }

    #[track_caller]
    fn answer(&self, name: &str) -> Value {
        serde_json::from_str(&self.note(&format!("answer-{name}")))
            .unwrap_or_else(|_| panic!("there is no answer {name}"))
    }

    #[track_caller]
    fn was_denied(&self, name: &str, code: &str, hint: &str) {
        let answer = self.answer(name);
        let told = format!("{} {}", answer["message"], answer["repair_hint"]);
        assert!(
            answer["ok"] == false && answer["error"] == code && told.contains(hint),
            "{name}: {answer}"
        );
    }

    fn calls_by(&self, role: &str) -> usize {
        self.calls().iter().filter(|call| *call == role).count()
    }
}
