use gatefold_core::{Kind, Mode, Phase, Route, Workflow, outcome};
use gatefold_project::views::phase::describe_phase;

use crate::commands::args::Options;
use crate::terminal::exit::{CommandResult, Exit};
use crate::terminal::output;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A mode's name, or a mode file
    mode: String,
    /// The output format
    #[arg(long, value_enum, default_value = "mermaid")]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Mermaid,
    Dot,
}

/// Labels hold only names, whose characters need no escaping in either format.
#[derive(Default)]
struct Picture {
    /// Each mode's key and its nodes.
    modes: Vec<(String, Vec<Node>)>,
    edges: Vec<Edge>,
}

/// An id, a label and a shape.
type Node = (String, String, Shape);

#[derive(Clone, Copy)]
enum Shape {
    Work,
    Person,
    End,
}

struct Edge {
    from: String,
    to: String,
    label: String,
    /// Whether the edge leads into a branch or nested mode, not on to the next phase.
    dashed: bool,
}

pub(crate) fn run(arguments: Arguments, options: &Options) -> CommandResult {
    let workflow = options.locate()?.load_mode(&arguments.mode)?;
    let picture = Picture::of(&workflow);
    output::result(&match arguments.format {
        Format::Mermaid => picture.mermaid(),
        Format::Dot => picture.dot(),
    })?;
    Ok(Exit::Done)
}

/// A node id, such as `m0_2`. A phase's name could be a keyword, or differ from another only in a hyphen.
fn id(number: usize, mode: &Mode, phase: &Phase) -> String {
    format!("m{number}_{}", mode.position(phase).unwrap_or_default())
}

impl Picture {
    /// A mode is drawn once, however often it is nested.
    fn of(workflow: &Workflow) -> Self {
        let mut picture = Self::default();
        let mut modes = vec![workflow.root()];
        while let Some(mode) = modes.get(picture.modes.len()).copied() {
            let number = picture.modes.len();
            let start = format!("m{number}_start");
            let mut nodes = Vec::new();
            nodes.push((start.clone(), "start".to_owned(), Shape::End));
            picture.edge(&start, id(number, mode, mode.first()), "", false);
            for phase in &mode.phases {
                let whole = id(number, mode, phase);
                let branches = mode
                    .branches(phase)
                    .enumerate()
                    .map(|(index, branch)| (format!("{whole}_{index}"), branch));
                for (node, part) in [(whole.clone(), phase)].into_iter().chain(branches) {
                    let shape = if matches!(part.kind, Kind::Approve { .. } | Kind::Ask) {
                        Shape::Person
                    } else {
                        Shape::Work
                    };
                    nodes.push((
                        node.clone(),
                        format!("{}: {}", part.name, describe_phase(part)),
                        shape,
                    ));
                    if node != whole {
                        picture.edge(&whole, node.clone(), "", true);
                    }
                    if let Kind::Mode { key, .. } = &part.kind {
                        let inner = modes
                            .iter()
                            .position(|known| known.key == *key)
                            .unwrap_or(modes.len());
                        if inner == modes.len()
                            && let Some(nested) = workflow.mode(key)
                        {
                            modes.push(nested);
                        }
                        picture.edge(&node, format!("m{inner}_start"), "", true);
                    }
                }
                picture.routes(number, mode, phase, &mut nodes);
            }
            picture.modes.push((mode.key.clone(), nodes));
        }
        picture
    }

    fn routes(&mut self, number: usize, mode: &Mode, phase: &Phase, nodes: &mut Vec<Node>) {
        for (name, route) in mode.routes(phase) {
            let label = match route {
                Route::To(next) => {
                    self.edge(&id(number, mode, phase), id(number, mode, next), name, false);
                    continue;
                }
                Route::End(returned) => format!("end: {returned}"),
                // Any phase can pause on an error, so these edges would only clutter the graph.
                _ if name == outcome::ERROR => continue,
                _ => "pause".to_owned(),
            };
            let known = nodes
                .iter()
                .position(|(_, known, shape)| *known == label && matches!(shape, Shape::End));
            let end = format!("m{number}_end{}", known.unwrap_or(nodes.len()));
            if known.is_none() {
                nodes.push((end.clone(), label, Shape::End));
            }
            self.edge(&id(number, mode, phase), end, name, false);
        }
    }

    fn edge(&mut self, from: &str, to: String, label: &str, dashed: bool) {
        let mut own = self.edges.iter_mut().rev().take_while(|edge| edge.from == from);
        match own.find(|edge| edge.to == to && !edge.dashed) {
            Some(edge) => edge.label += &format!(", {label}"),
            None => self.edges.push(Edge {
                from: from.to_owned(),
                to,
                label: label.to_owned(),
                dashed,
            }),
        }
    }

    fn mermaid(&self) -> String {
        let mut text = "flowchart TD\n".to_owned();
        for (number, (key, nodes)) in self.modes.iter().enumerate() {
            text += &format!("  subgraph m{number} [\"{key}\"]\n");
            text.extend(nodes.iter().map(|(id, label, shape)| match shape {
                Shape::Work => format!("    {id}[\"{label}\"]\n"),
                Shape::Person => format!("    {id}{{{{\"{label}\"}}}}\n"),
                Shape::End => format!("    {id}([\"{label}\"])\n"),
            }));
            text += "  end\n";
        }
        text.extend(self.edges.iter().map(
            |Edge {
                 from,
                 to,
                 label,
                 dashed,
             }| {
                let label = if label.is_empty() {
                    String::new()
                } else {
                    format!("|\"{label}\"|")
                };
                format!("  {from} {}{label} {to}\n", if *dashed { "-.->" } else { "-->" })
            },
        ));
        text
    }

    fn dot(&self) -> String {
        let mut text = "digraph {\n".to_owned();
        for (number, (key, nodes)) in self.modes.iter().enumerate() {
            text += &format!("  subgraph cluster_{number} {{\n    label=\"{key}\"\n");
            text.extend(nodes.iter().map(|(id, label, shape)| {
                let shape = match shape {
                    Shape::Work => "box",
                    Shape::Person => "hexagon",
                    Shape::End => "oval",
                };
                format!("    {id} [label=\"{label}\", shape={shape}]\n")
            }));
            text += "  }\n";
        }
        text.extend(self.edges.iter().map(
            |Edge {
                 from,
                 to,
                 label,
                 dashed,
             }| {
                format!(
                    "  {from} -> {to} [label=\"{label}\"{}]\n",
                    if *dashed { ", style=dashed" } else { "" }
                )
            },
        ));
        text + "}\n"
    }
}
