//! The HTTP proxy that is a call's only way out if its phase names `hosts`.

use std::collections::BTreeSet;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::{Mutex, PoisonError};

use base64::Engine as _;
use gatefold_core::host_matches;
use http::Uri;

use super::known_paths::in_home;
use super::variables::Variables;
use super::{Purpose, Request, denials, presets_of};
use crate::walk::read_text;

const MOST_HEAD_BYTES: u64 = 64 << 10;
const LOOPBACK: [&str; 3] = ["localhost", "127.0.0.1", "[::1]"];

pub(super) struct Proxy {
    hosts: Vec<String>,
    /// The user's own proxy, and the hosts that do not go through it.
    upstream: Option<Uri>,
    direct: Vec<String>,
    refused: Mutex<BTreeSet<String>>,
}

impl Proxy {
    pub(super) fn new(hosts: Vec<String>, variables: &Variables) -> Self {
        let either_case = |name: &str| variables.get(name).or(variables.get(&name.to_uppercase()));
        let upstream = either_case("https_proxy").or(either_case("http_proxy"));
        let direct = either_case("no_proxy").unwrap_or_default().split(',');
        let direct = direct.map(|host| host.trim().trim_start_matches(['*', '.']).to_lowercase());
        Self {
            hosts,
            upstream: upstream.and_then(|url| url.parse().ok()),
            direct: direct.chain(LOOPBACK.map(str::to_owned)).collect(),
            refused: Mutex::default(),
        }
    }

    /// Sets the variables by which programs find a proxy.
    pub(super) fn announce(&self, address: SocketAddr, variables: &mut Variables) {
        // A test reaches its own servers directly, unless the phase names the machine's.
        let own = LOOPBACK.into_iter().filter(|host| !self.allows(host));
        let own = Vec::from_iter(own.map(|host| host.trim_matches(['[', ']']))).join(",");
        let url = format!("http://{address}");
        for (name, value) in [
            ("http_proxy", &url),
            ("https_proxy", &url),
            ("all_proxy", &url),
            ("no_proxy", &own),
        ] {
            variables.set(name, value);
            variables.set(&name.to_uppercase(), value);
        }
        variables.set("NODE_USE_ENV_PROXY", "1");
    }

    fn allows(&self, host: &str) -> bool {
        self.hosts.iter().any(|pattern| host_matches(pattern, host))
    }

    pub(super) fn refused(&self) -> BTreeSet<String> {
        self.refused
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }

    pub(super) fn answer(&self, mut client: TcpStream) -> io::Result<()> {
        let mut reader = BufReader::new(client.try_clone()?);
        let Some(Asked { host, port, request }) = &Asked::read(&mut reader)? else {
            return respond(&mut client, "400 Bad Request", "This is a proxy.");
        };
        if !self.allows(host) {
            let mut refused = self.refused.lock().unwrap_or_else(PoisonError::into_inner);
            if refused.len() < denials::MOST {
                refused.insert(format!("{host:.253}"));
            }
            drop(refused);
            return respond(
                &mut client,
                "403 Forbidden",
                &format!("The sandbox {}.", denials::of_host(host)),
            );
        }
        let mut server = match self.connect(host, *port) {
            Ok(server) => server,
            Err(error) => return respond(&mut client, "502 Bad Gateway", &format!("{host}: {error}")),
        };
        match request {
            Some(request) => server.write_all(request.as_bytes())?,
            None => client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?,
        }
        server.write_all(reader.buffer())?;
        relay(&client, &server)
    }

    fn connect(&self, host: &str, port: u16) -> io::Result<TcpStream> {
        let is_direct = |suffix: &String| host == suffix || host.ends_with(&format!(".{suffix}"));
        let Some(upstream) = self
            .upstream
            .as_ref()
            .filter(|_| !self.direct.iter().any(is_direct))
        else {
            return TcpStream::connect(format!("{host}:{port}"));
        };
        let mut server = TcpStream::connect(format!(
            "{}:{}",
            upstream.host().unwrap_or_default(),
            port_of(upstream)
        ))?;
        let mut request = format!("CONNECT {host}:{port} HTTP/1.1\r\nHost: {host}:{port}\r\n");
        if let Some((login, _)) = upstream
            .authority()
            .and_then(|authority| authority.as_str().rsplit_once('@'))
        {
            let login = Vec::from_iter(percent_encoding::percent_decode_str(login));
            request += &format!(
                "Proxy-Authorization: Basic {}\r\n",
                base64::prelude::BASE64_STANDARD.encode(login)
            );
        }
        server.write_all((request + "\r\n").as_bytes())?;
        // One byte at a time, since what follows the head is the client's.
        let status = read_head(&mut BufReader::with_capacity(1, &server))?.swap_remove(0);
        match status.split_whitespace().nth(1) {
            Some("200") => Ok(server),
            _ => Err(io::Error::other(format!("your own proxy said {}", status.trim()))),
        }
    }
}

/// What a client asks of the proxy.
pub(crate) struct Asked {
    pub(crate) host: String,
    port: u16,
    /// The head to send to the server. None for a tunnel.
    pub(crate) request: Option<String>,
}

impl Asked {
    /// None if it is no request for a proxy.
    pub(crate) fn read(client: &mut impl BufRead) -> io::Result<Option<Self>> {
        let head = read_head(client)?;
        let [method, target, version] = Vec::from_iter(head[0].split_whitespace())[..] else {
            return Ok(None);
        };
        let Some(url) = target.parse::<Uri>().ok().filter(|url| url.host().is_some()) else {
            return Ok(None);
        };
        let is_passed_on = |header: &&String| {
            let name = header.to_lowercase();
            !name.starts_with("proxy-") && !name.starts_with("connection:")
        };
        let path = url.path_and_query().map_or("/", |path| path.as_str());
        let headers = String::from_iter(head[1..].iter().filter(is_passed_on).map(String::as_str));
        Ok(Some(Self {
            host: url.host().unwrap_or_default().to_lowercase(),
            port: port_of(&url),
            // A later request on this connection could be for another host.
            request: (method != "CONNECT")
                .then(|| format!("{method} {path} {version}\r\nConnection: close\r\n{headers}")),
        }))
    }
}

fn port_of(url: &Uri) -> u16 {
    url.port_u16().unwrap_or(if url.scheme_str() == Some("https") {
        443
    } else {
        80
    })
}

/// The lines up to and including the empty one.
fn read_head(reader: &mut impl BufRead) -> io::Result<Vec<String>> {
    let mut reader = reader.take(MOST_HEAD_BYTES);
    let mut lines = Vec::new();
    loop {
        let mut line = String::new();
        if reader.read_line(&mut line)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let is_last = line.trim_end().is_empty();
        lines.push(line);
        if is_last {
            return Ok(lines);
        }
    }
}

fn respond(client: &mut TcpStream, status: &str, text: &str) -> io::Result<()> {
    let length = text.len() + 1;
    let response =
        format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{text}\n");
    client.write_all(response.as_bytes())
}

pub(super) fn forward(client: TcpStream, port: u16) -> io::Result<()> {
    relay(&client, &TcpStream::connect(("localhost", port))?)
}

fn relay(client: &TcpStream, server: &TcpStream) -> io::Result<()> {
    let copy = |mut from: &TcpStream, mut to: &TcpStream| {
        let _ = to.set_nodelay(true);
        let _ = io::copy(&mut from, &mut to);
        let _ = to.shutdown(Shutdown::Write);
    };
    std::thread::scope(|threads| {
        std::thread::Builder::new().spawn_scoped(threads, || copy(client, server))?;
        copy(server, client);
        Ok(())
    })
}

/// The hosts of an agent's provider, and its ports if it is on this machine. They are the program's usual ones, and any
/// base URL in its variables or its settings.
pub(super) fn providers(request: &Request, variables: &Variables) -> (Vec<String>, BTreeSet<u16>) {
    let Purpose::Agent(preset) = request.purpose else {
        return Default::default();
    };
    let mut hosts = request.sandbox.allowed.hosts.clone();
    let assignments = variables
        .0
        .iter()
        .map(|(name, value)| format!("{}={}", name.display(), value.display()));
    let mut texts = Vec::from_iter(assignments.filter(|text| is_of_provider(text)));
    for program in presets_of(preset) {
        hosts.extend(program.provider_hosts().iter().map(|host| (*host).to_owned()));
        let Some(state) = program.state() else { continue };
        let others = state
            .other_folders
            .iter()
            .filter_map(|folder| in_home(variables, folder));
        let files = state
            .real_path(variables)
            .into_iter()
            .chain(others)
            .flat_map(|folder| state.settings_files(&folder));
        texts.extend(files.filter_map(|path| read_text(&path, u64::MAX)));
    }
    let mut ports = BTreeSet::new();
    for url in texts.iter().flat_map(|text| base_urls(text)) {
        match url.host() {
            Some(host) if LOOPBACK.contains(&host) => _ = ports.insert(port_of(&url)),
            host => hosts.extend(host.map(str::to_owned)),
        }
    }
    (hosts, ports)
}

/// An application under test often has a base URL as well.
fn is_of_provider(variable: &str) -> bool {
    let prefixes = [
        "ANTHROPIC_",
        "OPENAI_",
        "AZURE_OPENAI_",
        "GOOGLE_",
        "GEMINI_",
        "OPENROUTER_",
        "OLLAMA_",
        "COPILOT_",
        "QWEN_",
    ];
    prefixes.iter().any(|prefix| variable.starts_with(prefix))
}

/// The values of `base_url`, `baseUrl` and the like, in TOML, JSON or an assignment.
fn base_urls(text: &str) -> Vec<Uri> {
    let text = text.to_lowercase().replace("base_url", "baseurl");
    let values = text.split("baseurl").skip(1).filter_map(|rest| {
        let is_quote = |c: char| c.is_whitespace() || c == '"' || c == '\'';
        let value = rest.trim_start_matches(|c| is_quote(c) || c == ':' || c == '=');
        value.split(is_quote).next()
    });
    values
        .filter_map(|value| value.parse::<Uri>().ok().filter(|url| url.scheme().is_some()))
        .collect()
}
