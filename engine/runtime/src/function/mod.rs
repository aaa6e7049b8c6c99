//! Workflows as async functions. A function runs as one phase: it is the phase's lead, and everything it
//! awaits is one of that lead's tasks.

mod bridge;
mod context;
mod errors;
mod execution;
mod replay;
mod steps;
mod task;
mod values;

use std::sync::Arc;

pub use context::{Approval, Context};
pub use errors::{StepError, TaskError};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
pub(crate) use replay::Code;
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use steps::Attempt;
pub use task::{Stepping, Task, Waiting};

use crate::{BoxError, Stall};

/// The function's value as JSON, or its error message.
type Returned = Result<String, String>;

/// A type-erased workflow function. Calling it fails if the input has the wrong type.
pub(crate) type Function =
    Arc<dyn Fn(Context, &str) -> Result<BoxFuture<'static, Returned>, Stall> + Send + Sync>;

pub(crate) fn erase<I, O, F, Fut>(function: F) -> Function
where
    I: DeserializeOwned + Send + 'static,
    O: Serialize,
    F: Fn(Context, I) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<O, BoxError>> + Send + 'static,
{
    let function = Arc::new(function);
    Arc::new(move |context, input| {
        let value = serde_json::from_str(input)
            .map_err(|error| Stall::of_type::<I>("the run's input", input, &error))?;
        let function = function.clone();
        let returned = async move {
            let output = function(context, value)
                .await
                .map_err(|error| errors::with_causes(&*error))?;
            serde_json::to_string(&output)
                .map_err(|error| format!("its value cannot be written as JSON: {error}"))
        };
        Ok(returned.boxed())
    })
}

/// Serializes with sorted object keys, so that a `HashMap` gives the same text each time.
pub(crate) fn canonical_json(value: &impl Serialize) -> serde_json::Result<String> {
    let mut value = serde_json::to_value(value)?;
    value.sort_all_objects();
    Ok(value.to_string())
}
