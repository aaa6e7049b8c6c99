use crate::commands::args::Options;
use crate::terminal::exit::{CommandResult, Exit};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The conversation whose run the tools act on [default: the only one in this project that has a run]
    #[arg(long, env = "GATEFOLD_SESSION", value_name = "ID")]
    session: Option<String>,
}

pub(crate) async fn run(arguments: Arguments) -> CommandResult {
    let conversation = arguments
        .session
        .or_else(|| std::env::var("CLAUDE_CODE_SESSION_ID").ok());
    // Ignore `--store`: the conversation's binding names its store.
    crate::mcp::serve(conversation, Options::default().project_options()).await?;
    Ok(Exit::Done)
}
