//! Linux's namespaces and capabilities.

use std::net::{Ipv4Addr, TcpListener};
use std::{fs, io};

use nix::sched::{CloneFlags, unshare};
use rustix::net::{AddressFamily, SendFlags, SocketType};
use rustix::thread::{CapabilitySet, CapabilitySets};

use super::policy::Policy;

/// What root keeps, in order to work on files of any owner. None of these gets past a read-only mount or Landlock.
const KEPT_BY_ROOT: CapabilitySet = CapabilitySet::CHOWN
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::SETUID)
    .union(CapabilitySet::SETGID)
    .union(CapabilitySet::NET_BIND_SERVICE);

/// Names the step that an error is from.
pub(super) fn during<E: Into<io::Error>>(step: impl std::fmt::Display) -> impl FnOnce(E) -> io::Error {
    move |error| io::Error::other(format!("{step}: {}", error.into()))
}

/// Makes this process's next child the first of a new process namespace, with the capabilities to [`enter`] the rest.
pub(super) fn prepare_for_child() -> io::Result<()> {
    // Root goes without a user namespace if it can. In one, it could not use the files of other owners.
    let (user, group) = (rustix::process::geteuid(), rustix::process::getegid());
    if user.is_root() && unshare(CloneFlags::CLONE_NEWPID).is_ok() {
        return Ok(());
    }
    unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWPID).map_err(during("unshare"))?;
    fs::write("/proc/self/setgroups", "deny").map_err(during("setgroups"))?;
    fs::write("/proc/self/uid_map", format!("{0} {0} 1", user.as_raw())).map_err(during("uid_map"))?;
    fs::write("/proc/self/gid_map", format!("{0} {0} 1", group.as_raw())).map_err(during("gid_map"))?;
    // Only ambient capabilities last through an exec by a user other than root.
    let needed = [
        CapabilitySet::SYS_ADMIN,
        // For making mount points inside a hidden folder.
        CapabilitySet::DAC_OVERRIDE,
        CapabilitySet::NET_ADMIN,
        CapabilitySet::NET_BIND_SERVICE,
    ];
    let mut sets = rustix::thread::capabilities(None)?;
    sets.inheritable = needed.into_iter().collect();
    rustix::thread::set_capabilities(None, sets)?;
    for capability in needed {
        rustix::thread::configure_capability_in_ambient_set(capability, true)?;
    }
    Ok(())
}

pub(super) fn leave_network() -> io::Result<()> {
    unshare(CloneFlags::CLONE_NEWNET).map_err(during("making a network namespace"))?;
    bring_loopback_up().map_err(during("starting the loopback interface"))
}

/// Returns a listener for each of the policy's ports. If it has any, [`leave_network`] must come first.
pub(super) fn enter(policy: &Policy) -> io::Result<Vec<TcpListener>> {
    unshare(CloneFlags::CLONE_NEWNS).map_err(during("unshare"))?;
    super::mounts::apply(policy)?;
    super::remounts::keep_files_mounted(policy)?;
    let Some(ports) = &policy.ports else {
        return Ok(Vec::new());
    };
    let listen = |port: &u16| TcpListener::bind((Ipv4Addr::LOCALHOST, *port));
    ports.iter().map(listen).collect()
}

/// Sends the netlink request of `ip link set lo up`: a `nlmsghdr` and an `ifinfomsg`, as in rtnetlink(7).
fn bring_loopback_up() -> io::Result<()> {
    const LOOPBACK_INDEX: u32 = 1;
    let up = (libc::IFF_UP as u32).to_ne_bytes();
    let request = [
        &32u32.to_ne_bytes()[..],
        &libc::RTM_NEWLINK.to_ne_bytes(),
        &(libc::NLM_F_REQUEST as u16).to_ne_bytes(),
        // The sequence number, the port id, the address family and the device type.
        &[0; 12],
        &LOOPBACK_INDEX.to_ne_bytes(),
        // The flags, and which of them to change.
        &up,
        &up,
    ];
    let socket = rustix::net::socket(AddressFamily::NETLINK, SocketType::RAW, None)?;
    rustix::net::send(socket, &request.concat(), SendFlags::empty())?;
    Ok(())
}

/// Neither this thread nor a program that it starts can get them back.
pub(super) fn drop_capabilities() -> io::Result<()> {
    let mut kept = CapabilitySet::empty();
    if rustix::process::geteuid().is_root() {
        kept = rustix::thread::capabilities(None)?.permitted & KEPT_BY_ROOT;
    }
    let sets = CapabilitySets {
        effective: kept,
        permitted: kept,
        inheritable: CapabilitySet::empty(),
    };
    rustix::thread::set_capabilities(None, sets)?;
    Ok(rustix::thread::set_no_new_privs(true)?)
}
