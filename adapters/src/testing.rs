//! Lets a fuzz target reach what reads a program's output or a project's files.

use std::io::Write;
use std::path::{Path, PathBuf};

use gatefold::CallResult;

use crate::agents::Transcript;
pub use crate::agents::acp_answers;
use crate::sandbox::{Asked, Suspects};
use crate::spool::Spool;
use crate::writes::WriteLog;
use crate::{Agent, Preset};

/// The results of two attempts that both print `output`. The second goes on in the conversation of the first.
pub fn results_of(preset: Preset, output: &str, status: i32) -> [CallResult; 2] {
    let agent = Agent::from_preset(preset);
    let mut conversation = None;
    [(); 2].map(|()| {
        let mut transcript =
            Transcript::new(&agent, conversation.as_deref(), None).expect("a preset has a transcript");
        let mut suspects = Suspects::default();
        for line in output.split_inclusive('\n') {
            transcript.hear(line);
            suspects.scan(line);
        }
        std::hint::black_box(transcript.usage().map(|usage| agent.priced(usage)));
        conversation = transcript.conversation();
        transcript.result(Some(status), output.to_owned())
    })
}

/// The host that a client of the sandbox's proxy asks for, and the head that would be sent there.
pub fn proxied(mut sent: &[u8]) -> Option<(String, Option<String>)> {
    Asked::read(&mut sent)
        .ok()?
        .map(|asked| (asked.host, asked.request))
}

/// The files in the log of a call's writes, if `more` is appended to its first line. `spool` is an empty folder.
pub fn files_in_write_log(spool: &Path, more: &[u8]) -> std::io::Result<Option<Vec<PathBuf>>> {
    let spool = Spool(spool.join("call"));
    WriteLog::create(&spool, None)?;
    let log = WriteLog::of(&spool);
    log.open()?.write_all(more)?;
    Ok(log
        .read(&spool.0)
        .map(|writes| writes.histories.into_keys().collect()))
}

pub fn credentials_in_settings(text: &str) -> Vec<&str> {
    let found = [true, false].map(|is_code| crate::git::credentials_in_settings(text, is_code));
    found.into_iter().flatten().flatten().collect()
}

pub fn files_in_record(text: &str) -> Vec<(std::ffi::OsString, Option<u64>)> {
    crate::install_records::files_in_record(text)
}

pub fn runner_settings(text: &str) -> Vec<String> {
    crate::git::settings_of(&["jest", "pytest", "ruff"], text)
}

pub fn printed_credentials(output: &str) -> Vec<(String, String)> {
    crate::env_files::printed_credentials(output).collect()
}

pub fn git_logins(settings: &str) -> Vec<&str> {
    crate::git::logins::logins_in(settings)
}
