//! A connection's parameters, found as libpq finds them: in the URL, then in the `PG*` variables and the user's files.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use tokio_postgres::Config;
use tokio_postgres::config::Host;

const VARIABLES: [(&str, &str); 16] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
];

/// Where libpq looks for a server if no host is named. Debian's builds use the first.
const SOCKET_FOLDERS: [&str; 2] = ["/var/run/postgresql", "/tmp"];

pub(super) struct Parameters(BTreeMap<String, String>);

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

impl Parameters {
    pub(super) fn of(url: &str) -> Self {
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        let rest = base.split_once("://").map_or(base, |(_, rest)| rest);
        let (login, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (servers, database) = rest.split_once('/').unwrap_or((rest, ""));
        let (hosts, ports): (Vec<_>, Vec<_>) = servers
            .split(',')
            .map(|server| {
                server
                    .rsplit_once(':')
                    .filter(|_| !server.ends_with(']'))
                    .unwrap_or((server, ""))
            })
            .map(|(host, port)| (host.trim_matches(['[', ']']), port))
            .unzip();
        let ports = if ports.concat().is_empty() {
            String::new()
        } else {
            ports.join(",")
        };
        let in_base = [
            ("user", user),
            ("password", password),
            ("host", &hosts.join(",")),
            ("port", &ports),
            ("dbname", database),
        ];
        let in_query = query
            .split('&')
            .map(|parameter| parameter.split_once('=').unwrap_or((parameter, "")));
        let given = in_base
            .into_iter()
            .chain(in_query)
            .map(|(name, value)| (decoded(name), decoded(value)));
        let variables =
            VARIABLES.map(|(name, variable)| (name.to_owned(), std::env::var(variable).unwrap_or_default()));
        // A later value replaces an earlier one.
        Self(
            variables
                .into_iter()
                .chain(given)
                .filter(|(_, value)| !value.is_empty())
                .collect(),
        )
    }

    /// Removes a parameter that tokio-postgres does not know.
    pub(super) fn take(&mut self, name: &str) -> Option<String> {
        self.0.remove(name)
    }

    /// As [`take`](Self::take), with a default in the home folder if that file exists.
    pub(super) fn take_file(&mut self, name: &str, in_home: &str) -> Option<PathBuf> {
        let default = || Some(std::env::home_dir()?.join(in_home)).filter(|path| path.exists());
        self.take(name).map(PathBuf::from).or_else(default)
    }

    pub(super) fn into_config(mut self) -> Result<Config, tokio_postgres::Error> {
        let passfile = self.take_file("passfile", ".pgpass");
        let mut hosts = self.take("host");
        if !self.0.contains_key("hostaddr") {
            let folder = SOCKET_FOLDERS
                .into_iter()
                .find(|folder| std::path::Path::new(folder).is_dir());
            hosts = hosts.or(folder.map(str::to_owned));
        }
        let encoded =
            |name: &str, value: &str| format!("{name}={}", utf8_percent_encode(value, NON_ALPHANUMERIC));
        let hosts = hosts
            .iter()
            .flat_map(|hosts| hosts.split(','))
            .map(|host| encoded("host", host));
        let query = Vec::from_iter(hosts.chain(self.0.iter().map(|(name, value)| encoded(name, value))));
        let mut config: Config = format!("postgres://?{}", query.join("&")).parse()?;
        if config.get_password().is_none()
            && let Some(password) = passfile.and_then(|file| password_in(file, &config))
        {
            config.password(password);
        }
        Ok(config)
    }
}

/// Each line is `host:port:database:user:password`. `*` matches anything, and `\` escapes the next character.
fn password_in(file: PathBuf, config: &Config) -> Option<String> {
    // libpq ignores a file that others can read.
    file.metadata()
        .ok()
        .filter(|about| about.permissions().mode() & 0o077 == 0)?;
    let host = match config.get_hosts().first() {
        Some(Host::Tcp(name)) => name,
        _ => "localhost",
    };
    let port = config.get_ports().first().unwrap_or(&5432).to_string();
    let login = std::env::var("USER").unwrap_or_default();
    let user = config.get_user().unwrap_or(&login);
    let wanted = [host, &port, config.get_dbname().unwrap_or(user), user];
    let text = std::fs::read_to_string(file).ok()?;
    text.trim_start_matches('\u{feff}').lines().find_map(|line| {
        let mut fields = vec![String::new()];
        let mut characters = line.chars();
        while let Some(character) = characters.next() {
            match character {
                ':' => fields.push(String::new()),
                '\\' => fields.last_mut()?.extend(characters.next()),
                _ => fields.last_mut()?.push(character),
            }
        }
        let matches = fields
            .iter()
            .zip(wanted)
            .all(|(field, wanted)| field == "*" || field == wanted);
        fields.into_iter().nth(4).filter(|_| matches)
    })
}
