use serde_json::json;

use crate::Options;
use crate::failure::{Exit, Failure, Ran};
use crate::output::{self, counted};
use crate::session::{Session, command};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    run: String,
    /// Print one object
    #[arg(long)]
    json: bool,
}

pub(super) async fn run(arguments: Arguments, options: &Options) -> Ran {
    let session = Session::open(options).await?;
    let id = session.find(&arguments.run).await?;
    let audit = session.engine.verify(&id).await?;
    if arguments.json {
        output::json(&json!({
            "run": id,
            "consistent": audit.flaw.is_none(),
            "events": audit.head.seq,
            "decisions": audit.decisions,
            "head": audit.head.hash,
            "flaw": audit.flaw.as_ref().map(|flaw| json!({ "seq": flaw.seq, "problem": flaw.problem })),
            "not_replayed": audit.not_replayed,
        }))?;
    }
    if let Some(flaw) = audit.flaw {
        let cause = format!("run {id} does not verify at event {}: {}", flaw.seq, flaw.problem);
        let next = format!("trust it only up to there, as `{}` tells it", command(&format!("log {id}")));
        return Err(Failure::refused(cause, next));
    }
    if !arguments.json {
        let decisions = match &audit.not_replayed {
            Some(why) => format!("not replayed: {why}"),
            None => format!("{} derived again from the replies, and all match", audit.decisions),
        };
        let (events, head) = (counted(audit.head.seq, "event"), audit.head.hash);
        output::result(&format!(
            "Run {id} is consistent.\n  chain      {events}, head {head}\n  decisions  {decisions}"
        ))?;
    }
    Ok(Exit::Done)
}
