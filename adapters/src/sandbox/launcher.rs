//! The process that confines itself and then starts the call's program, and its messages.
//!
//! Its stdin is a socket to the process that started it. It is a process of its own since a process with threads
//! cannot make a user namespace.

use std::ffi::OsString;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags,
};
use rustix::process::{Pid, WaitOptions};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::Mechanism;
use super::policy::Policy;
use crate::process::is_childless;

/// The first argument with which the program must call [`launch`].
pub(crate) const LAUNCHER_COMMAND: &str = "gatefold-sandbox";
/// The launcher's argument if it must first start itself again in a new process namespace.
pub(super) const NEW_NAMESPACE: &str = "--new-namespace";
/// A further argument, if the program is to have a network of its own. Making that is slow, so it does not wait for the order.
pub(super) const NEW_NETWORK: &str = "--new-network";
const MOST_DESCRIPTORS: usize = 32;

/// It comes with the program's stdin.
#[derive(Serialize, Deserialize)]
pub(super) struct Order {
    pub(super) mechanism: Mechanism,
    pub(super) policy: Policy,
    pub(super) folder: PathBuf,
    pub(super) is_traced: bool,
    /// The program and its arguments.
    pub(super) words: Vec<String>,
    pub(super) variables: Vec<(OsString, OsString)>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Message {
    /// It comes with a listener for each of the policy's ports, if the program has a network of its own. If it has a filter, the
    /// listener for its system calls follows.
    Started,
    CannotConfine(String),
    CannotStart(String),
    /// `status` is as `wait` gives it. `is_last` if the program has certainly left no process behind.
    Exited {
        status: i32,
        is_last: bool,
    },
}

pub(super) fn send(
    mut socket: &UnixStream,
    message: &impl Serialize,
    descriptors: &[BorrowedFd],
) -> io::Result<()> {
    let body = serde_json::to_vec(message)?;
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_DESCRIPTORS))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !descriptors.is_empty() && !control.push(SendAncillaryMessage::ScmRights(descriptors)) {
        return Err(io::Error::other("too many ports"));
    }
    let length = (body.len() as u64).to_be_bytes();
    rustix::net::sendmsg(socket, &[IoSlice::new(&length)], &mut control, SendFlags::empty())?;
    socket.write_all(&body)
}

pub(super) fn receive<T: DeserializeOwned>(socket: &UnixStream) -> io::Result<(T, Vec<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_DESCRIPTORS))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let mut length = [0; 8];
    rustix::io::retry_on_intr(|| {
        rustix::net::recvmsg(
            socket,
            &mut [IoSliceMut::new(&mut length)],
            &mut control,
            RecvFlags::WAITALL,
        )
    })?;
    let mut descriptors = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(received) = message {
            descriptors.extend(received);
        }
    }
    for descriptor in &descriptors {
        rustix::io::fcntl_setfd(descriptor, rustix::io::FdFlags::CLOEXEC)?;
    }
    let mut body = Vec::new();
    socket.take(u64::from_be_bytes(length)).read_to_end(&mut body)?;
    Ok((serde_json::from_slice(&body)?, descriptors))
}

/// Runs the launcher. It must be all that its process does, and the process must have one thread.
pub(crate) fn launch(arguments: &[OsString]) -> io::Result<()> {
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let failed = |error: io::Error| send(&socket, &Message::CannotConfine(error.to_string()), &[]);
    if arguments.first().is_some_and(|first| first == NEW_NAMESPACE) {
        return restart_in_new_namespace(&arguments[1..]).or_else(failed);
    }
    #[cfg(target_os = "linux")]
    if arguments == [NEW_NETWORK]
        && let Err(error) = super::namespaces::leave_network()
    {
        return failed(error);
    }
    // The supervisor has found that it cannot confine the call, and says so itself.
    let Ok((order, mut descriptors)) = receive::<Order>(&socket) else {
        return Ok(());
    };
    let listeners = match enter_namespaces(&order) {
        Ok(listeners) => listeners,
        Err(error) => return failed(error),
    };
    // A signal to the process group is meant for the program, whose status must still be reported.
    for signal in [SIGTERM, SIGINT, SIGHUP] {
        signal_hook::flag::register(signal, Arc::default())?;
    }
    // Only the new thread is restricted. It shares its memory with those that keep their capabilities, so the program must
    // not be able to trace it.
    let (mechanism, stdin) = (order.mechanism, descriptors.pop());
    set_traceable(false)?;
    let started = std::thread::Builder::new()
        .spawn(move || start_program(order, stdin))?
        .join();
    // The supervisor finds this process by its environment.
    set_traceable(true)?;
    let (program, tracing) = match started {
        Ok(Ok(started)) => started,
        Ok(Err(message)) => return send(&socket, &message, &[]),
        Err(panic) => std::panic::resume_unwind(panic),
    };
    // From here on the program runs, also if nobody listens any more.
    let descriptors = Vec::from_iter(
        listeners
            .iter()
            .map(AsFd::as_fd)
            .chain(tracing.iter().map(AsFd::as_fd)),
    );
    let _ = send(&socket, &Message::Started, &descriptors);
    drop((listeners, tracing));
    // The kernel kills a process namespace when its first process exits, so this one outlasts all the others.
    loop {
        match rustix::process::wait(WaitOptions::empty()) {
            Ok(Some((pid, status))) if pid == program => {
                let is_last = mechanism == Mechanism::Namespaces && is_childless();
                let status = status.as_raw();
                let _ = send(&socket, &Message::Exited { status, is_last }, &[]);
            }
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(_) => return Ok(()),
        }
    }
}

#[cfg(target_os = "linux")]
fn restart_in_new_namespace(arguments: &[OsString]) -> io::Result<()> {
    super::namespaces::prepare_for_child()?;
    Command::new("/proc/self/exe")
        .arg(LAUNCHER_COMMAND)
        .args(arguments)
        .spawn()
        .map(drop)
}

#[cfg(target_os = "linux")]
fn set_traceable(is_traceable: bool) -> io::Result<()> {
    use rustix::process::DumpableBehavior::{Dumpable, NotDumpable};
    Ok(rustix::process::set_dumpable_behavior(if is_traceable {
        Dumpable
    } else {
        NotDumpable
    })?)
}

#[cfg(not(target_os = "linux"))]
fn set_traceable(_: bool) -> io::Result<()> {
    Ok(())
}

/// Returns the program, and the listener for its system calls.
fn start_program(order: Order, stdin: Option<OwnedFd>) -> Result<(Pid, Option<OwnedFd>), Message> {
    restrict_thread(&order).map_err(|error| Message::CannotConfine(error.to_string()))?;
    let mut words = order.words;
    if order.mechanism == Mechanism::Seatbelt {
        words = super::seatbelt::wrap(&order.policy, words);
    }
    let (Some((program, arguments)), Some(stdin)) = (words.split_first(), stdin) else {
        return Err(Message::CannotStart("the order has no program".into()));
    };
    let tracing = order.is_traced.then(trace_writes).transpose()?;
    // A run is not refused for want of this.
    #[cfg(target_os = "linux")]
    let tracing = tracing.or_else(|| {
        let guards_modes = order.mechanism == Mechanism::Landlock && !order.policy.is_permissive();
        guards_modes.then(|| crate::writes::install_filter(true).ok())?
    });
    let started = Command::new(program)
        .args(arguments)
        .env_clear()
        .envs(order.variables)
        .current_dir(&order.folder)
        .stdin(stdin)
        .spawn();
    let child = started.map_err(|error| Message::CannotStart(error.to_string()))?;
    Ok((Pid::from_child(&child), tracing))
}

/// Only one filter of a process can have a listener, and an enclosing sandbox may have taken that.
#[cfg(target_os = "linux")]
fn trace_writes() -> Result<OwnedFd, Message> {
    crate::writes::install_filter(false)
        .map_err(|error| Message::CannotConfine(format!("no seccomp listener: {error}")))
}

#[cfg(not(target_os = "linux"))]
fn trace_writes() -> Result<OwnedFd, Message> {
    Err(Message::CannotConfine("that needs Linux".into()))
}

/// Returns the listeners of a new network namespace.
fn enter_namespaces(order: &Order) -> io::Result<Vec<std::net::TcpListener>> {
    match order.mechanism {
        #[cfg(target_os = "linux")]
        Mechanism::Namespaces => super::namespaces::enter(&order.policy),
        _ => Ok(Vec::new()),
    }
}

#[cfg(target_os = "linux")]
fn restrict_thread(order: &Order) -> io::Result<()> {
    match order.mechanism {
        Mechanism::Namespaces if order.policy.is_permissive() => {}
        Mechanism::Namespaces => super::landlock::scope_abstract_sockets()?,
        Mechanism::Landlock => super::landlock::restrict(&order.policy)?,
        Mechanism::Seatbelt => return Err(io::ErrorKind::Unsupported.into()),
    }
    super::namespaces::drop_capabilities()
}

#[cfg(not(target_os = "linux"))]
fn restart_in_new_namespace(_: &[OsString]) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// `sandbox-exec` does the confining.
#[cfg(not(target_os = "linux"))]
fn restrict_thread(order: &Order) -> io::Result<()> {
    match order.mechanism {
        Mechanism::Seatbelt => Ok(()),
        _ => Err(io::ErrorKind::Unsupported.into()),
    }
}
