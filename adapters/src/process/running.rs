//! A call's program from its start to its report.

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io;
use std::io::Write;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use gatefold::internal::Secrets;
use gatefold::{CallResult, Report};
use gatefold_core::{AgentReport, Budget, Failure, Limit, Resource, Usage, millis};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{Pid, WaitOptions};
use signal_hook::consts::{SIGHUP, SIGINT, SIGKILL, SIGTERM};

use super::installed::is_inherited_by_script;
use super::listener::Listener;
use super::tree;
use super::tree::ProcessTree;
use crate::agents::{OwnReport, Transcript};
use crate::sandbox::Confined;
use crate::spool::{Order, Spool};
use crate::variables::REPORT_VARIABLE;
use crate::{Checkout, Environment, Vault};

const TICK: Duration = Duration::from_millis(50);
/// A shutdown signals all processes, and our signal may arrive just after the program's. Wait this long for
/// it.
const SHUTDOWN_SKEW: Duration = Duration::from_millis(5);
/// How long an agent that has given its final result gets to exit by itself.
const AFTER_RESULT: Duration = Duration::from_secs(3);
/// The grace period after exceeding the budget. Usage often arrives just before the reply, which is already
/// paid for.
const AFTER_OVERSPENDING: Duration = Duration::from_millis(500);
const SAVE_PROGRESS_EVERY: Duration = Duration::from_secs(5);
const STDERR_BYTES: u64 = 64 << 10;
const LAST_WORDS_BYTES: usize = 4000;

pub(super) struct Running<'a> {
    spool: &'a Spool,
    /// The spool's absolute path when the call started, which marks the call's processes.
    mark: &'a Path,
    order: &'a Order,
    secrets: Secrets,
    stdout: Listener,
    /// `None` for a command, whose stderr is merged into stdout.
    stderr: Option<Listener>,
    exit: mpsc::Receiver<ExitStatus>,
    confined: Option<RefCell<Confined>>,
    #[cfg(target_os = "linux")]
    tracer: Option<crate::writes::Tracer>,
    reaper: JoinHandle<()>,
    /// An `Instant` stands still while the machine is suspended, so only time awake counts.
    began: Instant,
    /// The last report that parsed. The file may be half written at any moment.
    own_report: Cell<Option<OwnReport>>,
}

/// The exit status, or why the program was stopped.
type End = Result<i32, (Failure, String)>;

/// A program that is told to stop may exit with any status, and that is no verdict.
fn told_to_stop() -> End {
    Err((Failure::Killed, "its supervisor was told to stop".into()))
}

impl<'a> Running<'a> {
    pub(super) fn start(spool: &'a Spool, mark: &'a Path, order: &'a Order) -> io::Result<Self> {
        let (stdout, stdout_end) = io::pipe()?;
        let (stderr, stderr_end) = match order.agent {
            Some(_) => io::pipe().map(|(pipe, end)| (Some(pipe), end))?,
            None => (None, stdout_end.try_clone()?),
        };
        let secrets = Vault::with_values(Secrets::from_environment(&order.secrets));
        let secrets = order.seen_credentials.add_saved_to(secrets);
        let listen = |pipe, transcript, limit| {
            let activity = File::options().create(true).append(true).open(spool.activity())?;
            io::Result::Ok(Listener::start(
                pipe,
                transcript,
                limit,
                secrets.clone(),
                activity,
            ))
        };
        let transcript = order.agent.as_ref().and_then(|agent| {
            Transcript::new(
                agent,
                order.conversation.as_deref(),
                order.launch.prompt_id.clone(),
            )
        });
        let stdout = listen(stdout, transcript, order.limits.get(Limit::Text))?;
        (&stdout_end).write_all(order.notice.as_bytes())?;
        let stderr = stderr.map(|pipe| listen(pipe, None, STDERR_BYTES)).transpose()?;
        let mut command = Command::new(&order.launch.program);
        let saved = order
            .environment
            .as_deref()
            .map(Environment::load)
            .transpose()
            .map_err(io::Error::other)?;
        Environment::apply_or_inherit(saved.flatten().as_ref(), &mut command, &order.secrets);
        for name in &order.launch.withheld {
            command.env_remove(name);
        }
        if let Some(credentials) = &order.launch.credentials {
            let inherited = Vec::from_iter(command.get_envs().map(|(name, _)| name.to_owned()));
            for name in inherited
                .iter()
                .filter(|name| !is_inherited_by_script(&name.to_string_lossy()))
            {
                command.env_remove(name);
            }
            let vault = Vault::of_user();
            command.envs(
                credentials
                    .iter()
                    .filter_map(|name| Some((name.variable(), vault.as_ref()?.get(name)?))),
            );
        }
        let names = [REPORT_VARIABLE]
            .into_iter()
            .chain(order.launch.report_variable.as_deref());
        Checkout::isolate_git(&order.snapshots.root, &mut command);
        command
            .args(&order.launch.arguments)
            .envs(&order.launch.environment)
            .env(tree::MARK, mark)
            .envs(names.map(|name| (name, Spool(mark.to_owned()).own_report())))
            .current_dir(&order.snapshots.root);
        let stdin = File::open(spool.stdin())?;
        let (report_exit, exit) = mpsc::channel();
        let mut program = None;
        let mut confined = None;
        if let Some(request) = &order.sandbox {
            let started = Confined::start(
                request,
                mark,
                &command,
                (stdin, stdout_end.into(), stderr_end.into()),
            )?;
            let wait = started.waiter()?;
            let report_exit = report_exit.clone();
            thread::spawn(move || report_exit.send(wait().unwrap_or(ExitStatus::from_raw(SIGKILL))));
            confined = Some(RefCell::new(started));
        } else {
            command
                .stdin(stdin)
                .stdout(stdout_end)
                .stderr(stderr_end)
                .process_group(0);
            program = Some(Pid::from_child(&command.spawn()?));
        }
        #[cfg(target_os = "linux")]
        let tracer = confined
            .as_ref()
            .and_then(|confined| confined.borrow_mut().take_tracing())
            .zip(order.tracing.as_ref())
            .map(|(listener, tracing)| {
                crate::writes::Tracer::start(
                    listener,
                    File::open(&order.snapshots.root)?,
                    mark,
                    tracing,
                    crate::writes::WriteLog::of(spool),
                )
            })
            .transpose()?;
        let reaper = thread::spawn(move || {
            loop {
                match rustix::process::wait(WaitOptions::empty()) {
                    Ok(Some((pid, status))) if Some(pid) == program => {
                        let _ = report_exit.send(ExitStatus::from_raw(status.as_raw()));
                    }
                    Ok(_) | Err(Errno::INTR) => {}
                    Err(_) => return,
                }
            }
        });
        Ok(Self {
            spool,
            mark,
            order,
            secrets,
            stdout,
            stderr,
            exit,
            confined,
            #[cfg(target_os = "linux")]
            tracer,
            reaper,
            began: Instant::now(),
            own_report: Cell::new(None),
        })
    }

    /// Waits for the program, stops every process that it started, and returns the report. `meanwhile` is called once they
    /// are gone, and fills the time until it is known whether a shutdown has ended the program.
    pub(super) fn see_out(self, signalled: &Arc<AtomicBool>, meanwhile: impl FnOnce()) -> Report {
        let end = self.watch(signalled);
        let took = self.began.elapsed();
        let flag = signalled.clone();
        let is_shutdown = thread::spawn(move || {
            thread::sleep(SHUTDOWN_SKEW);
            flag.load(Ordering::Relaxed)
        });
        if let (Err(_), Some(file)) = (&end, &self.order.launch.stop_file)
            && File::create(file).is_ok()
        {
            let _ = self.exit.recv_timeout(AFTER_RESULT);
        }
        let mut process_tree = ProcessTree::of(self.mark, Some(std::process::id()));
        // After a stop request, do not report until every process is gone.
        if !self.has_left_no_process() {
            while !process_tree.stop(|| self.reaper.is_finished()) && self.spool.is_asked_to_stop() {}
        }
        [Some(&self.stdout), self.stderr.as_ref()]
            .into_iter()
            .flatten()
            .for_each(Listener::wait_for_end);
        #[cfg(target_os = "linux")]
        self.tracer.iter().for_each(crate::writes::Tracer::finish);
        meanwhile();
        let mut has_stated_end = false;
        if let Some((transcript, report)) = self.stdout.heard().transcript.as_mut().zip(self.open_report()) {
            transcript.read_report(report);
            has_stated_end = transcript.has_stated_end;
        }
        let end = if is_shutdown.join().unwrap_or(true) && end.is_ok() {
            told_to_stop()
        } else {
            end
        };
        let mut result = self
            .order
            .launch
            .without_end_mark(self.result(self.overflow().map_or(end, Err)), has_stated_end);
        // Its output may have the login.
        if let Some((failure, why)) = self.exposed_login() {
            result = CallResult::Failed(failure, why);
        }
        // The call may have made a `.env` file of its own.
        if let CallResult::Reply(text) | CallResult::Exit(_, text) | CallResult::Failed(_, text) = &mut result
            && !text.is_empty()
        {
            let output = if self.order.agent.is_none() {
                text.as_str()
            } else {
                ""
            };
            let secrets = self
                .order
                .seen_credentials
                .add_after_call(self.secrets.clone(), output);
            *text = secrets.mask(text).into_owned();
        }
        self.synchronise_logins();
        let mut report = self.report(self.hold_for_unknown_cost(result));
        report.took = Some(took);
        let outputs = [Some(&self.stdout), self.stderr.as_ref()].into_iter().flatten();
        let suspects = Vec::from_iter(outputs.map(|output| output.heard().suspects.clone()));
        report.confinement = self
            .confined
            .as_ref()
            .map(|confined| confined.borrow().confinement(suspects));
        report
    }

    /// On Linux every orphan becomes our child, or that of its namespace's launcher. This spares a search of all processes.
    fn has_left_no_process(&self) -> bool {
        let confined = self.confined.as_ref();
        cfg!(target_os = "linux")
            && (tree::is_childless() || confined.is_some_and(|confined| confined.borrow().is_empty()))
    }

    fn exposed_login(&self) -> Option<(Failure, String)> {
        let file = self.confined.as_ref()?.borrow_mut().exposed_login()?;
        Some((
            Failure::Killed,
            format!(
                "it could read a new login in {}, so its result is dropped",
                file.display()
            ),
        ))
    }

    fn synchronise_logins(&self) {
        if let Some(confined) = &self.confined {
            confined.borrow_mut().synchronise_logins();
        }
    }

    /// Turns a timeout into `OverBudget` if the program was stopped before it reported its cost. An automatic
    /// retry could spend the same budget twice.
    fn hold_for_unknown_cost(&self, result: CallResult) -> CallResult {
        let tells_cost = self
            .order
            .agent
            .as_ref()
            .is_some_and(|agent| agent.reports_cost() == Some(true));
        let is_unknown = tells_cost && self.usage().is_some_and(|usage| usage.cost_micros.is_none());
        match result {
            CallResult::Failed(Failure::Timeout, why)
                if is_unknown && self.order.allowance.get(Resource::Usd).is_some() =>
            {
                CallResult::Failed(
                    Failure::OverBudget,
                    format!("{why}\nWhat that cost is not known, so the money may be gone."),
                )
            }
            result => result,
        }
    }

    fn is_preset(&self) -> bool {
        self.stdout.heard().transcript.is_some()
    }

    fn has_final_result(&self) -> bool {
        self.stdout
            .heard()
            .transcript
            .as_ref()
            .is_some_and(Transcript::is_finished)
    }

    fn watch(&self, signalled: &AtomicBool) -> End {
        let mut finished_since = None;
        let mut overspent_since = None;
        let mut saved = (None, None);
        let mut saved_at = self.began;
        loop {
            let exited = self.exit.recv_timeout(TICK);
            if signalled.load(Ordering::Relaxed) {
                return told_to_stop();
            }
            if let Ok(status) = exited {
                return match (status.code(), status.signal().unwrap_or(SIGKILL)) {
                    (Some(status), _) => Ok(status),
                    // These signals come from outside, so they are no verdict on the work. A crash is one.
                    (None, signal @ (SIGKILL | SIGTERM | SIGINT | SIGHUP)) => {
                        Err((Failure::Killed, format!("it was killed by signal {signal}")))
                    }
                    (None, signal) => Ok(128 + signal),
                };
            }
            self.synchronise_logins();
            if let Some(stopped) = self.exposed_login() {
                return Err(stopped);
            }
            let so_far = self.report(CallResult::Failed(Failure::Killed, "its supervisor died".into()));
            if (&so_far.conversation, so_far.usage) != (&saved.0, saved.1)
                || saved_at.elapsed() >= SAVE_PROGRESS_EVERY
            {
                self.spool.save_progress(&so_far);
                saved = (so_far.conversation, so_far.usage);
                saved_at = Instant::now();
            }
            let lasts = |since: &mut Option<Instant>, holds: bool, time| {
                *since = holds.then(|| since.unwrap_or_else(Instant::now));
                since.is_some_and(|since| since.elapsed() >= time)
            };
            let consumed = Budget::consumed(so_far.usage.unwrap_or_default(), millis(self.began.elapsed()));
            let left = self
                .spool
                .allowance()
                .unwrap_or(self.order.allowance)
                .minus(consumed);
            let overspends = left.used_up().next().is_some();

            if self.spool.is_asked_to_stop() {
                return Err((Failure::Interrupted, "it was asked to stop".into()));
            } else if left.get(Resource::Time) == Some(0)
                || lasts(&mut overspent_since, overspends, AFTER_OVERSPENDING)
            {
                return Err((Failure::OverBudget, "it used what was left of the budget".into()));
            } else if let Some(timeout) = self
                .order
                .timeout
                .filter(|timeout| self.began.elapsed() >= *timeout)
            {
                return Err((
                    Failure::Timeout,
                    format!("it ran past its timeout of {timeout:?}"),
                ));
            } else if let Some(overflow) = self.overflow() {
                return Err(overflow);
            } else if lasts(&mut finished_since, self.has_final_result(), AFTER_RESULT) {
                return Err((Failure::Error, "it did not exit".into()));
            }
        }
    }

    fn overflow(&self) -> Option<(Failure, String)> {
        let is_reply = self.order.agent.is_some() && !self.is_preset();
        let is_too_long = is_reply && self.stdout.heard().total > self.order.limits.get(Limit::Text);
        is_too_long.then(|| {
            (
                Failure::Error,
                self.order.limits.exceeded(Limit::Text, "the reply").to_string(),
            )
        })
    }

    fn result(&self, end: End) -> CallResult {
        let stdout = self.stdout.heard();
        let explained = |why: &str| {
            let stderr = self
                .stderr
                .as_ref()
                .map(|stderr| stderr.heard().text())
                .filter(|said| !said.trim().is_empty());
            let said = stderr.unwrap_or_else(|| stdout.text());
            match said[said.ceil_char_boundary(said.len().saturating_sub(LAST_WORDS_BYTES))..].trim() {
                "" => why.to_owned(),
                last_words => format!("{why}: {last_words}"),
            }
        };
        let exited = |status| explained(&format!("the agent exited with status {status}"));
        match (end, &stdout.transcript) {
            (Ok(status), Some(transcript)) => transcript.result(Some(status), exited(status)),
            // A final result stands, however the program ended after it.
            (Err(_), Some(transcript)) if transcript.is_finished() => transcript.result(None, String::new()),
            (Err((failure, why)), _) => CallResult::Failed(failure, explained(&why)),
            (Ok(status), None) if self.order.agent.is_none() => CallResult::Exit(status, stdout.text()),
            (Ok(0), None) => CallResult::Reply(stdout.text()),
            (Ok(status), None) => {
                let rate_limit = self.own_report().and_then(|report| report.rate_limit());
                CallResult::Failed(rate_limit.unwrap_or(Failure::Error), exited(status))
            }
        }
    }

    fn own_report(&self) -> Option<OwnReport> {
        self.own_report
            .update(|earlier| self.open_report().and_then(OwnReport::read).or(earlier));
        self.own_report.get()
    }

    fn open_report(&self) -> Option<File> {
        let path = match &self.confined {
            Some(confined) => confined.borrow().own_report(),
            None => self.spool.own_report(),
        };
        // The program may have put a link or a pipe there.
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        rustix::fs::open(&path, flags, Mode::empty()).ok().map(File::from)
    }

    fn usage(&self) -> Option<Usage> {
        let usage = match &self.stdout.heard().transcript {
            Some(transcript) => transcript.usage(),
            None => self.own_report().map(|report| report.usage()),
        };
        Some(self.order.agent.as_ref()?.priced(usage?))
    }

    fn report(&self, result: CallResult) -> Report {
        let mut report = Report::new(result);
        report.usage = self.usage();
        report.took = Some(self.began.elapsed());
        if let Some(transcript) = &self.stdout.heard().transcript {
            report.conversation = transcript.conversation();
            report.agent = Some(AgentReport {
                denied_tools: transcript.denied_tools.clone(),
                ..AgentReport::default()
            });
        }
        report
    }
}
