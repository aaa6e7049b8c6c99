//! A mode whose agents are this program's own code, and a property test of that mode.

#![allow(clippy::print_stdout)]

use gatefold::{
    Action, BoxError, Call, CallResult, CancellationToken, Executor, Report, Worker, async_trait,
};

const MODE: &str = r#"
format = 1
name = "slogan"

[[phase]]
name = "draft"
agent = "writer"
tools = "none"
prompt = "Write a slogan for {{ goal }}. {{ feedback }}"

[[phase]]
name = "edit"
agent = "editor"
tools = "none"
prompt = "{{ phases.draft.text }}"
gate = { marker = "VERDICT", pass = "good", others = ["long"] }
on = { long = "draft" }
max_rounds = 3

[[phase]]
name = "publish"
write = "{{ phases.draft.text }}"

[[rule]]
name = "nothing unedited is published"
reach = "publish"
only_after = ["edit"]
"#;

/// Stands where a client of a model would.
struct Desk;

#[async_trait]
impl Executor for Desk {
    async fn execute(&self, call: &Call, _stop: CancellationToken) -> Result<Report, BoxError> {
        let Action::Agent { role, prompt, .. } = &call.action else {
            return Err("this mode has only agents".into());
        };
        let reply = match (role.as_str(), prompt.as_str()) {
            ("writer", prompt) if prompt.contains("Shorter") => "Tea, sooner.",
            ("writer", _) => "A kettle that boils your water sooner than any other does.",
            (_, slogan) if slogan.split_whitespace().count() > 5 => "Shorter, please.\nVERDICT: long",
            _ => "VERDICT: good",
        };
        Ok(Report::new(CallResult::Reply(reply.to_owned())))
    }
}

async fn slogan_for(product: &str) -> Result<String, BoxError> {
    let (engine, _) = gatefold::testing::engine();
    let mode = gatefold::modes::load_texts(&[("slogan.toml", MODE)], engine.limits())?;
    let slogans = Worker::new(engine).register_mode("slogan@1", mode, Desk)?;
    Ok(slogans.start("first", product, &[]).await?.result().await?)
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    println!("{}", slogan_for("a kettle").await?);
    Ok(())
}

#[cfg(test)]
mod tests {
    use gatefold::modes::testing::Subject;
    use gatefold::modes::testing::proptest::prelude::*;

    #[tokio::test]
    async fn the_editor_has_a_long_slogan_shortened() {
        assert_eq!(super::slogan_for("a kettle").await.unwrap(), "Tea, sooner.");
    }

    proptest! {
        #[test]
        fn whatever_the_agents_say_only_a_good_slogan_is_published(
            run in Subject::from_texts(&[("slogan.toml", super::MODE)]).unwrap().runs()
        ) {
            run.check()?;
            prop_assert!(run.outcomes("publish").is_empty() || run.outcomes("edit").last() == Some(&"good"));
        }
    }
}
