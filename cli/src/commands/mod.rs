//! The commands. Each has its own file, except the responses to a wait and the steps of a hosted run.

mod analyze;
mod apply;
mod cancel;
mod check;
mod completions;
mod delete;
mod demo;
mod diff;
mod export;
mod fork;
mod gc;
pub(crate) mod graph;
mod hook;
mod hosted;
mod import;
mod init;
mod install;
mod log;
mod mcp;
mod modes;
pub(crate) mod respond;
mod resume;
mod revoke;
mod run;
pub(crate) mod runs;
mod show;
mod signal;
mod status;
mod tell;
mod tool;
mod ui;
mod verify;
mod watch;
mod whatif;
mod why;
mod worker;

use std::path::PathBuf;

use crate::Options;
use crate::failure::{Exit, Ran};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// See a whole run on a sample project with a scripted agent: killed, resumed and verified
    Demo,
    /// Take a goal through a mode
    Run(run::Arguments),
    /// Go on with a run from where it stopped
    Resume(resume::Arguments),
    /// Drive this machine's runs as they come due, until it is stopped
    Worker(worker::Arguments),
    /// List the runs
    Runs(runs::Arguments),
    /// Say where a run stands, and what to type next
    Status(status::Arguments),
    /// See what a run and its agent are doing, until it stops
    Watch(watch::Arguments),
    /// Tell the story of a run
    Log(log::Arguments),
    /// Print an artifact, or the prompt or reply of an event
    Show(show::Arguments),
    /// Print what a run changed
    Diff(diff::Arguments),
    #[command(flatten)]
    Respond(respond::Command),
    /// Give a message to a run's next agents
    Tell(tell::Arguments),
    /// Take back a host or a secret that was granted to a run
    Revoke(revoke::Arguments),
    /// Send a value to the run of an embedded function
    Signal(signal::Arguments),
    /// Stop a run's calls, and end it for good
    Cancel(cancel::Arguments),
    /// Bring a worktree run's changes into your files
    Apply(apply::Arguments),
    /// Forget a run, and remove its worktree and artifacts
    Delete(delete::Arguments),
    /// Erase deleted runs from the store, and give their space back
    Gc,
    /// List the modes, or check one and print it as a starting point
    Modes(modes::Arguments),
    /// Prove a mode's rules for every way through it, or show a way that breaks one
    Check(check::Arguments),
    /// Draw a mode, for Mermaid or Graphviz
    Graph(graph::Arguments),
    /// Check a run's hash chain, and derive all its decisions again
    Verify(verify::Arguments),
    /// Trace an event or a phase back to the replies, the files and the people behind it
    Why(why::Arguments),
    /// Replay runs under another mode or other inputs, without calling an agent
    Whatif(whatif::Arguments),
    /// Begin a new run from a moment of another
    Fork(fork::Arguments),
    /// Write a run with all its texts to stdout, as JSON Lines or as a web page
    Export(export::Arguments),
    /// Add an exported run to the store
    Import(import::Arguments),
    /// Sum up the messages, tool calls, delegation and cost of runs, chats and transcripts
    Analyze(analyze::Arguments),
    /// Watch and steer runs in a web browser
    Ui(ui::Arguments),
    #[command(flatten)]
    Hosted(hosted::Command),
    /// Answer one event of a host: a JSON object on stdin, and one on stdout
    Hook(hook::Arguments),
    /// Use a workflow tool from inside an agent's call: JSON in, JSON out
    Tool(tool::Arguments),
    /// Serve the tools of a lead or of a hosted run over MCP, on stdin and stdout
    Mcp(mcp::Arguments),
    /// Write a commented gatefold.toml
    Init(init::Arguments),
    /// Set up pi or Claude Code so that a conversation there can lead a run
    Install(install::Arguments),
    /// Print a script that completes commands and flags in your shell
    Completions(completions::Arguments),
    #[command(name = crate::foreground::SUPERVISE, hide = true)]
    Supervise { spool: PathBuf },
    #[command(name = crate::detach::DRIVE, hide = true)]
    Drive { run: gatefold_core::RunId },
}

impl Command {
    pub(crate) async fn run(self, options: &Options) -> Ran {
        match self {
            Self::Demo => demo::run(),
            Self::Completions(arguments) => completions::run(arguments),
            Self::Init(arguments) => init::run(arguments),
            Self::Watch(arguments) => watch::run(arguments, options).await,
            Self::Diff(arguments) => diff::run(arguments, options).await,
            Self::Tell(arguments) => tell::run(arguments, options).await,
            Self::Signal(arguments) => signal::run(arguments, options).await,
            Self::Worker(arguments) => worker::run(arguments, options).await,
            Self::Revoke(arguments) => revoke::run(arguments, options).await,
            Self::Tool(arguments) => tool::run(arguments).await,
            Self::Apply(arguments) => apply::run(arguments, options).await,
            Self::Delete(arguments) => delete::run(arguments, options).await,
            Self::Gc => gc::run(options).await,
            Self::Drive { run } => crate::detach::drive(run, options).await,
            Self::Run(arguments) => run::run(arguments, options).await,
            Self::Resume(arguments) => resume::run(arguments, options).await,
            Self::Runs(arguments) => runs::run(arguments, options).await,
            Self::Status(arguments) => status::run(arguments, options).await,
            Self::Log(arguments) => log::run(arguments, options).await,
            Self::Show(arguments) => show::run(arguments, options).await,
            Self::Respond(command) => respond::run(command, options).await,
            Self::Cancel(arguments) => cancel::run(arguments, options).await,
            Self::Modes(arguments) => modes::run(arguments, options),
            Self::Check(arguments) => check::run(arguments, options),
            Self::Graph(arguments) => graph::run(arguments, options),
            Self::Verify(arguments) => verify::run(arguments, options).await,
            Self::Why(arguments) => why::run(arguments, options).await,
            Self::Whatif(arguments) => whatif::run(arguments, options).await,
            Self::Fork(arguments) => fork::run(arguments, options).await,
            Self::Export(arguments) => export::run(arguments, options).await,
            Self::Import(arguments) => import::run(arguments, options).await,
            Self::Analyze(arguments) => analyze::run(arguments, options).await,
            Self::Ui(arguments) => ui::run(arguments, options).await,
            Self::Install(arguments) => install::run(arguments, options),
            Self::Hosted(command) => hosted::run(command, options).await,
            Self::Hook(arguments) => hook::run(arguments, options).await,
            Self::Mcp(arguments) => mcp::run(arguments).await,
            Self::Supervise { spool } => Ok(gatefold_adapters::supervise(&spool).map(|()| Exit::Done)?),
        }
    }
}
