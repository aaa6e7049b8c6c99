use gatefold::Run;
use gatefold_core::{Address, Decision, Fact, Observation, Tree};
use serde_json::json;

use crate::change::Work;
use crate::failure::{Exit, Failure, Ran};
use crate::session::{Session, command};
use crate::setup::Setup;
use crate::{Options, output};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    run: String,
    /// Only what the agent with write tools changed in its Nth round
    #[arg(long, value_name = "N")]
    round: Option<u32>,
    /// The phase whose round is meant [default: the first with write tools]
    #[arg(long, requires = "round")]
    phase: Option<String>,
    /// Only the files, and how much each changed
    #[arg(long)]
    stat: bool,
    /// Print an object with the two trees and the text
    #[arg(long)]
    json: bool,
}

pub(super) async fn run(arguments: Arguments, options: &Options) -> Ran {
    let session = Session::open(options).await?;
    let run = session.engine.load(&session.find(&arguments.run).await?).await?;
    let setup = Setup::of(&session, &run).await?;
    let (from, to) = match arguments.round {
        Some(round) => trees_of_round(&session, &run, round, arguments.phase.as_deref()).await?,
        None => {
            let change = Work::of(&session, &setup, &run)?.change()?;
            if !change.reverted.is_empty() {
                let files = output::paths(&change.reverted);
                output::remark(&format!(
                    "Not shown: the run has removed uncommitted work of yours from {files}."
                ));
            }
            (change.from, change.to)
        }
    };
    let format: &[&str] = if arguments.stat { &["--stat"] } else { &["--patch", "--binary"] };
    let diff = setup.checkout_workspace(&session, &run.id)?.diff(&from, &to, format)?;
    if arguments.json {
        output::json(&json!({ "from": from, "to": to, "diff": String::from_utf8_lossy(&diff) }))?;
    } else if diff.is_empty() {
        output::remark("Nothing was changed.");
    } else {
        output::exact(&diff)?;
    }
    Ok(Exit::Done)
}

async fn trees_of_round(
    session: &Session,
    run: &Run,
    wanted: u32,
    path: Option<&str>,
) -> Result<(String, String), Failure> {
    let (mut reader, mut found) = (Run::unread(run.id.clone()), None::<(Address, String, String)>);
    while reader.head.seq < run.head.seq {
        for entry in session.engine.advance(&mut reader).await? {
            match (entry.event.fact, &mut found) {
                (
                    Fact::Decided(Decision::CallStarted {
                        attempt,
                        round,
                        writes,
                        tree: Tree::Git(tree),
                        ..
                    }),
                    None,
                ) if round == wanted && path.map_or(writes, |path| path == attempt.at.path()) => {
                    found = Some((attempt.at, tree.clone(), tree));
                }
                (
                    Fact::Observed(Observation::CallEnded { attempt, tree: Some(tree), .. }),
                    Some((at, _, to)),
                ) if attempt.at == *at => *to = tree,
                _ => {}
            }
        }
    }
    found.map(|(_, from, to)| (from, to)).ok_or_else(|| {
        let next = format!("see its rounds with `{}`", command(&format!("log {}", run.id)));
        let which = path.map_or("that writes".to_owned(), |path| format!("of {path:?}"));
        Failure::refused(format!("run {} has no call {which} in a round {wanted}", run.id), next)
    })
}
