//! A handle that knows the types of its run's value and error.

use std::marker::PhantomData;

use serde::de::DeserializeOwned;

use super::RunHandle;
use crate::function::RecordedFault;
use crate::{Error, Fault};

/// A run of a [`TypedFunction`](crate::TypedFunction). It has all the methods of a [`RunHandle`].
pub struct TypedRun<O, E> {
    handle: RunHandle,
    types: PhantomData<fn() -> (O, E)>,
}

impl<O: DeserializeOwned, E: DeserializeOwned> TypedRun<O, E> {
    /// Waits for the run to end, and returns what its function has returned.
    pub async fn result(&self) -> Result<O, Fault<E>> {
        let run = self.handle.until_over().await?;
        let failure = match self.handle.result_of(&run).await {
            Ok(value) => return Ok(value),
            Err(failure) => failure,
        };
        let (Error::Failed(..), Some(fault)) = (&failure, run.state.function.fault) else {
            return Err(failure.into());
        };
        Err(
            match serde_json::from_str(&self.handle.text(fault).await?).map_err(Error::Json)? {
                RecordedFault::Own(error) => Fault::Own(error),
                RecordedFault::Task(error) => Fault::Task(error),
            },
        )
    }
}

impl<O, E> From<RunHandle> for TypedRun<O, E> {
    fn from(handle: RunHandle) -> Self {
        Self {
            handle,
            types: PhantomData,
        }
    }
}

impl<O, E> Clone for TypedRun<O, E> {
    fn clone(&self) -> Self {
        self.handle.clone().into()
    }
}

impl<O, E> std::ops::Deref for TypedRun<O, E> {
    type Target = RunHandle;

    fn deref(&self) -> &RunHandle {
        &self.handle
    }
}
