//! Modes with an embedder's own executor and workspace.

use std::time::Duration;

use gatefold::internal::NewRun;
use gatefold::{
    Call, CallResult, CancellationToken, Error, Executor, Report, Status, Usage, Worker, Workspace,
    WorkspaceView, async_trait,
};

use crate::{Done, Effects};

const MODE: &str = r#"format = 1
name = "m"
inputs.tone = "plain"
budget.tokens = 10
phase = [
    { name = "draft", agent = "a", prompt = "{{ inputs.tone }}", artifact = "draft.md" },
    { name = "edit", agent = "a", prompt = "{{ goal }}" },
]"#;

#[async_trait]
impl Executor for Effects {
    async fn execute(&self, call: &Call, _: CancellationToken) -> Done<Report> {
        let mut report = Report::new(CallResult::Reply(call.attempt.at.path()));
        report.usage = Some(Usage::tokens(10, 0, 0).costing(1));
        Ok(report)
    }
}

#[async_trait]
impl Workspace for Effects {
    async fn look(&self) -> Done<WorkspaceView> {
        Ok(WorkspaceView::of_tree("the files".to_owned()))
    }

    async fn put_artifact(&self, name: &str, bytes: &[u8]) -> Done<()> {
        self.add(format!("{name}: {}", str::from_utf8(bytes)?));
        Ok(())
    }
}

#[tokio::test]
async fn a_run_is_started_once_given_more_budget_read_and_deleted() -> Done<()> {
    let ((engine, _), files) = (gatefold::testing::engine(), Effects::default());
    let (mode, workspace) = (
        gatefold::modes::load_texts(&[("m.toml", MODE)], engine.limits())?,
        files.clone(),
    );
    let mode =
        Worker::new(engine.clone())
            .register_mode_with_workspace("m@1", mode, files.clone(), move |_| workspace.clone())?;
    let run = mode.start("r", "a goal", &[("tone", "dry")]).await?;
    assert!(matches!(run.at_rest().await?, Status::Waiting(_)));
    assert!(matches!(run.delete().await, Err(Error::Unfinished(_))));
    mode.start("r", "a goal", &[("tone", "dry")]).await?;
    for other in [&[("tone", "warm")][..], &[]] {
        assert!(matches!(
            mode.start("r", "a goal", other).await,
            Err(Error::RunExists(_))
        ));
    }

    run.raise_budget("tester", "tokens=10".parse()?).await?;
    assert_eq!(run.result::<String>().await?, "edit");
    assert_eq!(
        (files.all()[0].as_str(), run.artifact("draft.md").await?),
        ("draft.md: draft", Some("draft".into()))
    );
    let events = serde_json::to_value(run.events().await?)?;
    assert_eq!(
        run.text(events[0]["goal"].as_str().unwrap().parse()?).await?,
        "a goal"
    );
    assert!(events.to_string().contains("the files"));

    run.delete().await?;
    assert_eq!(engine.runs().await?, []);
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_step_that_blocks_its_thread_does_not_hold_a_shutdown_up() -> Done<()> {
    let (worker, effects) = (Worker::new(gatefold::testing::engine().0), Effects::default());
    let (seen, released) = (effects.clone(), CancellationToken::new());
    let (_release, block) = (released.clone().drop_guard(), async move |(), _| {
        seen.add("blocking");
        tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(released.cancelled()));
        Ok(())
    });
    let function = move |context: gatefold::Context, ()| {
        let step = context.step("block", (), block.clone());
        async move { Ok(step.await?) }
    };
    worker.register("f@1", function)?.start("r", &()).await?;
    effects.until(1).await;
    assert!(!worker.shutdown(Duration::ZERO).await);
    Ok(())
}

/// Replies with the value of a variable that is always set.
struct Echo;

#[async_trait]
impl Executor for Echo {
    async fn execute(&self, _: &Call, _: CancellationToken) -> Done<Report> {
        Ok(Report::new(CallResult::Reply(std::env::var("PATH")?)))
    }
}

#[tokio::test]
async fn a_modes_secrets_are_masked_or_it_does_not_start() -> Done<()> {
    let ((engine, _), secret) = (gatefold::testing::engine(), std::env::var("PATH")?);
    let register = |name: &str| -> Done<_> {
        let text = MODE.replace("budget.tokens = 10", &format!("secrets = ['{name}']"));
        let mode = gatefold::modes::load_texts(&[("m.toml", &text)], engine.limits())?;
        Ok(Worker::new(engine.clone()).register_mode(&format!("m@{}", name.len()), mode, Echo)?)
    };
    assert!(matches!(
        register("NOT_SET")?.start("r", "g", &[]).await,
        Err(Error::SecretNotSet(_))
    ));
    let mode = register("PATH")?;
    assert!(matches!(
        mode.start("r", "g", &[("tone", &secret)]).await,
        Err(Error::SecretStored(_))
    ));
    let run = mode.start("r", &secret, &[]).await?;
    assert_eq!(run.result::<String>().await?, "[secret PATH]");
    mode.start("r", &secret, &[]).await?;
    let mut export = Vec::new();
    run.export(&mut export).await?;
    assert!(!String::from_utf8(export)?.contains(&secret));
    Ok(())
}

#[tokio::test]
async fn a_handle_that_has_added_to_a_long_run_follows_its_replaced_mode() -> Done {
    let engine = gatefold::testing::engine().0;
    let load = |text: &str| gatefold::modes::load_texts(&[("m.toml", text)], engine.limits());
    let (old, new) = (
        load(MODE)?,
        load(&MODE.replace("{{ goal }}", "Edit: {{ goal }}"))?,
    );
    engine
        .enqueue(NewRun::new("r".parse()?, load(MODE)?.into(), "a goal"))
        .await?;
    let run = engine.run("r")?;
    for _ in 0..100 {
        run.raise_budget("tester", "tokens=1".parse()?).await?;
    }
    let before = engine.load(run.id()).await?;
    let changes = new.changes_from(&old, &before.state)?;
    engine
        .replace_mode(&before, &new, "tester".into(), changes)
        .await?;
    run.cancel("tester").await?;
    assert_eq!(run.status().await?, Status::Cancelled);
    assert_eq!(run.verify().await?.flaw(), None);
    Ok(())
}
