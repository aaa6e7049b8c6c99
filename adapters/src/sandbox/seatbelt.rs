//! A policy as a profile for macOS's `sandbox-exec`. This has not been run on macOS.

use std::path::Path;

use super::policy::{Access, Policy};

/// The command that runs `words` under the policy.
pub(super) fn wrap(policy: &Policy, words: Vec<String>) -> Vec<String> {
    let mut command = vec![
        "/usr/bin/sandbox-exec".to_owned(),
        "-p".into(),
        profile(policy),
        "--".into(),
    ];
    command.extend(words);
    command
}

fn quoted(path: &Path) -> String {
    format!(
        "\"{}\"",
        path.to_string_lossy().replace('\\', "\\\\").replace('"', "\\\"")
    )
}

/// The last matching rule applies, and a path sorts after the folders above it.
fn profile(policy: &Policy) -> String {
    let mut lines = vec![
        "(version 1)".to_owned(),
        "(allow default)".into(),
        "(deny signal)".into(),
        "(allow signal (target same-sandbox))".into(),
    ];
    if !policy.is_permissive() {
        // Each of these has another process start a program, outside the sandbox.
        lines.push("(deny lsopen appleevent-send job-creation)".into());
    }
    let mut fixed = Vec::new();
    for (path, access) in &policy.rules {
        let below = format!("(subpath {})", quoted(path));
        let sockets = format!("network-outbound (remote unix-socket {below})");
        lines.push(match access {
            Access::Write => format!("(allow file-read-data file-write* {below}) (allow {sockets})"),
            Access::Read => {
                format!("(allow file-read-data {below}) (deny file-write* {below}) (deny {sockets})")
            }
            Access::Hidden => format!("(deny file-read-data file-write* {below}) (deny {sockets})"),
            Access::Replaced(_) | Access::Link(_) => continue,
        });
        if *access != Access::Write {
            fixed.extend(path.ancestors().skip(1));
        }
    }
    let missing = policy.pinned_logins.iter().filter(|login| !login.exists());
    lines.extend(missing.map(|login| format!("(deny file-read-data (subpath {}))", quoted(login))));
    // Rules go by name, so moving a folder above a guarded path would lift its rule.
    fixed.sort();
    fixed.dedup();
    lines.extend(
        fixed
            .iter()
            .map(|folder| format!("(deny file-write-unlink (literal {}))", quoted(folder))),
    );
    lines.push(r#"(allow file-read-data file-write* (regex #"^/dev/ttys[0-9]+$"))"#.into());
    match &policy.ports {
        None => lines.push(r#"(allow network-outbound (literal "/private/var/run/mDNSResponder"))"#.into()),
        Some(ports) => {
            lines.push(r#"(deny network-outbound (remote ip "*:*"))"#.into());
            let allow = |port| format!(r#"(allow network-outbound (remote ip "localhost:{port}"))"#);
            lines.extend(ports.iter().map(allow));
        }
    }
    lines.join("\n")
}
