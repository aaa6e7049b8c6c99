//! Values, ids and signals arrive as they were given, or are refused.

use std::fmt::Debug;
use std::sync::{Arc, Mutex};

use gatefold::{Context, Error, Hashed, Status, Worker};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tracing::span::{Attributes, Id, Record};

use crate::{Done, in_time, worker};

/// `seen` is the value as it arrived, in its `Debug` form.
#[track_caller]
fn assert_same_or_refused(sent: impl Debug, seen: gatefold::Result<String>) {
    match seen {
        Ok(seen) => assert_eq!(seen, format!("{sent:?}"), "the value has changed, with no error"),
        Err(Error::Json(_)) => {}
        Err(error) => assert!(
            matches!(&error, Error::Failed(_, why) if why.contains("JSON")),
            "{error}"
        ),
    }
}

async fn through_a_step<T>(value: T) -> Done
where
    T: Serialize + DeserializeOwned + Debug + Copy + Send + Sync + 'static,
{
    let function = worker().register("f@1", move |context: Context, ()| async move {
        Ok(format!(
            "{:?}",
            context
                .step("read", (), move |(), _| async move { Ok(value) })
                .await?
        ))
    })?;
    assert_same_or_refused(value, function.start("r", &()).await?.result().await);
    Ok(())
}

#[tokio::test]
async fn a_steps_some_none_is_kept_or_refused() -> Done {
    in_time(through_a_step(Some(None::<u8>))).await
}

#[tokio::test]
async fn a_steps_optional_infinity_is_kept_or_refused() -> Done {
    in_time(through_a_step(Some(f64::INFINITY))).await
}

#[tokio::test]
async fn a_runs_input_is_kept_or_refused() -> Done {
    in_time(async {
        let function =
            worker().register("f@1", async |_, edit: Option<Option<u8>>| Ok(format!("{edit:?}")))?;
        let seen = async { function.start("r", &Some(None)).await?.result().await };
        assert_same_or_refused(Some(None::<u8>), seen.await);
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_functions_result_is_kept_or_refused() -> Done {
    in_time(async {
        let function = worker().register("f@1", async |_, ()| Ok(Some(f64::INFINITY)))?;
        let result = function.start("r", &()).await?.result::<Option<f64>>().await;
        assert_same_or_refused(Some(f64::INFINITY), result.map(|result| format!("{result:?}")));
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_signals_value_is_kept_or_refused() -> Done {
    in_time(async {
        let listen =
            async |context: Context, ()| Ok(format!("{:?}", context.signal::<Option<f64>>("limit").await?));
        let run = worker().register("f@1", listen)?.start("r", &()).await?;
        let seen = async {
            run.signal("limit", &Some(f64::INFINITY)).await?;
            run.result().await
        };
        assert_same_or_refused(Some(f64::INFINITY), seen.await);
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_signals_id_counts_once_for_each_name() -> Done {
    in_time(async {
        let listen = async |context: Context, ()| {
            context.signal::<()>("paid").await?;
            Ok(context.signal::<()>("shipped").await?)
        };
        let run = worker().register("f@1", listen)?.start("r", &()).await?;
        run.signal_with_id("paid", "order-42", &()).await?;
        run.signal_with_id("shipped", "order-42", &()).await?;
        assert_eq!(run.at_rest().await?, Status::Completed);
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_run_may_go_by_a_key_of_the_application() -> Done {
    in_time(async {
        let (folder, ids) = (
            tempfile::tempdir()?,
            ["user:42", "user-42", "ann+shop@example.com"],
        );
        let worker = Worker::new(gatefold::Engine::open(folder.path()).await?);
        worker.register("child@1", async |_, id: String| Ok(id))?;
        let function = worker.register("f@1", async |context: Context, ()| {
            Ok(context
                .child::<String>("echo", "child@1", context.run_id())
                .await?)
        })?;
        for id in ids {
            function.start(id, &()).await?;
            assert_eq!(worker.engine().run(id)?.result::<String>().await?, id);
        }
        Ok(())
    })
    .await
}

/// Keeps the text of each warning and error.
#[derive(Default)]
struct Warnings(Mutex<String>);

impl tracing::Subscriber for Warnings {
    fn enabled(&self, metadata: &tracing::Metadata) -> bool {
        *metadata.level() <= tracing::Level::WARN
    }
    fn event(&self, event: &tracing::Event) {
        self.0.lock().unwrap().push_str(&format!("{event:?}"));
    }
    fn new_span(&self, _: &Attributes) -> Id {
        Id::from_u64(1)
    }
    fn record(&self, _: &Id, _: &Record) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

/// The log has the signal's arrival. That nothing took it must show too: in a warning, the status or a later event.
#[tokio::test]
async fn a_run_that_ends_with_an_unread_signal_says_so() -> Done {
    let warnings = Arc::new(Warnings::default());
    let _subscribed = tracing::subscriber::set_default(warnings.clone());
    in_time(async {
        let listen = async |context: Context, ()| Ok(context.signal::<()>("close").await?);
        let run = worker().register("f@1", listen)?.start("r", &()).await?;
        run.signal("top_up", &500).await?;
        let before = run.events().await?.len();
        run.signal("close", &()).await?;
        let told = serde_json::to_string(&(run.at_rest().await?, &run.events().await?[before..]))?;
        assert!(
            (told + &warnings.0.lock().unwrap()).contains("top_up"),
            "nothing says that it was not read"
        );
        assert_eq!(run.unread_signals().await?, [("top_up".to_owned(), 500.into())]);
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_hashed_input_is_not_stored() -> Done {
    let count = async |context: Context, ()| {
        Ok(context
            .step("count", Hashed("x".repeat(1 << 20)), async |Hashed(text), _| {
                Ok(text.len())
            })
            .await?)
    };
    let run = worker().register("f@1", count)?.start("r", &()).await?;
    assert_eq!(run.result::<usize>().await?, 1 << 20);
    let mut export = Vec::new();
    run.export(&mut export).await?;
    assert!(export.len() < 20_000);
    Ok(())
}
