use gatefold_core::Workflow;
use gatefold_modes::{Answer, Bounds, check};
use gatefold_project::Error;
use gatefold_project::text::counted;

use crate::commands::args::{Options, pair};
use crate::terminal::exit::{CommandResult, Exit};
use crate::terminal::output;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A mode's name, or a mode file
    mode: String,
    /// A value for one of the mode's inputs, such as a cap; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair)]
    input: Vec<(String, String)>,
    /// Give up after exploring this many states
    #[arg(long, value_name = "N", default_value_t = Bounds::default().states)]
    states: usize,
    /// Check a run with a branch, which ends with a commit that may fail
    #[arg(long)]
    branch: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(serde::Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    answer: &'a Answer,
    bounds: &'a Bounds,
}

pub(crate) fn run(arguments: Arguments, options: &Options) -> CommandResult {
    let workflow = options.locate()?.load_mode(&arguments.mode)?;
    workflow
        .check_prompts()
        .map_err(|problem| Error::usage(&problem.message, &problem.help))?;
    let mut bounds = Bounds::default();
    bounds.inputs = arguments.input.into_iter().collect();
    bounds.states = arguments.states;
    bounds.branch = arguments.branch;
    let answer = check(&workflow, &bounds)
        .map_err(|error| Error::usage(error, "see the inputs with `gatefold modes MODE`"))?;
    if arguments.json {
        output::json(&Report {
            answer: &answer,
            bounds: &bounds,
        })?;
    } else {
        output::result(&to_text(&workflow, &bounds, &answer))?;
    }
    Ok(if matches!(answer, Answer::Holds { .. }) {
        Exit::Done
    } else {
        Exit::Failed
    })
}

fn to_text(workflow: &Workflow, bounds: &Bounds, answer: &Answer) -> String {
    let name = &workflow.root().key;
    match answer {
        Answer::Holds {
            states,
            most_agent_calls,
            most_agent_calls_unattended,
            summarised,
            ..
        } => {
            let rules = workflow.modes().flat_map(|mode| {
                mode.rules
                    .iter()
                    .map(|rule| format!("  {}: {}\n", mode.key, rule.name))
            });
            let rules = rules.chain(
                workflow
                    .merges()
                    .then(|| format!("  {}\n", gatefold_core::Breach::LANDS)),
            );
            let apart = if workflow.has_worktrees() {
                "\n  one part with a worktree stands for all, and only its calls are counted; a merge may bring any change"
            } else {
                ""
            };
            let summary = if *summarised {
                "\n  beside another item, a nested mode takes one path to each way of ending or waiting; alone it takes all"
            } else {
                ""
            };
            let unattended = counted(*most_agent_calls_unattended, "agent call");
            let calls = match most_agent_calls {
                Some(in_all) => format!("A run makes at most {}", counted(*in_all, "agent call")),
                None => {
                    format!(
                        "Your responses can keep a run going indefinitely. Between two responses, it makes at most {unattended}"
                    )
                }
            };
            let calls = if workflow.rights().next().is_some() {
                calls + ", not counting a lead's tasks and later turns"
            } else {
                calls
            };
            format!(
                "{name} holds. These rules are true in all {states} states that a run can reach:\n{}  \
                 every run ends, or waits for a person\n  \
                 every phase can be reached\n  \
                 no round cap is exceeded\n\n\
                 {calls}.\n\
                 That includes failed attempts and repairs, but not calls after an edit, an `extend` or a `retry`.\n\n\
                 The check assumes that:\n  \
                 inputs have the given values, or their defaults\n  \
                 a nested mode's input has its default, unless it is computed from inputs alone\n  \
                 a for_each has at most {}, and each `extend` adds one round\n  \
                 nobody uses `settle` or --pause-after\n  \
                 no change to the files is undone\n  \
                 other people edit files only while the run waits or a call is running{apart}{summary}",
                rules.collect::<String>(),
                counted(bounds.items, "item"),
            )
        }
        Answer::Violated {
            rule, problem, trace, ..
        } => {
            let steps: String = (1..)
                .zip(trace)
                .map(|(number, step)| format!("{number:>4}. {step}\n"))
                .collect();
            format!(
                "{name} is violated: {rule}\n\n{steps}{} {problem}.",
                if trace.is_empty() {
                    "Whatever happens,"
                } else {
                    "Then"
                }
            )
        }
        _ => format!(
            "The result for {name} is unknown: it has over {} states. Lower its round caps with --input, or raise --states.",
            bounds.states
        ),
    }
}
