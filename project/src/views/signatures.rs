//! Who has signed a run's head and its approvals.
//!
//! A log that is consistent may still be made up. It is authentic only if an allowed signer vouches for its head.

use std::path::Path;

use gatefold::internal::Attachment;
use gatefold_adapters::Signer;
use gatefold_core::{Hash, RunId};
use serde::Serialize;

use super::record::{Record, Source};
use crate::context::{Project, read_file_or_stdin};
use crate::{Error, Result};

/// Each signature costs a few processes.
const MOST_SIGNATURES: usize = 100;

pub(crate) fn head_statement(run: &RunId, head: Hash) -> String {
    format!("gatefold head 1\nrun {run}\nhead {head}\n")
}

/// `asked` is the hash of the event that asked, so it covers the question, the files and all that came before.
pub(crate) fn response_statement(run: &RunId, asked: Hash, outcome: &str) -> String {
    format!("gatefold response 1\nrun {run}\nasked {asked}\noutcome {outcome}\n")
}

/// The text of the given allowed-signers file, or else of git's. Empty if there is none.
pub fn allowed_signers(project: &Project, given: Option<&Path>) -> Result<String> {
    let of_git = || project.checkout.allowed_signers().filter(|file| file.exists());
    let file = given.map(Path::to_owned).or_else(of_git);
    file.map_or(Ok(String::new()), |file| {
        read_file_or_stdin(&file, project.engine.limits())
    })
}

#[derive(Default, Serialize)]
pub struct Signatures {
    /// The allowed signers of the head.
    pub signed_by: Vec<String>,
    /// How many signatures of the head have a key that is not allowed.
    pub unknown_signers: u64,
    pub signed_responses: Vec<SignedResponse>,
}

#[derive(Serialize)]
pub struct SignedResponse {
    pub seq: u64,
    phase: String,
    outcome: String,
    /// The name that the person gave.
    by: String,
    /// Empty if the key is not allowed.
    pub signed_by: Vec<String>,
}

impl Signatures {
    /// Fails if a signature does not fit what it claims to sign.
    pub async fn of(project: &Project, id: &RunId, allowed: &str) -> Result<Self> {
        let run = project.engine.load(id).await?;
        let mut checked = 0;
        let mut names = |signature: &str, statement: String, what: String| {
            checked += 1;
            if checked > MOST_SIGNATURES {
                return Err(Error::refused(
                    format!("run {id} has over {MOST_SIGNATURES} signatures"),
                    "get the record again from its author",
                ));
            }
            match project.checkout.signer_of(signature, &statement, allowed)? {
                Signer::Invalid => Err(Error::refused(
                    format!("the signature of {what} of run {id} is not valid"),
                    "get the record again from its author",
                )),
                Signer::Unknown => Ok(Vec::new()),
                Signer::Allowed(names) => Ok(names),
            }
        };
        let mut found = Self::default();
        for attachment in project.export.iter().flat_map(|export| export.attachments()) {
            if let Attachment::Signature { signature } = attachment? {
                let signers = names(&signature, head_statement(id, run.head.hash), "the head".into())?;
                found.unknown_signers += u64::from(signers.is_empty());
                found.signed_by.extend(signers);
            }
        }
        if !run.state.delivery.has_signed_responses {
            return Ok(found);
        }
        for result in Record::of(project, id).await?.results {
            if let Source::Person {
                by,
                asked,
                signature: Some(signature),
            } = result.source
            {
                let (seq, outcome) = (result.seq, result.outcome.name);
                let signed_by = names(
                    &signature,
                    response_statement(id, asked, &outcome),
                    format!("event {seq}"),
                )?;
                found.signed_responses.push(SignedResponse {
                    seq,
                    phase: result.at.label(),
                    outcome,
                    by,
                    signed_by,
                });
            }
        }
        Ok(found)
    }

    /// Rows for `verify`.
    pub fn to_text(&self) -> String {
        let who = |names: &[String]| {
            if names.is_empty() {
                "a key that is not allowed".to_owned()
            } else {
                crate::text::truncate(&names.join(", "), 200)
            }
        };
        let head = (!self.signed_by.is_empty() || self.unknown_signers > 0)
            .then(|| format!("the head, by {}", who(&self.signed_by)));
        let responses = self.signed_responses.iter().map(|signed| {
            format!(
                "`{}` in {}, by {}",
                signed.outcome,
                crate::text::truncate(&signed.phase, 100),
                who(&signed.signed_by)
            )
        });
        head.into_iter()
            .chain(responses)
            .map(|row| format!("\n  signed     {row}"))
            .collect()
    }
}
