//! What helps to write a mode: the examples in the docs, `modes`, `check` and `graph`.

use serde_json::{Value, json};

use crate::test_project::*;

fn built_in(project: &TestProject) -> Vec<String> {
    let modes = project.gatefold("modes --json").exits(0).json();
    modes
        .as_array()
        .unwrap()
        .iter()
        .map(|mode| mode["name"].as_str().unwrap().to_owned())
        .collect()
}

/// Saves each example of the page under its own name, and returns the names.
fn save_examples(project: &TestProject) -> Vec<String> {
    let examples = include_str!("../../../docs/writing-modes.md")
        .split("```toml\n")
        .skip(1)
        .map(|rest| rest.split("```\n").next().unwrap());
    let save = |example: &str| {
        let name = example.split('"').nth(1).unwrap();
        project.put_note(&format!("{name}.toml"), example);
        name.to_owned()
    };
    examples.map(save).collect()
}

#[test]
fn the_examples_of_the_page_on_writing_a_mode_run() {
    let project = TestProject::new().hook(
        r#"case $GATEFOLD_ROLE in
           scout) echo '{"files": ["README", "test.sh"]}'; exit ;;
           auditor) echo "{\"status\": \"sound\", \"findings\": [$([ $GATEFOLD_ITEM = README ] && [ ! -e built.txt ] &&
               echo '{"severity": "critical", "what": "a hole"}')]}"; exit ;;
           esac"#,
    );
    assert_eq!(save_examples(&project), ["ship", "survey", "twice"]);
    project.shell(r#"printf '#!/bin/sh\n' >test.sh; printf '#!/bin/sh\ntouch "$NOTES/published"\n' >publish.sh; chmod +x *.sh"#);

    project
        .run(&["run", "../notes/survey.toml", "g", "--id=survey", AGENT])
        .exits(0)
        .says("the gate's veto holds");
    project.was_shown("fix-1", &["a hole"], &[]);
    project.gatefold("show survey audits/test.sh.md").exits(0);

    project
        .run(&[
            "run",
            "../notes/twice.toml",
            "g",
            "--id=twice",
            AGENT,
            "--input=goals=one,two",
        ])
        .exits(0);
    assert_eq!(
        project.gatefold("status twice --json").json()["rounds"]["each/review"],
        4
    );

    project
        .run(&["run", "../notes/ship.toml", "g", "--id=r", AGENT])
        .exits(3);
    project.gatefold("approve r").exits(0);
    project.gatefold("resume r").exits(0);
    assert_eq!(
        (
            &project.status()["rounds"]["review"],
            project.notes.join("published").exists()
        ),
        (&json!(2), true)
    );
}

#[test]
fn a_printed_mode_is_the_same_mode_anywhere_and_fits_the_schema() {
    let project = TestProject::new();
    let schema = jsonschema::validator_for(&project.gatefold("modes --schema").exits(0).json()).unwrap();
    let fits = |text: &str| schema.is_valid(&toml::from_str::<Value>(text).unwrap());
    for name in built_in(&project) {
        let printed = project.run(&["modes", &name]).exits(0).stdout;
        assert!(
            fits(&printed) && !printed.contains("prompt_file") && !printed.contains("schemas/"),
            "{printed}"
        );
        project.write("mine.toml", &printed);
        for command in [["modes", "--json"], ["graph", "--format=dot"]] {
            let of = |mode: &str| project.run(&[command[0], mode, command[1]]).exits(0).stdout;
            assert_eq!(of("./mine.toml"), of(&name));
        }
    }
    assert!(
        save_examples(&project)
            .iter()
            .all(|name| fits(&project.note(&format!("{name}.toml"))))
    );
    for wrong in ["agnet = 'x'", "tools = 'all'", "parallel = [{ run = 'x' }]"] {
        assert!(!fits(&format!(
            "format = 1\nname = 'm'\n[[phase]]\nname = 'a'\n{wrong}"
        )));
    }
}

#[test]
fn a_graph_has_each_route_and_branch() {
    let project = TestProject::new();
    let mode = project.mode(
        "{ name = 'end-to-end', on.fail = 'ok', parallel = [{ name = 'a', run = '\"]; x' }] }, { name = 'ok', approve = '?' }",
    );
    let expected = r#"flowchart TD
  subgraph m0 ["m"]
    m0_start(["start"])
    m0_0["end-to-end: parallel"]
    m0_0_0["a: run"]
    m0_1{{"ok: approve"}}
    m0_end4(["end: done"])
    m0_end5(["pause"])
  end
  m0_start --> m0_0
  m0_0 -.-> m0_0_0
  m0_0 -->|"done, fail"| m0_1
  m0_1 -->|"approved"| m0_end4
  m0_1 -->|"rejected"| m0_end5
"#;
    assert_eq!(project.run(&["graph", &mode]).exits(0).stdout, expected);
}

#[test]
#[ignore = "needs Graphviz; .ci/run installs it"]
fn graphviz_draws_each_built_in_mode() {
    let project = TestProject::new();
    for name in built_in(&project) {
        let drawn = project.shell(&format!("$GATEFOLD graph {name} --format dot | dot -Tsvg"));
        assert!(drawn.contains("class=\"edge\""), "{name}");
    }
}
