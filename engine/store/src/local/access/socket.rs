//! Shares the store over a Unix socket, with one request per connection.
//!
//! Each message is the protocol version, a length and that many bytes. The owner sends heartbeats before a
//! slow reply, so that the client can tell a busy owner from a suspended one.

use std::io;
use std::os::unix::net::UnixListener as StdListener;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bincode::Options;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::handle::{Joined, StorageHandle};
use super::protocol::{Reply, Request, VERSION};
use crate::local::frame::{MOST_BYTES, codec};
use crate::{Result, StoreError};

/// How long a request waits for an owner that gives no sign of life.
pub(in crate::local) const OWNER_TIMEOUT: Duration = Duration::from_secs(10);
const HEARTBEAT: Duration = Duration::from_secs(1);
const STILL_WORKING: u8 = 0;
/// Changing owners costs far more than a request, so an owner that is shutting down keeps serving briefly
/// while requests keep arriving.
const LINGER_QUIET: Duration = Duration::from_millis(5);
const LINGER_AT_MOST: Duration = Duration::from_millis(100);
/// The longest socket path that both Linux and macOS take.
const PATH_BYTES: usize = 103;

/// A socket path short enough for the kernel. A long path goes through a symlink in the returned temporary
/// folder.
fn reachable(socket: &Path) -> io::Result<(PathBuf, Option<tempfile::TempDir>)> {
    if socket.as_os_str().len() <= PATH_BYTES {
        return Ok((socket.to_owned(), None));
    }
    let (Some(folder), Some(name)) = (socket.parent(), socket.file_name()) else {
        return Ok((socket.to_owned(), None));
    };
    let private = tempfile::Builder::new().prefix("gatefold").tempdir_in("/tmp")?;
    let link = private.path().join("store");
    std::os::unix::fs::symlink(folder, &link)?;
    Ok((link.join(name), Some(private)))
}

async fn send(stream: &mut UnixStream, message: &impl Serialize) -> io::Result<()> {
    let body = codec().serialize(message).map_err(io::Error::other)?;
    stream
        .write_all(&[&[VERSION], &(body.len() as u64).to_be_bytes()[..]].concat())
        .await?;
    stream.write_all(&body).await
}

/// None if the other side speaks another version.
async fn receive<T: DeserializeOwned>(stream: &mut UnixStream, version: u8) -> io::Result<Option<T>> {
    let length = stream.read_u64().await?;
    let mut body = Vec::new();
    stream.take(length.min(MOST_BYTES)).read_to_end(&mut body).await?;
    (version == VERSION)
        .then(|| codec().deserialize(&body).map_err(io::Error::other))
        .transpose()
}

fn other_version() -> Result<Reply> {
    Err(StoreError::Unsupported(
        "another version of Gatefold has the store open; try again when it is done".into(),
    ))
}

/// Sends a request to the owner. `heard` is updated to the time of each heartbeat or reply.
pub(in crate::local) async fn ask(
    socket: &Path,
    request: &Request,
    heard: &mut Instant,
) -> io::Result<Result<Reply>> {
    let mut stream = {
        let (path, _link) = reachable(socket)?;
        timeout(OWNER_TIMEOUT, UnixStream::connect(path)).await??
    };
    timeout(OWNER_TIMEOUT, send(&mut stream, request)).await??;
    loop {
        let first = timeout(OWNER_TIMEOUT, stream.read_u8()).await??;
        *heard = Instant::now();
        if first != STILL_WORKING {
            return Ok(timeout(OWNER_TIMEOUT, receive(&mut stream, first))
                .await??
                .unwrap_or_else(other_version));
        }
    }
}

/// Serves on a thread of its own, so that a busy or blocked host program does not hold up other processes.
pub(in crate::local) struct Server {
    _stop: oneshot::Sender<()>,
    _thread: Joined,
}

impl Server {
    /// Only the holder of the store's lock may call this, since it replaces any socket that is there.
    pub(in crate::local) fn start(socket: PathBuf, handle: StorageHandle) -> io::Result<Self> {
        let _ = std::fs::remove_file(&socket);
        let (path, _link) = reachable(&socket)?;
        let listener = StdListener::bind(path)?;
        listener.set_nonblocking(true)?;
        let (stop, stopped) = oneshot::channel();
        let thread = Joined::spawn("gatefold-socket", move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            if let Err(error) = runtime.and_then(|runtime| runtime.block_on(serve(listener, handle, stopped)))
            {
                tracing::warn!(%error, "the store is no longer shared");
            }
            let _ = std::fs::remove_file(socket);
        })?;
        Ok(Self {
            _stop: stop,
            _thread: thread,
        })
    }
}

async fn serve(
    listener: StdListener,
    handle: StorageHandle,
    mut stopped: oneshot::Receiver<()>,
) -> io::Result<()> {
    let listener = UnixListener::from_std(listener)?;
    let mut clients = JoinSet::new();
    let mut last_client = None;
    loop {
        tokio::select! {
            accepted = listener.accept() => match accepted {
                Ok((stream, _)) => {
                    last_client = Some(Instant::now());
                    clients.spawn(answer(stream, handle.clone()));
                }
                // Most likely out of file descriptors, which resolves as clients disconnect.
                Err(_) => sleep(LINGER_QUIET).await,
            },
            Some(_) = clients.join_next() => {}
            _ = &mut stopped => break,
        }
    }
    if last_client.is_some_and(|at| at.elapsed() < LINGER_AT_MOST) {
        let deadline = Instant::now() + LINGER_AT_MOST;
        while let (true, Ok(Ok((stream, _)))) = (
            Instant::now() < deadline,
            timeout(LINGER_QUIET, listener.accept()).await,
        ) {
            clients.spawn(answer(stream, handle.clone()));
        }
    }
    Ok(())
}

async fn answer(mut stream: UnixStream, handle: StorageHandle) -> io::Result<()> {
    let version = stream.read_u8().await?;
    let Some(request) = receive(&mut stream, version).await? else {
        return send(&mut stream, &other_version()).await;
    };
    let mut asked = std::pin::pin!(handle.ask(Arc::new(request)));
    loop {
        match timeout(HEARTBEAT, &mut asked).await {
            Ok(reply) => return send(&mut stream, &reply).await,
            Err(_) => stream.write_u8(STILL_WORKING).await?,
        }
    }
}
