//! A policy as Landlock rules, with a seccomp filter for the sockets that Landlock does not cover.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use landlock::{
    ABI, Access as _, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, NetPort, PathBeneath, Ruleset,
    RulesetAttr, RulesetCreated, RulesetCreatedAttr, Scope,
};
use rustix::fs::{FileType, Mode, OFlags};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

use super::policy::{Access, Policy};
use crate::walk::paths_in;

/// The newest version of Landlock that the kernel has, of those that add a right which is used here.
fn abi() -> ABI {
    let limit = std::env::var(super::LANDLOCK_ABI_LIMIT)
        .ok()
        .and_then(|limit| limit.parse::<i32>().ok());
    let is_supported = |abi: &ABI| {
        let mut ruleset = Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(AccessFs::from_all(*abi));
        if *abi >= ABI::V4 {
            ruleset = ruleset.and_then(|ruleset| ruleset.handle_access(AccessNet::ConnectTcp));
        }
        if *abi >= ABI::V6 {
            ruleset = ruleset.and_then(|ruleset| ruleset.scope(Scope::Signal));
        }
        ruleset.is_ok() && limit.is_none_or(|limit| *abi <= ABI::from(limit))
    };
    let versions = [ABI::V9, ABI::V6, ABI::V4, ABI::V3];
    versions
        .into_iter()
        .find(is_supported)
        .unwrap_or(ABI::Unsupported)
}

pub(super) fn restrict(policy: &Policy) -> io::Result<()> {
    let abi = abi();
    if abi < ABI::V3 {
        return Err(io::Error::other("it is turned off, or Linux is older than 6.2"));
    }
    if abi < ABI::V4 && policy.ports.is_some() {
        return Err(io::Error::other("it cannot enforce `hosts` before Linux 6.7"));
    }
    restrict_with(policy, abi).map_err(io::Error::other)?;
    filter_sockets(policy, abi).map_err(io::Error::other)
}

type Result<T> = std::result::Result<T, gatefold::BoxError>;

fn restrict_with(policy: &Policy, abi: ABI) -> Result<()> {
    let mut ruleset = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(abi))?;
    if policy.ports.is_some() {
        ruleset = ruleset.handle_access(AccessNet::ConnectTcp)?;
    }
    if abi >= ABI::V6 {
        ruleset = ruleset.scope(Scope::Signal)?;
        if !policy.is_permissive() {
            ruleset = ruleset.scope(Scope::AbstractUnixSocket)?;
        }
    }
    let mut rules = Rules {
        ruleset: ruleset.create()?,
        policy,
        abi,
    };
    for port in policy.ports.iter().flatten() {
        (&mut rules.ruleset).add_rule(NetPort::new(*port, AccessNet::ConnectTcp))?;
    }
    // A right covers all that is below its folder. So either every folder can be listed, or `/` and the home cannot.
    rules.add(Path::new("/"), AccessFs::ReadDir.into())?;
    for (path, access) in &policy.rules {
        rules.allow(path, access)?;
    }
    rules.ruleset.restrict_self()?;
    Ok(())
}

struct Rules<'p> {
    ruleset: RulesetCreated,
    policy: &'p Policy,
    abi: ABI,
}

impl Rules<'_> {
    /// Landlock can only allow. So a folder with a stricter rule inside is allowed entry by entry, and can get no new
    /// entry.
    fn allow(&mut self, path: &Path, access: &Access) -> Result<()> {
        let (rights, stricter): (_, &[Access]) = match access {
            Access::Write => (AccessFs::from_all(self.abi), &[Access::Read, Access::Hidden]),
            Access::Read => (AccessFs::from_read(self.abi), &[Access::Hidden]),
            Access::Hidden | Access::Replaced(_) | Access::Link(_) => return Ok(()),
        };
        let (policy, logins) = (self.policy, &self.policy.pinned_logins);
        let has_logins = *access == Access::Read && logins.iter().any(|login| login.starts_with(path));
        if !has_logins && !policy.rules_below(path).any(|below| stricter.contains(below)) {
            return self.add(path, rights);
        }
        for inner in paths_in(path) {
            if !policy.rules.contains_key(&inner) && !logins.contains(&inner) {
                self.allow(&inner, access)?;
            }
        }
        Ok(())
    }

    fn add(&mut self, path: &Path, mut rights: BitFlags<AccessFs>) -> Result<()> {
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let Ok(file) = rustix::fs::open(path, flags, Mode::empty()) else {
            return Ok(());
        };
        let Ok(about) = rustix::fs::fstat(&file) else {
            return Ok(());
        };
        match FileType::from_raw_mode(about.st_mode) {
            // The rule for a link's target applies.
            FileType::Symlink => return Ok(()),
            FileType::Directory => {}
            _ => rights &= AccessFs::from_file(self.abi),
        }
        (&mut self.ruleset).add_rule(PathBeneath::new(file, rights))?;
        Ok(())
    }
}

/// An X server and some session buses listen on sockets that have no path, which a mount cannot hide.
pub(super) fn scope_abstract_sockets() -> io::Result<()> {
    let ruleset = Ruleset::default().scope(Scope::AbstractUnixSocket);
    let restricted = ruleset
        .and_then(Ruleset::create)
        .and_then(RulesetCreated::restrict_self);
    restricted.map(drop).map_err(io::Error::other)
}

fn filter_sockets(policy: &Policy, abi: ABI) -> Result<()> {
    let argument = |index, operator, value: i32| {
        SeccompCondition::new(index, SeccompCmpArgLen::Dword, operator, value as u64)
    };
    let is = |index, value| argument(index, SeccompCmpOp::Eq, value);
    let has_type = |kind| argument(1, SeccompCmpOp::MaskedEq(0xf), kind);
    let mut denied: BTreeMap<i64, Vec<SeccompRule>> = BTreeMap::new();
    let mut deny = |call, conditions| -> Result<()> {
        denied
            .entry(call)
            .or_default()
            .push(SeccompRule::new(conditions)?);
        Ok(())
    };
    // Older Landlock lets a program connect to any socket file, such as the store's or Docker's.
    if abi < ABI::V9 && !policy.is_permissive() {
        deny(libc::SYS_socket, vec![is(0, libc::AF_UNIX)?])?;
        deny(libc::SYS_socketpair, vec![has_type(libc::SOCK_DGRAM)?])?;
    }
    // Landlock's rule for ports covers only `connect` on plain TCP.
    if policy.ports.is_some() {
        for family in [libc::AF_INET, libc::AF_INET6] {
            for kind in [libc::SOCK_DGRAM, libc::SOCK_RAW, libc::SOCK_SEQPACKET] {
                deny(libc::SYS_socket, vec![is(0, family)?, has_type(kind)?])?;
            }
            let is_not = |protocol| argument(2, SeccompCmpOp::Ne, protocol);
            deny(
                libc::SYS_socket,
                vec![is(0, family)?, is_not(0)?, is_not(libc::IPPROTO_TCP)?],
            )?;
        }
        for (call, flags) in [
            (libc::SYS_sendto, 3),
            (libc::SYS_sendmsg, 2),
            (libc::SYS_sendmmsg, 3),
        ] {
            let fast_open = SeccompCmpOp::MaskedEq(libc::MSG_FASTOPEN as u64);
            deny(call, vec![argument(flags, fast_open, libc::MSG_FASTOPEN)?])?;
        }
    }
    if denied.is_empty() {
        return Ok(());
    }
    // io_uring makes sockets without those system calls.
    denied.insert(libc::SYS_io_uring_setup, Vec::new());
    let refusal = SeccompAction::Errno(libc::EACCES as u32);
    let filter = SeccompFilter::new(
        denied,
        SeccompAction::Allow,
        refusal,
        std::env::consts::ARCH.try_into()?,
    )?;
    Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
}
