//! Runs that a worker starts at the times of a cron expression.
//!
//! A schedule is a file on this machine, since its runs need this machine's checkout. One that a role has asked for is
//! in the registry, with the name of its machine.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use gatefold::Cron;
use gatefold_core::{Recorded, RegistryChange, Time, millis};
use serde::{Deserialize, Serialize};

use crate::config::refuse_private_credential;
use crate::context::{Person, Project, UnopenedProject, machine};
use crate::ops::agents;
use crate::ops::draft::StartRequest;
use crate::ops::start::{DrivenRequest, check};
use crate::{Error, Result};

/// How soon a worker notices a new schedule.
const LOOK_EVERY: Duration = Duration::from_secs(5);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Schedule {
    pub name: String,
    pub cron: String,
    pub zone: String,
    /// Times that were missed no longer ago than this are made up for.
    pub catch_up_millis: Option<u64>,
    /// Where `gatefold run` is started, and its arguments.
    pub folder: PathBuf,
    pub arguments: Vec<String>,
    pub added: Time,
}

impl Schedule {
    /// Without a zone, it has the machine's.
    pub fn new(
        name: String,
        cron: String,
        zone: Option<String>,
        catch_up: Option<Duration>,
        arguments: Vec<String>,
    ) -> Result<Self> {
        let own_zone = || {
            jiff::tz::TimeZone::system()
                .iana_name()
                .unwrap_or("UTC")
                .to_owned()
        };
        Ok(Self {
            name,
            cron,
            zone: zone.unwrap_or_else(own_zone),
            catch_up_millis: catch_up.map(millis),
            folder: std::env::current_dir()?,
            arguments,
            added: Time::default(),
        })
    }

    pub fn times(&self) -> Result<Cron> {
        let cron = Cron::new(&self.cron).and_then(|cron| cron.zone(&self.zone));
        let cron = cron.map_err(|error| Error::usage(error, "see `gatefold schedule add --help`"))?;
        Ok(self.catch_up_millis.map_or(cron.clone(), |window| {
            cron.catch_up(Duration::from_millis(window))
        }))
    }
}

fn folder(project: &Project) -> PathBuf {
    project.store.path.join("schedules")
}

fn file(project: &Project, name: &str, extension: &str) -> Result<PathBuf> {
    if name.contains('.') || !Cron::run_id(name, Time(0)).is_ok_and(|id| id.is_plain()) {
        return Err(Error::usage(
            format!("{name:?} cannot be a schedule's name"),
            "use up to 47 letters, digits, '-' and '_'",
        ));
    }
    Ok(folder(project).join(format!("{name}.{extension}")))
}

fn write(project: &Project, path: PathBuf, value: &impl Serialize) -> Result<()> {
    fs::create_dir_all(folder(project))?;
    let mut draft = tempfile::NamedTempFile::new_in(folder(project))?;
    draft.write_all(&serde_json::to_vec(value).map_err(std::io::Error::from)?)?;
    draft.as_file().sync_all()?;
    draft.persist(path).map_err(|failed| failed.error)?;
    Ok(fs::File::open(folder(project))?.sync_all()?)
}

/// Replaces any schedule of that name. `request` and `driven` are what its arguments say.
pub async fn add(
    project: UnopenedProject,
    _: &Person,
    mut schedule: Schedule,
    request: &StartRequest,
    driven: &DrivenRequest,
) -> Result<Project> {
    schedule.times()?;
    let draft = check(&project, &request.with_installed_agent(&project).await?, driven)?;
    draft
        .config
        .check_secrets(&project.store, schedule.arguments.iter().map(String::as_str))?;
    refuse_private_credential(&draft.private, "the schedule", &schedule.arguments.join(" "), &[])?;
    let project = project.open_or_create().await?;
    schedule.added = project.engine.now();
    write(&project, file(&project, &schedule.name, "json")?, &schedule)?;
    Ok(project)
}

pub async fn remove(project: &Project, person: &Person, name: &str) -> Result<()> {
    let path = file(project, name, "json")?;
    if agents::change(
        project,
        person,
        RegistryChange::Unscheduled {
            name: name.to_owned(),
        },
    )
    .await?
        && !path.exists()
    {
        return Ok(());
    }
    if !path.exists() {
        return Err(Error::refused(
            format!("there is no schedule {name:?}"),
            format!("see `{}`", project.command("schedule list")),
        ));
    }
    let _ = fs::remove_file(file(project, name, "last")?);
    Ok(fs::remove_file(path)?)
}

/// This machine's schedules.
pub async fn list(project: &Project) -> Result<Vec<Schedule>> {
    let mut schedules = in_files(project)?;
    for (
        name,
        Recorded {
            value: (own, queue),
            time,
            ..
        },
    ) in project.engine.registry().await?.schedules
    {
        if project.store.database.is_none() || queue == machine::queue(project) {
            let arguments = vec![
                "--".into(),
                format!("{}{}", agents::AGENT_PREFIX, own.agent),
                own.message,
            ];
            let schedule = Schedule::new(name, own.cron, own.zone, None, arguments)?;
            schedules.push(Schedule {
                folder: project.checkout.root().to_owned(),
                added: time,
                ..schedule
            });
        }
    }
    Ok(schedules)
}

pub(crate) fn check_times(cron: &str, zone: Option<&str>) -> std::result::Result<(), String> {
    let times = Cron::new(cron).and_then(|cron| cron.zone(zone.unwrap_or("UTC")));
    times.map(drop).map_err(|error| error.to_string())
}

fn in_files(project: &Project) -> Result<Vec<Schedule>> {
    let paths = fs::read_dir(folder(project))
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    let mut paths =
        Vec::from_iter(paths.filter(|path| path.extension().is_some_and(|extension| extension == "json")));
    paths.sort();
    let read = |path: &PathBuf| {
        let unreadable = |error| {
            Error::refused(
                format!("{} cannot be read: {error}", path.display()),
                "remove the schedule, and add it again",
            )
        };
        serde_json::from_slice(&fs::read(path)?).map_err(unreadable)
    };
    paths.iter().map(read).collect()
}

pub(crate) async fn fire_for_ever(project: Project) {
    let began = project.engine.now();
    let mut complaints = BTreeMap::new();
    let mut complain = |name: &str, error: Error| {
        if complaints.insert(name.to_owned(), error.cause.clone()).as_ref() != Some(&error.cause) {
            project.remark(&format!(
                "the schedule {name} has started no run: {}",
                error.describe()
            ));
        }
    };
    loop {
        let mut wake = project.engine.now().after(LOOK_EVERY);
        for schedule in list(&project)
            .await
            .map_err(|error| complain("folder", error))
            .unwrap_or_default()
        {
            match fire_if_due(&project, &schedule, began).await {
                Ok(next) => wake = next.map_or(wake, |next| next.min(wake)),
                Err(error) => complain(&schedule.name, error),
            }
        }
        tokio::time::sleep(wake.since(project.engine.now())).await;
    }
}

/// Returns when to look again. `began` is when this worker started.
async fn fire_if_due(project: &Project, schedule: &Schedule, began: Time) -> Result<Option<Time>> {
    fs::create_dir_all(folder(project))?;
    // Another worker is starting its run.
    let Ok(_lock) = gatefold_store::ProcessLock::take(&file(project, &schedule.name, "lock")?, "held")?
    else {
        return Ok(Some(project.engine.now().after(Duration::from_millis(200))));
    };
    let last_file = file(project, &schedule.name, "last")?;
    let fired: Option<Time> = fs::read(&last_file)
        .ok()
        .and_then(|bytes| serde_json::from_slice(&bytes).ok());
    let earliest = Time(began.0.saturating_sub(schedule.catch_up_millis.unwrap_or(0)));
    let now = project.engine.now();
    let tick = match schedule
        .times()?
        .next_due(fired.unwrap_or_default().max(schedule.added).max(earliest), now)
    {
        Some(tick) if tick <= now => tick,
        later => return Ok(later),
    };
    let id = Cron::run_id(&schedule.name, tick)?;
    let mut run = tokio::process::Command::from(project.another_process()?);
    run.args(["run", "--enqueue", "--id", id.as_str()])
        .args(&schedule.arguments)
        .current_dir(&schedule.folder);
    let output = run.stdin(std::process::Stdio::null()).output().await?;
    // Another worker may have started it.
    if project.engine.store().head(&id).await?.seq == 0 {
        return Err(Error::refused(
            String::from_utf8_lossy(&output.stderr).trim(),
            "it is tried again until its next time",
        ));
    }
    write(project, last_file, &tick)?;
    Ok(Some(now))
}
