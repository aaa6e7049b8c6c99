use std::io::{BufWriter, IsTerminal};

use crate::failure::{Exit, Ran};
use crate::{Options, output, record, web};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A run, or an exported file
    #[arg(value_name = "RUN|FILE")]
    run: String,
    /// Write a web page that shows the run and needs nothing else. It cannot be imported or verified
    #[arg(long)]
    html: bool,
}

pub(super) async fn run(arguments: Arguments, options: &Options) -> Ran {
    let (session, id) = record::open(&arguments.run, options).await?;
    if arguments.html {
        return output::exact(web::standalone(&session, &id).await?.as_bytes()).map(|()| Exit::Done);
    }
    let head = if std::io::stdout().is_terminal() {
        let mut lines = Vec::new();
        let head = session.engine.export(&id, &mut lines).await?;
        output::exact(&lines).map(|()| head)?
    } else {
        session.engine.export(&id, &mut BufWriter::new(std::io::stdout())).await?
    };
    output::remark(&format!(
        "Whoever gets its head by another way can check it with: gatefold verify FILE --head {}",
        head.hash
    ));
    Ok(Exit::Done)
}
