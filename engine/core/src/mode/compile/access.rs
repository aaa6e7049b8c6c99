//! The keys for the sandbox: `hosts`, `may_read`, `may_write`, `files`, `mcp` and `protect`.

use crate::mode::access::{Access, is_in_workspace};
use crate::spec::problem::{Problem, Under};
use crate::spec::{ModeSpec, PhaseSpec};
use crate::{Grant, Tools};

pub(super) fn compile(mode: &ModeSpec, phase: &PhaseSpec) -> Result<Access, Problem> {
    let mut may_write = checked(&phase.may_write, check_path).under("may_write")?;
    let narrows = phase.may_write.is_some()
        && (may_write.is_empty() || may_write.iter().any(|path| is_in_workspace(path)));
    if !narrows && phase.tools.is_none_or(|tools| tools == Tools::Write) {
        may_write.insert(0, ".".into());
    }
    let hosts = checked(&phase.hosts, check_host).under("hosts")?;
    let files = checked(&phase.files, check_path).under("files")?;
    if !files.is_empty() && matches!(phase.tools, Some(Tools::None | Tools::Describe)) {
        return Err(Problem::new(
            "an agent without tools cannot read its files",
            "set `tools = \"read\"`",
        )
        .under("files"));
    }
    let servers = phase.mcp.clone().unwrap_or_default();
    servers
        .keys()
        .try_for_each(|name| check_server_name(name).under(name))
        .under("mcp")?;
    Ok(Access {
        may_read: [
            checked(&phase.may_read, check_path).under("may_read")?,
            files.clone(),
        ]
        .concat(),
        files,
        servers,
        may_write,
        variables: mode
            .secrets
            .iter()
            .chain(phase.secrets.iter().flatten())
            .cloned()
            .collect(),
        hosts: phase
            .hosts
            .is_some()
            .then(|| hosts.iter().map(|host| host.to_lowercase()).collect()),
    })
}

/// Each agent program spells other characters in its own way in the names of tools.
fn check_server_name(name: &str) -> Result<(), Problem> {
    let is_plain = name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit());
    if is_plain && name != "gatefold" && name.len() <= 24 {
        return Ok(());
    }
    Err(Problem::new(
        format!("{name:?} cannot be a server's name"),
        "use up to 24 small letters and digits, other than `gatefold`",
    ))
}

pub(super) fn checked(
    list: &Option<Vec<String>>,
    check: fn(&str) -> Result<(), Problem>,
) -> Result<Vec<String>, Problem> {
    let list = list.clone().unwrap_or_default();
    for (position, item) in list.iter().enumerate() {
        check(item).under(position)?;
    }
    Ok(list)
}

pub(crate) fn check_host(host: &str) -> Result<(), Problem> {
    if host == "*" || Grant::host(host.strip_prefix("*.").unwrap_or(host)).is_some() {
        return Ok(());
    }
    let help = "write a name such as crates.io or *.example.com, with no scheme or port";
    Err(Problem::new(format!("{host:?} is not a host"), help))
}

pub(crate) fn check_path(path: &str) -> Result<(), Problem> {
    let is_other_home = path.starts_with('~') && path != "~" && !path.starts_with("~/");
    if path.is_empty()
        || is_other_home
        || path.contains(['\0', '*', '$'])
        || path.split('/').any(|part| part == "..")
    {
        let help = "name a file or a folder, such as docs, ~/.aws or /data, with no `*`, `$` or `..`";
        return Err(Problem::new(
            format!("{path:?} is not a path for the sandbox"),
            help,
        ));
    }
    Ok(())
}

/// Checks an entry of `protect`, in a mode or in the settings.
pub fn check_protect_pattern(pattern: &str) -> Result<(), Problem> {
    let path = pattern.trim_start_matches('!');
    if path.is_empty()
        || path.contains('\0')
        || !is_in_workspace(path)
        || path.split('/').any(|part| part == "..")
    {
        let help = "write a path inside the project, such as tests or ci/*.sh";
        return Err(Problem::new(
            format!("{pattern:?} is not a pattern of files"),
            help,
        ));
    }
    Ok(())
}
