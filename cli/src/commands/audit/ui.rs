use std::net::Ipv4Addr;

use gatefold_project::Error;
use gatefold_project::context::keeper::WhenSuspended;
use gatefold_project::context::source;
use tokio::net::TcpListener;

use crate::commands::args::Options;
use crate::terminal::exit::{CommandResult, Exit};
use crate::terminal::output;
use crate::web::Server;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The run to show first, or an exported file to show in place of the store
    #[arg(value_name = "RUN|FILE")]
    run: Option<String>,
    /// The port to listen on, for this machine only [default: a free one]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    port: u16,
}

pub(crate) async fn run(arguments: Arguments, options: &Options) -> CommandResult {
    let (project, fragment) = match &arguments.run {
        Some(given) => source::open(
            &options.locate()?.with_keeper(WhenSuspended::Leave).open().await?,
            given,
        )
        .await
        .map(|(project, id)| (project, format!("#/runs/{id}")))?,
        None => (
            options.locate()?.with_keeper(WhenSuspended::Leave).open().await?,
            String::new(),
        ),
    };
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, arguments.port))
        .await
        .map_err(|error| {
            Error::refused(
                format!("cannot listen on port {}: {error}", arguments.port),
                "choose another --port, or leave it out",
            )
        })?;
    let server = Server::new(project)?;
    let mut interrupts = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::interrupt())?;
    output::result(&format!(
        "http://{}/?token={}{fragment}",
        listener.local_addr()?,
        server.token
    ))?;
    output::remark(
        "Open that in a browser. Whoever has the address can respond to your runs. Ctrl-C stops it.",
    );
    tokio::select! {
        served = axum::serve(listener, server.routes()).into_future() => served?,
        _ = interrupts.recv() => {}
    }
    Ok(Exit::Done)
}
