use crate::failure::{Exit, Failure, Ran};
use crate::session::{Session, refuse_inside_call, see_status};
use crate::{Options, output};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    run: String,
    /// The name that the function waits for
    name: String,
    /// The value. A string needs its quotes, as in '"paid"'
    #[arg(value_name = "JSON", default_value = "null", allow_negative_numbers = true, value_parser = json)]
    value: serde_json::Value,
    /// Do nothing if the run has had a signal with this id
    #[arg(long)]
    id: Option<String>,
}

fn json(written: &str) -> serde_json::Result<serde_json::Value> {
    serde_json::from_str(written)
}

pub(super) async fn run(Arguments { run, name, value, id }: Arguments, options: &Options) -> Ran {
    refuse_inside_call()?;
    let session = Session::open(options).await?;
    let run = session.engine.run(session.find(&run).await?.as_str())?;
    let sent = match &id {
        Some(id) => run.signal_with_id(&name, id, &value).await,
        None => run.signal(&name, &value).await,
    };
    sent.map_err(|error| Failure::from(error).or_next(see_status(run.id())))?;
    output::result(&format!("Run {} has the signal.", run.id()))?;
    Ok(Exit::Done)
}
