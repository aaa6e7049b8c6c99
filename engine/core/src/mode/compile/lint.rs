//! Lints: mistakes that would not stop the machine from running. They apply to new modes but not to pinned
//! ones, so a new lint never blocks an existing run.

use std::collections::BTreeSet;

use crate::gate::plain;
use crate::spec::problem::Problem;
use crate::spec::{Definition, ModeSpec, PhaseSpec};
use crate::template::comparisons::outcomes_compared;
use crate::{Workflow, bare, outcome, variable_name};

/// For each template variable, a hint on how a command gets the same value.
const IN_A_COMMAND: [(&str, &str); 6] = [
    ("item", "use \"$GATEFOLD_ITEM_VALUE\""),
    ("round", "use \"$GATEFOLD_ROUND\""),
    (
        "workspace",
        "the artifact folder is \"$GATEFOLD_ARTIFACTS\", and the diff is `.changes.diff` in it",
    ),
    ("goal", THROUGH_AN_ARTIFACT),
    ("feedback", THROUGH_AN_ARTIFACT),
    ("phases", THROUGH_AN_ARTIFACT),
];
const THROUGH_AN_ARTIFACT: &str =
    "give the text an `artifact`, as in a `write` phase, and read that file in \"$GATEFOLD_ARTIFACTS\"";

/// Stops at the first phase or branch that `lint` refuses. `lint` also gets its mode, and that mode's key.
fn each_phase(
    definition: &Definition,
    lint: impl Fn(&str, &ModeSpec, &PhaseSpec) -> Result<(), Problem>,
) -> Result<(), Problem> {
    for (key, mode) in &definition.modes {
        for (position, phase) in mode.phases.iter().enumerate() {
            let mut branches = phase.branches().iter().enumerate();
            let in_branch =
                |(index, branch)| lint(key, mode, branch).map_err(|p| p.under(index).under("parallel"));
            lint(key, mode, phase)
                .and_then(|()| branches.try_for_each(in_branch))
                .map_err(|problem| Problem {
                    mode: key.clone(),
                    ..problem.under(position).under("phase")
                })?;
        }
    }
    Ok(())
}

/// Refuses a command that reads one of the mode's names in braces. Other braces may be another program's templates.
pub(in crate::mode) fn check_commands(definition: &Definition) -> Result<(), Problem> {
    each_phase(definition, |_, mode, phase| {
        let command = phase.run.as_deref().unwrap_or_default();
        let tags = [("{{", "}}"), ("{%", "%}")]
            .into_iter()
            .flat_map(|(open, close)| {
                command
                    .split(open)
                    .skip(1)
                    .filter_map(move |rest| Some(rest.split_once(close)?.0))
            });
        let is_in_name = |c: char| c.is_alphanumeric() || "_-.$[\"'".contains(c);
        let mut names = tags.flat_map(|tag| tag.split(move |c| !is_in_name(c)));
        let Some(help) = names.find_map(|name| in_a_command(mode, name)) else {
            return Ok(());
        };
        let message = "`run` is not a template, so the shell would get these braces as they are";
        let help = format!("{help}; if the braces are for another program, put empty quotes between them");
        Err(Problem::new(message, help).under("run"))
    })
}

/// What a command can use in place of `name`, which may be a path such as `inputs.version`.
fn in_a_command(mode: &ModeSpec, name: &str) -> Option<String> {
    let mut steps = name.trim_matches('-').split(['.', '[']);
    let input = match steps.next()? {
        "inputs" => steps.next().unwrap_or("name").trim_matches(['"', '\'']),
        input if mode.inputs.contains_key(input) => input,
        top => {
            return IN_A_COMMAND
                .iter()
                .find(|(known, _)| *known == top)
                .map(|(_, help)| (*help).into());
        }
    };
    Some(format!("use \"$GATEFOLD_INPUT_{}\"", variable_name(input)))
}

/// Refuses a marker gate whose agent is never told the marker.
pub(in crate::mode) fn check_prompts(definition: &Definition) -> Result<(), Problem> {
    let all_phases = || definition.modes.values().flat_map(ModeSpec::all_phases);
    each_phase(definition, |_, mode, phase| {
        // The engine itself tells a lead its gate.
        let Some(marker) = phase
            .agent
            .as_ref()
            .and(phase.gate.as_ref())
            .and_then(|gate| gate.marker.as_ref())
        else {
            return Ok(());
        };
        let names_it = |text: &str| plain(text).contains(&plain(marker));
        let prompt = phase.prompt.as_deref().unwrap_or_default();
        let defaults = mode.inputs.values().filter_map(|input| input.written_default());
        let given = all_phases()
            .flat_map(|outer| outer.with.iter().flatten())
            .map(|(_, text)| text.to_string());
        let by_input = prompt.contains("inputs") && defaults.chain(given).any(|text| names_it(&text));
        let in_conversation = phase.conversation.is_some()
            && all_phases()
                .filter(|other| other.conversation.is_some())
                .any(|other| other.prompt.as_deref().is_some_and(names_it));
        if names_it(prompt) || by_input || in_conversation {
            return Ok(());
        }
        let message = format!("the prompt of `{}` never names its gate's marker", phase.name);
        let help =
            format!("tell the agent to end its reply with a line `{marker}: VALUE`, and list the values");
        Err(Problem::new(message, help).under("gate"))
    })
}

/// Refuses a veto that reads a field which the gate's schema and prompt do not name. It would never hold.
pub(in crate::mode) fn check_vetoes(definition: &Definition) -> Result<(), Problem> {
    each_phase(definition, |_, _, phase| {
        let Some(gate) = &phase.gate else { return Ok(()) };
        let (Some(veto), Some(schema)) = (&gate.veto, &gate.schema) else {
            return Ok(());
        };
        let schema = bare(schema);
        let prompt = phase.prompt.as_deref().unwrap_or_default();
        let is_in_name = |c: char| c.is_alphanumeric() || c == '_';
        let is_named = |field: &&str| {
            [&schema, prompt]
                .iter()
                .any(|text| text.split(|c| !is_in_name(c)).any(|word| word == *field))
        };
        let mut fields = veto
            .split("json.")
            .skip(1)
            .filter_map(|rest| rest.split(|c| !is_in_name(c)).next());
        match fields.find(|field| !is_named(field)) {
            None => Ok(()),
            Some(field) => {
                let message =
                    format!("the veto reads `{field}`, which neither the schema nor the prompt names");
                Err(Problem::new(message, "correct it, or add it to the schema")
                    .under("veto")
                    .under("gate"))
            }
        }
    })
}

/// Refuses a condition that compares a phase's outcome with one that it cannot have. The phase would always be
/// skipped, or never.
pub(in crate::mode) fn check_conditions(definition: &Definition, workflow: &Workflow) -> Result<(), Problem> {
    each_phase(definition, |key, _, phase| {
        for (name, value) in outcomes_compared(phase.when.as_deref().unwrap_or_default()) {
            let Some((mode, read)) = workflow
                .mode(key)
                .and_then(|mode| Some((mode, mode.phase(&name)?)))
            else {
                continue;
            };
            let with_branches = mode.branches(read).chain([read]);
            let own = with_branches
                .flat_map(|read| read.routes.keys().chain(&read.passing).chain(&read.item_passing))
                .map(String::as_str);
            let known = BTreeSet::from_iter(own.chain([outcome::ERROR, outcome::SKIPPED]));
            if !value.is_empty() && !known.contains(&*value) {
                return Err(Problem::unknown("outcome", &value, &known).under("when"));
            }
        }
        Ok(())
    })
}

/// Refuses a commit message that reads `item` in the outermost mode, where a commit is never of one item.
pub(in crate::mode) fn check_commits(definition: &Definition, workflow: &Workflow) -> Result<(), Problem> {
    each_phase(definition, |key, _, phase| {
        let own = workflow
            .root()
            .phase(&phase.name)
            .filter(|own| key == definition.root && own.repeats());
        if own
            .and_then(|own| own.commit.as_ref())
            .is_some_and(|message| message.reads_name("item"))
        {
            let help = "for a commit per item, repeat a nested mode that has `commit`";
            return Err(
                Problem::new("this commit is of all the items, so `item` would be empty", help)
                    .under("commit"),
            );
        }
        Ok(())
    })
}
