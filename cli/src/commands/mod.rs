//! The commands, in the groups that `--help` shows. Each parses its arguments, calls one operation, and prints.

mod afterwards;
mod args;
mod audit;
mod hosts;
mod looking;
mod modes;
mod overview;
mod registry;
mod running;
mod setup;
mod steering;

use std::path::PathBuf;

use clap::{CommandFactory, Parser};
use gatefold_project::context::keeper::{KEEPER_COMMAND, keep};
use gatefold_project::ops::drive::detach::DRIVE;

use crate::commands::args::Options;
use crate::terminal::exit::{CommandResult, Exit};

/// Runs gated agent workflows that survive any crash.
#[derive(Parser)]
#[command(name = "gatefold", version, after_help = AFTER_HELP)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
    #[command(flatten)]
    pub(crate) options: Options,
}

const AFTER_HELP: &str = "`gatefold COMMAND --help` has each one's flags. RUN is a run's id, or the start of one.\n\
    Exit status: 0 done; 1 failed or refused; 2 wrong usage or an invalid file; 3 waiting for a person.";

impl Cli {
    pub(crate) fn from_arguments() -> Self {
        // Hooks need a fast start, so the grouped help is built only when parsing fails.
        Self::try_parse().unwrap_or_else(|error| {
            overview::grouped(Self::command())
                .try_get_matches()
                .err()
                .unwrap_or(error)
                .exit()
        })
    }
}

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// See a whole run on a sample project with a scripted agent: killed, resumed and verified
    Demo,
    /// Start a run of a mode for a goal
    Run(running::run::Arguments),
    /// Go on with a run from where it stopped
    Resume(running::resume::Arguments),
    /// Follow up on a run that has ended, with the same files, agents and inputs
    Continue(running::follow_up::Arguments),
    /// Keep running, and drive this machine's runs as they become due
    Worker(running::worker::Arguments),
    /// Have a worker start runs at set times
    #[command(subcommand)]
    Schedule(running::schedule::Command),
    /// List the runs
    Runs(looking::runs::Arguments),
    /// Show a run's status, and what to type next
    Status(looking::status::Arguments),
    /// Follow a run and its agent's activity, until it stops
    Watch(looking::watch::Arguments),
    /// Print a run's events, in order
    Log(looking::log::Arguments),
    /// Print an artifact, or the prompt or reply of an event
    Show(looking::show::Arguments),
    /// Print what a run changed
    Diff(looking::diff::Arguments),
    #[command(flatten)]
    Respond(steering::respond::Command),
    /// Add a message to the prompts of a run's later agent calls
    Tell(steering::tell::Arguments),
    /// Add a task to a backlog that is under way
    Add(steering::items::Add),
    /// Drop tasks from a backlog that is under way
    Drop(steering::items::Drop),
    /// Revoke a run's access to a network host or a secret
    Revoke(steering::revoke::Arguments),
    /// Send a signal to the run of an embedded function
    Signal(steering::signal::Arguments),
    /// Stop a run's calls, and end it permanently
    Cancel(steering::cancel::Arguments),
    /// Merge a worktree run's changes into your files, or commit them on a branch
    Apply(afterwards::apply::Arguments),
    /// Describe a run in Markdown, for a pull request
    Summary(afterwards::summary::Arguments),
    /// Push a run's record, with its prompts and replies, so that other clones can verify its commits
    Share(afterwards::share::Arguments),
    /// Delete a run, and move its worktree and artifacts to the trash
    Delete(afterwards::delete::Arguments),
    /// Empty the trash, and erase deleted runs from the store
    Gc,
    /// List the modes, or check one and print it as a starting point
    Modes(modes::list::Arguments),
    /// Check a mode's rules on every possible path, or show a path that breaks one
    Check(modes::check::Arguments),
    /// Draw a mode, for Mermaid or Graphviz
    Graph(modes::graph::Arguments),
    /// List, show, run, roll back and remove installed agents
    Agents(registry::agents::Arguments),
    /// Store the credentials that installed scripts use, and that no model sees
    #[command(subcommand)]
    Credentials(registry::credentials::Command),
    /// Print the notes that agents have stored for the project
    Notes(registry::notes::Arguments),
    /// Check a run's hash chain and replay its decisions, or prove that a commit has passed
    Verify(audit::verify::Arguments),
    /// Trace an event or a phase back to the replies, the files and the people behind it
    Why(audit::why::Arguments),
    /// Replay runs under another mode or other inputs, without calling an agent
    Whatif(audit::whatif::Arguments),
    /// Start a new run from an event of another run
    Fork(audit::fork::Arguments),
    /// Write a run with all its texts to stdout, as JSON Lines or as a web page
    Export(audit::export::Arguments),
    /// Add an exported run to the store
    Import(audit::import::Arguments),
    /// Sum up the messages, tool calls, delegation and cost of runs, chats and transcripts
    Analyze(audit::analyze::Arguments),
    /// Watch and steer runs in a web browser
    Ui(audit::ui::Arguments),
    #[command(flatten)]
    Hosted(hosts::hosted::Command),
    /// Handle one hook event from a host: JSON on stdin, JSON on stdout
    Hook(hosts::hook::Arguments),
    /// Use a workflow tool from inside an agent's call: JSON in, JSON out
    Tool(hosts::tool::Arguments),
    /// Serve the tools of a lead or of a hosted run over MCP, on stdin and stdout
    Mcp(hosts::mcp::Arguments),
    /// Write a commented gatefold.toml
    Init(setup::init::Arguments),
    /// Try the agents, the sandbox, the store, the check and `notify` before a long run
    Doctor(setup::doctor::Arguments),
    /// Accept settings that appeared while an agent was at work
    Trust,
    /// Set up pi or Claude Code so that a conversation there can lead a run
    Install(setup::install::Arguments),
    /// Print a script that completes commands and flags in your shell
    Completions(setup::completions::Arguments),
    #[command(name = KEEPER_COMMAND, hide = true)]
    KeepStore { store: PathBuf, worker: Option<i32> },
    #[command(name = DRIVE, hide = true)]
    Drive { run: gatefold_core::RunId },
}

impl Command {
    pub(crate) async fn run(self, options: &Options) -> CommandResult {
        match self {
            Self::Demo => running::demo::run(),
            Self::Completions(arguments) => setup::completions::run(arguments, &Cli::command()),
            Self::Init(arguments) => setup::init::run(arguments),
            Self::Doctor(arguments) => setup::doctor::run(arguments, options).await,
            Self::KeepStore { store, worker } => keep(&store, worker).await.map(|()| Exit::Done),
            Self::Trust => setup::trust::run(options),
            Self::Watch(arguments) => looking::watch::run(arguments, options).await,
            Self::Diff(arguments) => looking::diff::run(arguments, options).await,
            Self::Tell(arguments) => steering::tell::run(arguments, options).await,
            Self::Add(arguments) => steering::items::add(arguments, options).await,
            Self::Drop(arguments) => steering::items::drop(arguments, options).await,
            Self::Signal(arguments) => steering::signal::run(arguments, options).await,
            Self::Worker(arguments) => running::worker::run(arguments, options).await,
            Self::Schedule(command) => running::schedule::run(command, options).await,
            Self::Revoke(arguments) => steering::revoke::run(arguments, options).await,
            Self::Tool(arguments) => hosts::tool::run(arguments).await,
            Self::Apply(arguments) => afterwards::apply::run(arguments, options).await,
            Self::Delete(arguments) => afterwards::delete::run(arguments, options).await,
            Self::Summary(arguments) => afterwards::summary::run(arguments, options).await,
            Self::Share(arguments) => afterwards::share::run(arguments, options).await,
            Self::Continue(arguments) => running::follow_up::run(arguments, options).await,
            Self::Gc => afterwards::gc::run(options).await,
            Self::Drive { run } => running::drive::run(run, options).await,
            Self::Run(arguments) => running::run::run(arguments, options).await,
            Self::Resume(arguments) => running::resume::run(arguments, options).await,
            Self::Runs(arguments) => looking::runs::run(arguments, options).await,
            Self::Status(arguments) => looking::status::run(arguments, options).await,
            Self::Log(arguments) => looking::log::run(arguments, options).await,
            Self::Show(arguments) => looking::show::run(arguments, options).await,
            Self::Respond(command) => steering::respond::run(command, options).await,
            Self::Cancel(arguments) => steering::cancel::run(arguments, options).await,
            Self::Modes(arguments) => modes::list::run(arguments, options),
            Self::Check(arguments) => modes::check::run(arguments, options),
            Self::Graph(arguments) => modes::graph::run(arguments, options),
            Self::Agents(arguments) => registry::agents::run(arguments, options).await,
            Self::Credentials(command) => registry::credentials::run(command),
            Self::Notes(arguments) => registry::notes::run(arguments, options).await,
            Self::Verify(arguments) => audit::verify::run(arguments, options).await,
            Self::Why(arguments) => audit::why::run(arguments, options).await,
            Self::Whatif(arguments) => audit::whatif::run(arguments, options).await,
            Self::Fork(arguments) => audit::fork::run(arguments, options).await,
            Self::Export(arguments) => audit::export::run(arguments, options).await,
            Self::Import(arguments) => audit::import::run(arguments, options).await,
            Self::Analyze(arguments) => audit::analyze::run(arguments, options).await,
            Self::Ui(arguments) => audit::ui::run(arguments, options).await,
            Self::Install(arguments) => setup::install::run(arguments, options),
            Self::Hosted(command) => hosts::hosted::run(command, options).await,
            Self::Hook(arguments) => hosts::hook::run(arguments, options, Cli::command).await,
            Self::Mcp(arguments) => hosts::mcp::run(arguments).await,
        }
    }
}
