use std::io::Read;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use gatefold_adapters::CALL_VARIABLE;
use gatefold_adapters::hosts::{Answer, Host};
use gatefold_core::Limit;

use crate::failure::{Exit, Failure, Ran};
use crate::{Options, hosting, output};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[arg(value_parser = host_parser())]
    host: Host,
}

pub(super) fn host_parser() -> impl TypedValueParser<Value = Host> {
    PossibleValuesParser::new(Host::ALL.map(Host::name))
        .try_map(|name| Host::named(&name).ok_or("it is no host"))
}

/// A bad payload exits with 1: to Claude Code, 2 would block a call of any conversation at all.
pub(super) async fn run(Arguments { host }: Arguments, options: &Options) -> Ran {
    let unusable = |cause: &dyn std::fmt::Display| {
        let help = format!("give it one JSON object on stdin, as `gatefold install {}` sets up", host.name());
        Failure::refused(format!("the hook's payload cannot be used: {cause}"), help)
    };
    let (limits, mut bytes) = (options.limits(), Vec::new());
    std::io::stdin().take(limits.get(Limit::HookPayload) + 1).read_to_end(&mut bytes)?;
    limits.check(Limit::HookPayload, bytes.len(), "it").map_err(|error| unusable(&error))?;
    let payload = gatefold_adapters::hosts::parse_payload(&bytes).map_err(|error| unusable(&error))?;
    let message = host.read(&payload).map_err(|lack| unusable(&lack))?;
    // The agents of a driven run may have our plugin too.
    let answer = match std::env::var_os(CALL_VARIABLE) {
        Some(_) => Answer::default(),
        None => hosting::hook::answer(host, message, options).await,
    };
    output::json(&host.phrase(&payload, answer))?;
    Ok(Exit::Done)
}
