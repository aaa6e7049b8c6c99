//! What the built-in modes tell their agents.

use crate::test_project::*;

#[test]
fn each_role_gets_the_requirements_and_the_check() {
    let project = TestProject::new().hook(
        r#"[ $GATEFOLD_ROLE != interviewer ] || { printf 'It must rhyme.\nWORKFLOW_GRILLING_STATUS: ready\n'; exit; }"#,
    );
    project.settings(r#"agents.own.command = 'sh "$NOTES/agent.sh"'"#);
    let check = "--input=check=echo $((6 * 7)) tests";
    let mut ran = project.run(&[
        "run",
        "prototype",
        "g",
        "--id=r",
        AGENT,
        "--role=reviewer=own",
        check,
    ]);
    while ran.code == Some(3) {
        project.gatefold("approve r").exits(0);
        ran = project.gatefold("resume r");
    }
    ran.exits(0);
    project.was_shown("plan-1", &["It must rhyme.", "6 * 7"], &[]);
    project.was_shown(
        "loop-build-2",
        &["It must rhyme.", ".changes.diff", "AGENTS.md"],
        &[],
    );
    project.was_shown("loop-review-1", &["It must rhyme.", "42 tests"], &[]);
}

#[test]
fn long_output_enters_a_prompt_as_its_head_its_tail_and_a_path() {
    let project = TestProject::new();
    let phases = "{ name = 'a', agent = 'x', prompt = '{{ feedback }}' }, \
        { name = 'test', run = 'seq 400000; exit 1', on.fail = 'a', max_rounds = 2 }";
    project.run_mode(phases).exits(3);
    let prompt = project.note("prompt-a-2");
    assert!(prompt.len() < 40_000 && prompt.contains("1\n2\n3\n") && prompt.contains("400000"));
    let path = prompt
        .split(['`', ' ', '\n', ']'])
        .find(|word| word.contains(".output-"))
        .unwrap();
    assert!(project.read(path).contains("\n200000\n"));
}
