//! A confined program, as the process that starts it sees it.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::File;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{io, thread};

use gatefold_core::Confinement;

use super::agent_state::Login;
use super::denials::{self, Suspects};
use super::launcher::{self, LAUNCHER_COMMAND, Message, NEW_NAMESPACE, NEW_NETWORK, Order};
use super::plan::{Plan, plan};
use super::policy::{Access, Policy};
use super::proxy::{self, Proxy};
use super::readable_settings::ReadableSettings;
use super::tool_channel::ToolServer;
use super::variables::Variables;
use super::{LANDLOCK_ABI_LIMIT, Mechanism, Purpose, Request, TemporaryFolder};
use crate::process::MARK;
use crate::variables::{CHANNEL_VARIABLE, PASS_VARIABLE, REPORT_VARIABLE};

pub(crate) struct Confined {
    request: Request,
    policy: Policy,
    home: Option<PathBuf>,
    launcher: UnixStream,
    is_empty: Arc<AtomicBool>,
    logins: Vec<Login>,
    readable_settings: ReadableSettings,
    proxy: Option<Arc<Proxy>>,
    tracing: Option<OwnedFd>,
    temporary: TemporaryFolder,
}

/// What answers on one of the ports that the program is given.
enum Service {
    Tools(Arc<ToolServer>),
    Proxy(Arc<Proxy>),
    /// A model's server on this machine, which a program does not reach through a proxy.
    Forward(u16),
}

impl Confined {
    /// Starts `command`, which must inherit no variable. `owner` is any path that only this call has.
    pub(crate) fn start(
        request: &Request,
        owner: &Path,
        command: &Command,
        (stdin, stdout, stderr): (File, Stdio, Stdio),
    ) -> io::Result<Self> {
        let temporary = TemporaryFolder::create(owner)?;
        let words = [command.get_program()].into_iter().chain(command.get_args());
        let words = Vec::from_iter(words.map(|word| word.to_string_lossy().into_owned()));
        let original = Variables::of(command);
        // It starts up while the plan is made, and gets the program's variables with that.
        let mut launcher = crate::program::command()?;
        launcher.arg(LAUNCHER_COMMAND).env_clear().envs(
            [MARK, LANDLOCK_ABI_LIMIT]
                .into_iter()
                .filter_map(|name| Some((name, original.get(name)?))),
        );
        launcher.stdout(stdout).stderr(stderr);
        // Ctrl-C must reach a command that has no supervisor to stop it.
        if original.get(MARK).is_some() && request.purpose != Purpose::Setup {
            launcher.process_group(0);
        }
        let launcher = start_launcher(launcher, request)?;
        let Plan {
            mut policy,
            mut variables,
            logins,
            readable_settings,
        } = plan(request, &words, original.clone(), &temporary)?;
        let report = original.get(REPORT_VARIABLE).map(OsStr::new);
        for value in variables
            .0
            .values_mut()
            .filter(|value| Some(value.as_os_str()) == report)
        {
            *value = temporary.path().join("report.json").into();
        }

        let mut services = Vec::new();
        let mut listen = |service| {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
            let address = listener.local_addr()?;
            services.push((address.port(), service, Some(listener)));
            io::Result::Ok(address)
        };
        if original.get(PASS_VARIABLE).is_some() {
            let server = ToolServer::new(&original, &request.workspace);
            variables.set(
                CHANNEL_VARIABLE,
                listen(Service::Tools(Arc::new(server)))?.to_string(),
            );
        }
        let mut proxy = None;
        if let Some(hosts) = &request.hosts {
            let (of_provider, local_ports) = proxy::providers(request, &original);
            let new = Arc::new(Proxy::new([hosts.clone(), of_provider].concat(), &original));
            new.announce(listen(Service::Proxy(new.clone()))?, &mut variables);
            proxy = Some(new);
            services.extend(
                local_ports
                    .into_iter()
                    .map(|port| (port, Service::Forward(port), None)),
            );
            policy.ports = Some(services.iter().map(|(port, ..)| *port).collect());
        }

        let order = Order {
            mechanism: request.sandbox.mechanism,
            policy,
            folder: request.workspace.clone(),
            is_traced: request.is_traced,
            words,
            variables: variables.0.into_iter().collect(),
        };
        let (inner_listeners, tracing) = give_order(&launcher, &order, &stdin)?;
        #[cfg(target_os = "linux")]
        let tracing = match tracing {
            Some(listener) if !order.is_traced => {
                let policy = order.policy.clone();
                crate::writes::guard_permissions(listener, move |path| *policy.access(path) == Access::Write);
                None
            }
            tracing => tracing,
        };
        let mut inner_listeners = inner_listeners.into_iter().map(TcpListener::from);
        for (_, service, outer_listener) in services {
            if let Some(listener) = inner_listeners.next().or(outer_listener) {
                thread::spawn(move || serve(&listener, service));
            }
        }
        Ok(Self {
            request: request.clone(),
            policy: order.policy,
            home: original.home(),
            launcher,
            is_empty: Arc::default(),
            logins,
            readable_settings,
            proxy,
            tracing,
            temporary,
        })
    }

    /// The listener for the program's system calls that could change a file. None unless it is traced.
    pub(crate) fn take_tracing(&mut self) -> Option<OwnedFd> {
        self.tracing.take()
    }

    /// Returns a function that waits for the program's status. That is None if the launcher was killed.
    pub(crate) fn waiter(&self) -> io::Result<impl FnOnce() -> Option<ExitStatus> + use<>> {
        let launcher = self.launcher.try_clone()?;
        let is_empty = self.is_empty.clone();
        Ok(move || match launcher::receive(&launcher) {
            Ok((Message::Exited { status, is_last }, _)) => {
                is_empty.store(is_last, Ordering::Relaxed);
                Some(ExitStatus::from_raw(status))
            }
            _ => None,
        })
    }

    /// Whether it is known that no process is left in the sandbox.
    pub(crate) fn is_empty(&self) -> bool {
        self.is_empty.load(Ordering::Relaxed)
    }

    pub(crate) fn wait(&self) -> Option<ExitStatus> {
        self.waiter().ok()?()
    }

    /// Where a plain command writes its usage.
    pub(crate) fn own_report(&self) -> PathBuf {
        self.temporary.path().join("report.json")
    }

    /// A file that is half written, or cannot be written, is left for the next time.
    pub(crate) fn synchronise_logins(&mut self) {
        for login in &mut self.logins {
            let _ = login.synchronise();
        }
    }

    /// A file that the program can read, and that has gained a login.
    pub(crate) fn exposed_login(&mut self) -> Option<PathBuf> {
        self.readable_settings.with_new_login()
    }

    /// What goes into the log.
    pub(crate) fn confinement(&self, suspects: Vec<Suspects>) -> Confinement {
        let name = |path: &Path| denials::short_name(path, &self.request.workspace, self.home.as_deref());
        let writable = self.policy.rules.iter().filter(|(path, access)| {
            **access == Access::Write && !path.starts_with("/dev") && *path != self.temporary.path()
        });
        let mut denied = BTreeSet::new();
        for path in suspects.into_iter().flat_map(Suspects::finish) {
            denied.extend(denials::explain(
                &path,
                &self.policy,
                &self.request,
                self.home.as_deref(),
            ));
        }
        if let Some(proxy) = &self.proxy {
            denied.extend(proxy.refused().iter().map(|host| denials::of_host(host)));
        }
        Confinement {
            mechanism: self.request.sandbox.mechanism.to_string(),
            writable: writable.map(|(path, _)| name(path)).collect(),
            hosts: self.request.hosts.clone(),
            denials: denied.into_iter().take(denials::MOST).collect(),
        }
    }
}

/// Returns the socket to it.
fn start_launcher(mut launcher: Command, request: &Request) -> io::Result<UnixStream> {
    let (socket, other_end) = UnixStream::pair()?;
    if request.sandbox.mechanism == Mechanism::Namespaces {
        launcher
            .arg(NEW_NAMESPACE)
            .args(request.hosts.is_some().then_some(NEW_NETWORK));
    }
    let mut child = launcher.stdin(OwnedFd::from(other_end)).spawn()?;
    // Its copies of the socket and the pipes would keep them from closing.
    drop(launcher);
    thread::spawn(move || child.wait());
    Ok(socket)
}

/// Returns the listeners in the launcher's network namespace, and the one for system calls.
fn give_order(
    socket: &UnixStream,
    order: &Order,
    stdin: &File,
) -> io::Result<(Vec<OwnedFd>, Option<OwnedFd>)> {
    // If the launcher has failed already, its message says why.
    let sent = launcher::send(socket, order, &[stdin.as_fd()]);
    if sent.is_err() {
        let _ = socket.shutdown(std::net::Shutdown::Write);
    }
    match launcher::receive(socket) {
        Ok((Message::Started, mut listeners)) => {
            let tracing = listeners.pop_if(|_| order.is_traced || order.mechanism == Mechanism::Landlock);
            Ok((listeners, tracing))
        }
        Ok((Message::CannotConfine(why), _)) => Err(io::Error::new(io::ErrorKind::Unsupported, why)),
        Ok((Message::CannotStart(why), _)) => Err(io::Error::other(why)),
        Ok((Message::Exited { .. }, _)) | Err(_) => {
            sent.and(Err(io::Error::other("the sandbox's launcher died")))
        }
    }
}

fn serve(listener: &TcpListener, service: Service) {
    let service = Arc::new(service);
    for client in listener.incoming().flatten() {
        let service = service.clone();
        // A client that goes away is its own concern.
        let _ = thread::Builder::new().spawn(move || match &*service {
            Service::Tools(server) => server.answer(client),
            Service::Proxy(proxy) => proxy.answer(client),
            Service::Forward(port) => proxy::forward(client, *port),
        });
    }
}
