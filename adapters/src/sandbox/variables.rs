//! A confined program's environment variables.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::Command;

/// Cloud, forge and registry credentials, and the addresses of servers that act for the user. `*` is any text.
const CREDENTIALS: &[&str] = &[
    "GH_TOKEN",
    "GITHUB_TOKEN",
    "GITHUB_PAT",
    "GITHUB_PERSONAL_ACCESS_TOKEN",
    "GH_ENTERPRISE_TOKEN",
    "GITHUB_ENTERPRISE_TOKEN",
    "ACTIONS_RUNTIME_TOKEN",
    "ACTIONS_ID_TOKEN_REQUEST_TOKEN",
    "GITLAB_TOKEN",
    "GL_TOKEN",
    "CI_JOB_TOKEN",
    "GITEA_TOKEN",
    "BITBUCKET_TOKEN",
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN",
    "AZURE_CLIENT_SECRET",
    "AZURE_DEVOPS_EXT_PAT",
    "ARM_CLIENT_SECRET",
    "GOOGLE_CREDENTIALS",
    "GOOGLE_OAUTH_ACCESS_TOKEN",
    "CLOUDSDK_AUTH_ACCESS_TOKEN",
    "CLOUDFLARE_API_TOKEN",
    "DIGITALOCEAN_ACCESS_TOKEN",
    "FLY_API_TOKEN",
    "HEROKU_API_KEY",
    "NETLIFY_AUTH_TOKEN",
    "VERCEL_TOKEN",
    "VAULT_TOKEN",
    "NPM_TOKEN",
    "NODE_AUTH_TOKEN",
    "CARGO_REGISTRY_TOKEN",
    "CARGO_REGISTRIES_*_TOKEN",
    "POETRY_PYPI_TOKEN_*",
    "POETRY_HTTP_BASIC_*_PASSWORD",
    "GEM_HOST_API_KEY",
    "NUGET_API_KEY",
    "TF_TOKEN_*",
    "TWINE_PASSWORD",
    "UV_PUBLISH_TOKEN",
    "SSH_AUTH_SOCK",
    "GIT_ASKPASS",
    "DBUS_SESSION_BUS_ADDRESS",
    "TMUX",
];

#[derive(Clone, Default)]
pub(super) struct Variables(pub(super) BTreeMap<OsString, OsString>);

impl Variables {
    pub(super) fn present() -> Self {
        Self(std::env::vars_os().collect())
    }

    /// `command` must inherit no variable.
    pub(super) fn of(command: &Command) -> Self {
        let set = command
            .get_envs()
            .filter_map(|(name, value)| Some((name.to_owned(), value?.to_owned())));
        Self(set.collect())
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.0
            .get(OsStr::new(name))?
            .to_str()
            .filter(|value| !value.is_empty())
    }

    pub(super) fn get_os(&self, name: &str) -> Option<OsString> {
        self.0.get(OsStr::new(name)).cloned()
    }

    pub(super) fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.0.insert(name.into(), value.into());
    }

    pub(super) fn remove(&mut self, name: &str) {
        self.0.remove(OsStr::new(name));
    }

    pub(super) fn path(&self, name: &str) -> Option<PathBuf> {
        self.get(name)
            .map(PathBuf::from)
            .filter(|path| path.is_absolute())
    }

    pub(super) fn home(&self) -> Option<PathBuf> {
        self.path("HOME").or_else(std::env::home_dir)
    }

    pub(super) fn folders(&self, name: &str) -> impl Iterator<Item = PathBuf> {
        std::env::split_paths(self.get(name).unwrap_or_default()).filter(|folder| folder.is_absolute())
    }

    pub(super) fn find_program(&self, name: &str) -> Option<PathBuf> {
        self.folders("PATH")
            .map(|folder| folder.join(name))
            .find(|path| path.is_file())
    }

    pub(super) fn remove_credentials(&mut self, is_given: impl Fn(&str) -> bool) {
        self.0.retain(|name, _| {
            let name = name.to_string_lossy();
            let matches = |pattern: &&str| match pattern.split_once('*') {
                Some((start, end)) => name.starts_with(start) && name.ends_with(end),
                None => name == *pattern,
            };
            !CREDENTIALS.iter().any(matches) || is_given(&name)
        });
    }

    /// Removes what leads to the store. `store` is its path or its URL.
    pub(super) fn remove_store(&mut self, store: &str) {
        self.remove("GATEFOLD_STORE");
        self.remove(crate::variables::STORE_VARIABLE);
        if !store.contains("://") {
            return;
        }
        self.remove("PGPASSWORD");
        self.remove("PGSSLKEY");
        // Another variable may have the same login, for this database or another one.
        let login = store.split_once("://").and_then(|(_, rest)| rest.split_once('@'));
        let secret = login.map(|(login, _)| login).filter(|login| login.contains(':'));
        self.0
            .retain(|_, value| !value.to_string_lossy().contains(secret.unwrap_or(store)));
    }
}
