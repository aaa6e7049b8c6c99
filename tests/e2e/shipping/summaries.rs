//! `summary`.

use pulldown_cmark::{Event, Parser, Tag, TagEnd};

use super::SIGNED_OFF;
use crate::test_project::*;

#[test]
fn it_says_what_each_review_found_and_what_became_of_it() {
    let project = TestProject::new();
    project.task(&["--pause-after=plan"]).exits(3);
    project
        .gatefold("summary r")
        .exits(0)
        .says("has not passed its gates yet");
    project.gatefold("tell r hurry").exits(0);
    project.gatefold("resume r").exits(0);
    let summary = project.gatefold("summary r").exits(0).stdout;
    let mut rest = summary.as_str();
    for part in [
        "## Goal\n\n```text\nadd a flag",
        "loop/build says 1",
        "plan says 1",
        "- `built.txt` (+2 −0)",
        "`loop/review` gave `blocking`. The next review gave `clean`.",
        "loop/review says 1",
        "loop/build says 2",
        "`test -e built.txt` **failed** in `baseline` before the change",
        "`test -e built.txt` passed in `loop/check`",
        "`tester` told the agents: `hurry`",
        "7 agent calls, cost unknown",
    ] {
        rest = rest
            .split_once(part)
            .unwrap_or_else(|| panic!("{part:?} is not in its place in:\n{summary}"))
            .1;
    }
}

#[test]
fn anybodys_text_stays_text_and_the_whole_fits_a_pull_request() {
    const MARKUP: &str =
        "``` </details> <img src=x> @EVIL closes #1 [EVIL](x) ```` \x1b[31m `\n```\n# EVIL\n~~~";
    let project =
        TestProject::new().hook("cat ~/markup; seq 30000; [ $GATEFOLD_ROLE != builder ] || touch '`<b>EVIL'");
    project.put_note("markup", MARKUP);
    let reviews = (1..=30).map(|n| format!("{{ name = 'r{n}', agent = 'commentator', tools = 'read', prompt = 'WORKFLOW_REVIEW_STATUS', gate = {{ marker = 'WORKFLOW_REVIEW_STATUS', pass = 'blocking' }}, repairs = 0, on.error = 'end' }}"));
    let mode = project.mode(&format!("{SIGNED_OFF}, {}", Vec::from_iter(reviews).join(",")));
    project.run(&["run", &mode, MARKUP, "--id=r", AGENT]).exits(3);
    project
        .run(&["approve", "r", "--as", MARKUP, "--reason", MARKUP])
        .exits(0);
    project.put_note("hook.sh", "echo '@EVIL <img src=x>'; seq 3000");
    project.gatefold("resume r").exits(0);
    let summary = project
        .gatefold("summary r")
        .exits(0)
        .says("## Approvals")
        .says("`r30` gave")
        .stdout;
    assert!(summary.len() < 65_536 && !summary.contains('\x1b'));
    let mut is_in_block = false;
    for event in Parser::new(&summary) {
        match event {
            Event::Start(Tag::CodeBlock(_)) => is_in_block = true,
            Event::End(TagEnd::CodeBlock) => is_in_block = false,
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) if !is_in_block => {
                assert!(!text.contains("EVIL") && !text.contains("img"), "{text}")
            }
            _ => {}
        }
    }
}

#[test]
fn the_call_that_a_killed_run_has_under_way_is_counted_with_its_cost() {
    let project =
        TestProject::new().hook(r#"echo '{"input_tokens":1,"cost_usd":0.25}' >"$GATEFOLD_REPORT"; hold"#);
    let run = project.start_mode("{ name = 'a', agent = 'builder', prompt = 'p' }");
    eventually("the cost is known", || {
        project.gatefold("status r").stdout.contains("$0.25")
    });
    run.kill();
    for command in ["status r", "summary r"] {
        project
            .gatefold(command)
            .exits(0)
            .says("1 agent call")
            .says("$0.25");
    }
    project.gatefold("cancel r").exits(0);
}
