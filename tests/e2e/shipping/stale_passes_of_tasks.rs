//! The files change after one of a lead's tasks has passed them.

use super::stale_passes::{BUILD, EDIT, LINT, TEST, mode_of};
use super::*;

const LEAD: &str = "{ name = 'lead', delegate = 'boss' }";
const NESTED: &str = "{ name = 'work', mode = 'team.toml' }";
const TAKEN: &str = "{ name = 'work', mode = 'team.toml', copies = 1, worktree = true }, { name = 'take', take = '1', from = 'work' }";
const ROLES: &str = "
role = [
    { name = 'boss', spawns = ['coder', 'tidier', 'reviewer', 'tester', 'checked', 'apart', 'inner', 'critic', 'adder'], uses = ['workflow_*'] },
    { name = 'coder', tools = 'write' },
    { name = 'adder', tools = 'write' },
    { name = 'tidier', tools = 'write', gate = { marker = 'R', pass = 'ok', others = ['bad'] } },
    { name = 'reviewer', tools = 'read', gate = { marker = 'R', pass = 'ok', others = ['bad'] } },
    { name = 'tester', tools = 'read', gate = { marker = 'R', pass = 'ok', others = ['bad'] } },
    { name = 'critic', tools = 'read', gate = { marker = 'R', pass = 'ok', others = ['bad'] } },
    { name = 'checked', mode = 'checked.toml' },
    { name = 'apart', mode = 'apart.toml', worktree = true },
    { name = 'inner', mode = 'inner.toml' },
]";

/// Each turn of a lead takes the next word of `TURNS`. It spawns the roles that this joins with `+`, and `.` ends its phase.
const AGENTS: &str = r#"case $GATEFOLD_ROLE in
    boss) echo >>~/turns; n=$(wc -l <~/turns)
        for role in $(echo "$TURNS " | cut -d' ' -f$n | tr +. '  '); do
            n=$n.; "$GATEFOLD_PROGRAM" tool agent_spawn "{\"agent_id\": \"$role\", \"message\": \"step $n\"}"
        done ;;
    coder | tidier) echo more >>f ;;
    adder) mktemp fXXXXXX ;;
    esac; if [ $GATEFOLD_ROLE = critic ]; then echo R: bad; else echo R: ok; fi"#;

fn run(mode: &str, turns: &str) -> (Finished, TestProject) {
    let project = TestProject::new();
    let own_file = "{ name = 'build', run = 'mktemp fXXXXXX; sleep 0.3', tools = 'write' }";
    for (name, text) in [
        ("m", mode.to_owned()),
        ("team", mode_of("team", &[LEAD], "lead") + ROLES),
        ("checked", mode_of("checked", &[BUILD, TEST], "")),
        ("apart", mode_of("apart", &[own_file, TEST], "")),
        ("inner", mode_of("inner", &[BUILD, TEST, EDIT, LINT], "")),
    ] {
        project.put_note(&format!("{name}.toml"), &text);
    }
    let agents = format!("TURNS='{turns}'; {AGENTS}");
    let ran = project.run(&[
        "run",
        "../notes/m.toml",
        "g",
        "--id=r",
        "--branch=b",
        "--agent-cmd",
        &agents,
    ]);
    (ran, project)
}

/// `stale` is what the commit must ask about, if anything.
fn expect(mode: &str, turns: &str, stale: &str) {
    let (ran, project) = run(mode, turns);
    let commits = || project.shell("git log --all --format=%s -- 'f*'");
    if stale.is_empty() {
        ran.exits(0);
    } else {
        ran.exits(3)
            .says(&format!("the files have changed since {stale} passed them"));
        assert_eq!(commits(), "");
        project.gatefold("retry r").exits(0);
        project.gatefold("resume r").exits(0);
    }
    assert_eq!(commits(), "g\n", "{turns}");
    project.gatefold("verify r").exits(0);
}

#[test]
fn a_lead_cannot_let_a_pass_stand_for_other_files() {
    for (turns, stale) in [
        ("coder reviewer coder tester", "lead/reviewer"),
        ("checked coder tester", "lead/checked"),
        ("apart coder tester", "lead/apart"),
        ("apart+apart", "lead/apart"),
        ("inner", "lead/inner/test"),
        ("coder reviewer coder tester reviewer", ""),
        ("reviewer coder tester", ""),
        ("tidier coder tester", ""),
        ("checked checked", ""),
        ("coder apart", ""),
        ("apart+apart tester", ""),
    ] {
        expect(&(mode_of("m", &[LEAD], "lead") + ROLES), turns, stale);
    }
}

#[test]
fn a_pass_outlasts_its_leads_phase_until_the_role_judges_again() {
    let fails_once = "{ name = 'lint', run = '[ -e ~/failed ] || ! touch ~/failed', on = { fail = 'work' }, max_rounds = 2 }";
    let looping = mode_of("m", &[NESTED, fails_once], "");
    expect(
        &mode_of("m", &[NESTED, EDIT, LINT], ""),
        "coder reviewer",
        "work/lead/reviewer",
    );
    expect(&looping, "coder reviewer . coder", "work/lead/reviewer");
    expect(&looping, "coder reviewer . coder reviewer", "");
    let twice = mode_of("m", &[LEAD, &LEAD.replace("'lead'", "'again'")], "") + ROLES;
    expect(&twice, "coder reviewer . coder reviewer", "");
}

#[test]
fn the_verdicts_under_a_nested_lead_or_in_a_taken_candidate_count() {
    expect(
        &mode_of("m", &[TAKEN, EDIT, LINT], ""),
        "coder reviewer",
        "work/lead/reviewer",
    );
    expect(&mode_of("m", &[TAKEN, LINT], ""), "coder reviewer", "");
    for phases in [NESTED, TAKEN] {
        let (ran, project) = run(&mode_of("m", &[phases, LINT], ""), "coder critic reviewer");
        ran.says("a verdict in work objects to the files");
        assert_eq!(project.shell("git log --all --format=%s -- f"), "");
        project.gatefold("verify r").exits(0);
    }
}

#[test]
fn a_follow_up_inherits_the_objection_in_a_taken_candidate() {
    let (_, project) = run(&mode_of("m", &[TAKEN, LINT], ""), "coder critic . . coder");
    project.shell("echo >~/turns; echo >>~/turns; echo >>~/turns; echo >>~/turns");
    project
        .gatefold("continue r more --id=again")
        .exits(3)
        .says("critic");
    assert_eq!(project.shell("git log --all --format=%s -- f"), "");
}

#[test]
fn merging_a_second_candidate_answers_no_objection() {
    let takes = "{ name = 'work', mode = 'team.toml', copies = 2, worktree = true, concurrency = 1 }, \
        { name = 'one', take = '1', from = 'work' }, { name = 'two', take = '2', from = 'work' }";
    let mode = mode_of("m", &[takes, LINT], "");
    for turns in ["adder critic . adder", "adder . adder critic"] {
        let (ran, project) = run(&mode, turns);
        ran.says("a verdict in work objects to the files");
        assert_eq!(project.shell("git log --all --format=%s -- 'f*'"), "", "{turns}");
        project.gatefold("verify r").exits(0);
    }
    expect(&mode, "adder . adder", "");
}
