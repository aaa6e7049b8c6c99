use gatefold_core::{Kind, Mode, Workflow, spec};
use gatefold_modes::{load_from, mode_names, standalone};
use gatefold_project::Result;
use gatefold_project::views::announcement::ignored_in_skills;
use gatefold_project::views::phase::{describe_phase, is_nested_in};
use serde_json::json;

use crate::commands::args::Options;
use crate::terminal::exit::{CommandResult, Exit};
use crate::terminal::output;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A mode's name, or a mode file [default: list the modes]
    mode: Option<String>,
    /// Print JSON: a list, or one object for one mode
    #[arg(long)]
    json: bool,
    /// Print the JSON Schema of a mode file, for an editor
    #[arg(long, conflicts_with = "mode")]
    schema: bool,
}

pub(crate) fn run(arguments: Arguments, options: &Options) -> CommandResult {
    if arguments.schema {
        output::result(&format!("{:#}", spec::json_schema()))?;
        return Ok(Exit::Done);
    }
    let folders = options.locate()?.settings()?.mode_folders;
    let limits = options.limits();
    if let Some(reference) = &arguments.mode {
        let workflow = load_from(&folders, reference, &limits)?;
        if arguments.json {
            output::json(&to_json(&workflow))?;
        } else {
            // Print the summary as comments, so that the output is a valid mode file.
            let about: String = to_text(&workflow)
                .lines()
                .map(|line| format!("# {line}").trim_end().to_owned() + "\n")
                .collect();
            output::result(&format!("{about}\n{}", standalone(&folders, reference, &limits)?))?;
        }
        return Ok(Exit::Done);
    }
    let workflows = mode_names(&folders)
        .iter()
        .map(|name| load_from(&folders, name, &limits))
        .collect::<Result<Vec<_>, _>>()?;
    if arguments.json {
        output::json(&workflows.iter().map(to_json).collect::<Vec<_>>())?;
        return Ok(Exit::Done);
    }
    let rows = |parts: bool| {
        let modes = workflows
            .iter()
            .map(Workflow::root)
            .filter(|mode| is_nested_in(mode, &workflows) == parts);
        output::table(
            &modes
                .map(|mode| vec![mode.key.clone(), mode.description.clone()])
                .collect::<Vec<_>>(),
        )
    };
    let whole = rows(false);
    let parts = rows(true);
    output::result(&format!(
        "{whole}\nTheir parts, which your own modes can nest too:\n{parts}\n`gatefold modes NAME` prints one, to read or to start your own from."
    ))?;
    Ok(Exit::Done)
}

/// Each phase's path and what it does. A mode that is nested twice is spelt out once.
fn phases<'a>(
    workflow: &'a Workflow,
    mode: &'a Mode,
    prefix: &str,
    seen: &mut Vec<&'a str>,
) -> Vec<Vec<String>> {
    let mut rows = Vec::new();
    let with_branches = mode.phases.iter().flat_map(|phase| {
        let branches = mode
            .branches(phase)
            .chain(mode.tasks(phase))
            .map(move |branch| (format!("{prefix}{}/{}", phase.name, branch.name), branch));
        [(format!("{prefix}{}", phase.name), phase)]
            .into_iter()
            .chain(branches)
    });
    for (path, phase) in with_branches {
        rows.push(vec![path.clone(), describe_phase(phase)]);
        if let Kind::Mode { key, .. } = &phase.kind
            && !seen.contains(&key.as_str())
            && let Some(inner) = workflow.mode(key)
        {
            seen.push(key);
            rows.extend(phases(workflow, inner, &format!("{path}/"), seen));
        }
    }
    rows
}

fn to_text(workflow: &Workflow) -> String {
    let mode = workflow.root();
    let mut text = format!("{}: {}\n\n", mode.key, mode.description);
    text += &output::table(&phases(workflow, mode, "", &mut Vec::new()));
    let inputs = mode.inputs.iter().map(|(name, input)| {
        let default = input.default().map_or("required".to_owned(), |default| {
            format!("default {}", json!(default))
        });
        vec![
            format!("--input {name}=…"),
            default,
            input.description().to_owned(),
        ]
    });
    if !mode.inputs.is_empty() {
        text += &format!("\n{}", output::table(&inputs.collect::<Vec<_>>()));
    }
    text + &String::from_iter(ignored_in_skills(workflow).map(|line| format!("\n{line}\n")))
}

fn to_json(workflow: &Workflow) -> serde_json::Value {
    let mode = workflow.root();
    let paths: Vec<_> = phases(workflow, mode, "", &mut Vec::new())
        .into_iter()
        .flat_map(|row| row.into_iter().next())
        .collect();
    let inputs = mode.inputs.iter().map(|(name, input)| {
        (
            name.clone(),
            json!({ "type": input.kind(), "default": input.default(), "description": input.description() }),
        )
    });
    let inputs: serde_json::Map<_, _> = inputs.collect();
    json!({ "name": mode.key, "description": mode.description, "phases": paths, "roles": workflow.roles(), "ignored": serde_json::Map::from_iter(workflow.rights().map(|(role, rights)| (role.to_owned(), json!(rights.ignored)))), "inputs": inputs })
}
