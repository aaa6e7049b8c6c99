//! Prefetches from the store on another thread.

use tokio::runtime::Handle;
use tokio::sync::mpsc::{Receiver, Sender, channel};

const BATCHES_AHEAD: usize = 2;

/// Runs `read` on another thread and returns the receiver of what it sends. Dropping the receiver cancels
/// `read`.
pub(crate) fn read_ahead<T, Reading>(read: impl FnOnce(Sender<T>) -> Reading) -> Receiver<T>
where
    T: Send + 'static,
    Reading: Future<Output = ()> + Send + 'static,
{
    let (sender, receiver) = channel(BATCHES_AHEAD);
    let reading = read(sender.clone());
    // Use a thread: on a single-threaded runtime a task would not run in parallel with the consumer.
    tokio::task::spawn_blocking(move || {
        Handle::current().block_on(async {
            tokio::select! { biased; () = sender.closed() => (), () = reading => () }
        });
    });
    receiver
}

/// The error when the reader task ends early.
pub(crate) fn reader_stopped() -> crate::Error {
    crate::StoreError::Unsupported("reading the store has stopped part way; try again".into()).into()
}
