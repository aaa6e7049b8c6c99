//! Reading from the store on another thread, a little ahead of the one who goes through it.

use tokio::runtime::Handle;
use tokio::sync::mpsc::{Receiver, Sender, channel};

const BATCHES_AHEAD: usize = 2;

/// What `read` sends. It is given up once the receiver is dropped.
pub(crate) fn read_ahead<T, Reading>(read: impl FnOnce(Sender<T>) -> Reading) -> Receiver<T>
where
    T: Send + 'static,
    Reading: Future<Output = ()> + Send + 'static,
{
    let (sender, receiver) = channel(BATCHES_AHEAD);
    let reading = read(sender.clone());
    // A task would not run beside its reader on a runtime of one thread.
    tokio::task::spawn_blocking(move || {
        Handle::current().block_on(async {
            tokio::select! { biased; () = sender.closed() => (), () = reading => () }
        });
    });
    receiver
}

/// For a receiver that is left with less than it was promised.
pub(crate) fn given_up() -> crate::Error {
    crate::StoreError::Unsupported("reading the store has stopped part way; try again".into()).into()
}
