//! Handing a run's record on: as a file, or through a git remote.

use std::collections::BTreeSet;
use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use gatefold::Head;
use gatefold::internal::Attachment;
use gatefold_adapters::SnapshotPack;
use gatefold_core::{Fact, RunId};

use crate::config::RunConfig;
use crate::context::{Person, Project, SigningKey};
use crate::text::list_paths;
use crate::views::change::RunFiles;
use crate::views::signatures::head_statement;
use crate::{Error, Result};

/// A line of an export has a limit, which a user may have lowered.
const PIECE_BYTES: usize = 48 << 10;

#[derive(Default)]
pub struct ExportRequest {
    pub sign: Option<SigningKey>,
    pub with_files: bool,
}

/// The export of an exported file keeps its attachments, so a second person can add a signature.
pub async fn export(
    project: &Project,
    id: &RunId,
    request: &ExportRequest,
    out: &mut (impl Write + Send),
) -> Result<Head> {
    let pack = if request.with_files && project.export.is_none() {
        Some(pack_trees(project, id).await?)
    } else {
        None
    };
    let sign = |head: Head| {
        request
            .sign
            .as_ref()
            .map(|key| key.sign(&project.checkout, &head_statement(id, head.hash)))
            .transpose()
    };
    // A missing key must fail before anything is written.
    let expected = project.engine.store().head(id).await?;
    let mut signature = sign(expected)?;
    let head = project.engine.export(id, out).await?;
    if head != expected {
        signature = sign(head)?;
    }
    for attachment in project.export.iter().flat_map(|export| export.attachments()) {
        attachment?.write(out)?;
    }
    if let Some(signature) = signature {
        Attachment::Signature { signature }.write(out)?;
    }
    if let Some(SnapshotPack { notes, bytes }) = pack {
        Attachment::Files { notes }.write(out)?;
        for piece in bytes.chunks(PIECE_BYTES) {
            Attachment::Pack {
                base64: BASE64_STANDARD.encode(piece),
            }
            .write(out)?;
        }
    }
    out.flush()?;
    Ok(head)
}

async fn pack_trees(project: &Project, id: &RunId) -> Result<SnapshotPack> {
    let run = project.engine.load(id).await?;
    let config = RunConfig::of(project, &run).await?;
    config.check_can_mask_files(project, id)?;
    let RunFiles {
        checkout, baseline, ..
    } = RunFiles::of(project, &config, &run)?;
    let mut trees = BTreeSet::from([baseline.tree.clone()]);
    for entry in project.engine.history(id).await? {
        match &entry.event.fact {
            // A response or an apply records the files as its person had them, which may be on another machine.
            Fact::Observed(gatefold_core::Observation::PersonResponded { .. }) | Fact::Decided(_) => {}
            Fact::Observed(observation) => trees.extend(observation.trees().map(str::to_owned)),
        }
    }
    let pack = checkout
        .clone()
        .masking(config.secret_variables(&project.store))
        .pack_trees(&trees)?;
    if let Ok(Err(uncommitted)) = checkout.base_commit(&baseline) {
        project.remark(&format!(
            "The export has your uncommitted work in {}, as the run had it.",
            list_paths(&uncommitted)
        ));
    }
    Ok(pack)
}

/// The files that an export carries, if any.
pub(crate) fn pack_in(export: &Project) -> Result<Option<SnapshotPack>> {
    let mut pack = None::<SnapshotPack>;
    for attachment in export.export.iter().flat_map(|export| export.attachments()) {
        match attachment? {
            Attachment::Files { notes } => pack.get_or_insert_default().notes = notes,
            Attachment::Pack { base64 } => {
                let damaged = |error| {
                    Error::refused(
                        format!("the export's files are damaged: {error}"),
                        "get the file again from whoever exported it",
                    )
                };
                BASE64_STANDARD
                    .decode_vec(base64, &mut pack.get_or_insert_default().bytes)
                    .map_err(damaged)?
            }
            Attachment::Signature { .. } => {}
        }
    }
    Ok(pack)
}

/// Pushes the records of the run and of the runs that it follows up on. Returns those runs.
pub async fn share(
    project: &Project,
    _: &Person,
    id: &RunId,
    remote: &str,
    sign: Option<SigningKey>,
) -> Result<Vec<RunId>> {
    let repository = project.repository()?;
    let request = ExportRequest {
        sign,
        with_files: false,
    };
    let mut shared = Vec::new();
    let mut next = Some(project.engine.load(id).await?);
    while let Some(run) = next.take() {
        let delivery = &run.state.delivery;
        let trees = Vec::from_iter(BTreeSet::from_iter(delivery.trees_handed_on()));
        if trees.is_empty() && run.id == *id {
            return Err(Error::refused(
                format!("no tree has passed in run {id}, so it proves no commit"),
                project.see_status(id),
            ));
        } else if !trees.is_empty() {
            let mut record = Vec::new();
            export(project, &run.id, &request, &mut record).await?;
            let failed =
                |error| Error::refused(error, "check that you can push there, or name another --remote");
            repository.push_record(remote, &trees, &record).map_err(failed)?;
            shared.push(run.id.clone());
        }
        let earlier = super::earlier_runs::followed_by(project, &run).await;
        next = earlier.filter(|earlier| !shared.contains(&earlier.id));
    }
    Ok(shared)
}
