//! SSH signatures, made and checked by `ssh-keygen` with git's settings.

use std::ffi::OsStr;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use tempfile::NamedTempFile;

use crate::Checkout;
use crate::error::{AdapterError, Result};
use crate::git::program_for;

/// Keeps a signature of a commit or a file from counting here.
const NAMESPACE: &str = "gatefold";

#[derive(Debug, PartialEq, Eq)]
pub enum Signer {
    /// The signature does not fit the statement.
    Invalid,
    /// The signature fits, but its key is not an allowed one.
    Unknown,
    /// The names that the allowed-signers file gives its key.
    Allowed(Vec<String>),
}

fn failed(cause: impl std::fmt::Display) -> AdapterError {
    AdapterError::Signature(format!("`ssh-keygen` failed: {cause}"))
}

fn file_with(text: &str) -> Result<NamedTempFile> {
    let mut file = NamedTempFile::new().map_err(failed)?;
    file.write_all(text.as_bytes())
        .and_then(|()| file.rewind())
        .map_err(failed)?;
    Ok(file)
}

impl Checkout {
    fn git_path(&self, setting: &str) -> Option<PathBuf> {
        Some(self.root().join(self.repository()?.setting(setting, "path")?))
    }

    /// Git's `gpg.ssh.allowedSignersFile`.
    pub fn allowed_signers(&self) -> Option<PathBuf> {
        self.git_path("gpg.ssh.allowedSignersFile")
    }

    fn keygen(&self, operation: &str, options: &[(&str, &OsStr)], statement: &str) -> Result<Output> {
        let mut command = Command::new(program_for("ssh-keygen", self.root()));
        command.args(["-Y", operation, "-n", NAMESPACE]);
        for (option, value) in options {
            command.arg(option).arg(value);
        }
        command
            .stdin(file_with(statement)?.into_file())
            .output()
            .map_err(failed)
    }

    /// `key` is a private key, or a public key whose private half is in ssh-agent. The default is git's SSH signing key.
    pub fn sign(&self, key: Option<&Path>, statement: &str) -> Result<String> {
        let of_git = || {
            let repository = self.repository()?;
            repository
                .setting("gpg.format", "path")
                .filter(|format| format == "ssh")?;
            repository.setting("user.signingKey", "path")
        };
        let (path, _literal) = match (key, of_git()) {
            (Some(key), _) => (key.to_owned(), None),
            (None, Some(key)) if key.starts_with("key::") || key.starts_with("ssh-") => {
                let file = file_with(key.trim_start_matches("key::"))?;
                (file.path().to_owned(), Some(file))
            }
            (None, Some(key)) => (self.root().join(key), None),
            (None, None) => {
                return Err(AdapterError::Signature(
                    "git has no SSH signing key, and none was given".into(),
                ));
            }
        };
        let signed = self.keygen("sign", &[("-f", path.as_ref())], statement)?;
        if !signed.status.success() {
            return Err(failed(String::from_utf8_lossy(&signed.stderr).trim()));
        }
        String::from_utf8(signed.stdout).map_err(failed)
    }

    /// `allowed` is the text of an allowed-signers file.
    pub fn signer_of(&self, signature: &str, statement: &str, allowed: &str) -> Result<Signer> {
        let (signature, allowed) = (file_with(signature)?, file_with(allowed)?);
        let mut options = vec![("-s", signature.path().as_os_str())];
        if !self
            .keygen("check-novalidate", &options, statement)?
            .status
            .success()
        {
            return Ok(Signer::Invalid);
        }
        options.push(("-f", allowed.path().as_ref()));
        let found = self.keygen("find-principals", &options, "")?.stdout;
        let revoked = self.git_path("gpg.ssh.revocationFile");
        options.extend(revoked.iter().map(|file| ("-r", file.as_os_str())));
        let mut names = Vec::new();
        // Finding a principal checks neither the namespace nor the signature.
        for name in String::from_utf8_lossy(&found)
            .split([',', '\n'])
            .filter(|name| !name.is_empty())
        {
            if self
                .keygen(
                    "verify",
                    &[&options[..], &[("-I", name.as_ref())]].concat(),
                    statement,
                )?
                .status
                .success()
            {
                names.push(name.to_owned());
            }
        }
        Ok(if names.is_empty() {
            Signer::Unknown
        } else {
            Signer::Allowed(names)
        })
    }
}
