//! Workflows as async functions. A function runs as one phase: it is the phase's lead, and everything it
//! awaits is one of that lead's tasks.

mod bridge;
mod children;
mod context;
mod errors;
mod execution;
mod numbering;
mod replay;
mod steps;
mod task;
mod values;

use std::sync::Arc;

pub use children::Ended;
pub(crate) use children::ModeRequest;
pub use context::{Approval, Context, Hashed};
pub(crate) use errors::RecordedFault;
pub use errors::{Fault, StepError, TaskError};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
pub(crate) use replay::Code;
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use steps::Attempt;
pub use task::{Nesting, Stepping, Task, Waiting};

use crate::json::exact_json;
use crate::{BoxError, Stall};

/// How a function's execution ends.
pub(crate) enum Returned {
    /// As JSON.
    Value(String),
    Error {
        message: String,
        /// The JSON of a typed error, and the key of the task that it is from.
        fault: Option<(String, Option<String>)>,
    },
    /// It begins again as this `name@version`, with this JSON.
    Continued(String, String),
}

impl Returned {
    pub(crate) fn error(message: impl ToString) -> Self {
        Self::Error {
            message: message.to_string(),
            fault: None,
        }
    }

    pub(crate) fn of_error(error: BoxError) -> Self {
        let mut chain =
            std::iter::successors(Some(&*error as &dyn std::error::Error), |error| error.source());
        let task = chain.find_map(|error| error.downcast_ref::<TaskError>());
        Self::Error {
            message: errors::with_causes(&*error),
            fault: task.and_then(|task| RecordedFault::<()>::Task(task.clone()).written()),
        }
    }
}

/// A type-erased workflow function. Calling it fails if the input has the wrong type.
pub(crate) type Function =
    Arc<dyn Fn(Context, &str) -> Result<BoxFuture<'static, Returned>, Stall> + Send + Sync>;

pub(crate) fn erase<I, O, E: 'static, F, Fut>(function: F, of_error: fn(E) -> Returned) -> Function
where
    I: DeserializeOwned + Send + 'static,
    O: Serialize,
    F: Fn(Context, I) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<O, E>> + Send + 'static,
{
    let function = Arc::new(function);
    Arc::new(move |context, input| {
        let value = serde_json::from_str(input)
            .map_err(|error| Stall::of_type::<I>("the run's input", input, &error))?;
        let function = function.clone();
        let returned = async move {
            match function(context, value).await.map(|output| exact_json(&output)) {
                Ok(Ok(json)) => Returned::Value(json),
                Ok(Err(error)) => Returned::error(format!("its value cannot be written as JSON: {error}")),
                Err(error) => of_error(error),
            }
        };
        Ok(returned.boxed())
    })
}

/// A function that only fails.
pub(crate) fn failing(message: String) -> Function {
    Arc::new(move |_, _| Ok(std::future::ready(Returned::error(&message)).boxed()))
}
