//! The rules for a person's requests that the library and the command line share.

use gatefold_core::{Observation, Response, RunId, Stage, Texts, Wait, WaitId};

use crate::{Engine, Error, Result, Run, Secrets};

/// Which of a run's waits a response is for.
#[derive(Clone, Copy, Debug)]
pub enum WaitSelector<'a> {
    /// The wait with this id, even if it is closed. The state machine then tells a repeat from a conflict.
    Id(WaitId),
    /// The oldest open wait with this key or id.
    Key(&'a str),
    /// The only open wait that the response fits. A retry or an extension applies to every wait that it fits.
    Fitting,
}

/// What a person says about a wait.
#[derive(Debug)]
pub struct PersonsResponse<'a> {
    /// The name to record.
    pub by: &'a str,
    /// The action that the person takes.
    pub response: Response,
    /// The answer or the reason.
    pub text: Option<&'a str>,
    /// The current git tree, if the run has files.
    pub tree: Option<String>,
    /// The signature for each wait, if the person has signed.
    pub signatures: Vec<(WaitId, String)>,
}

/// How far a run must have got before it may be deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeletePolicy {
    /// The run has ended. This is the library's rule.
    OnlyEnded,
    /// The run has no call in flight. This is the command line's rule.
    AtRest,
}

/// Why a run cannot be deleted yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DeleteObstacle {
    /// The policy is [`DeletePolicy::OnlyEnded`].
    NotEnded,
    /// A call is in flight. A call can outlive its driver, so the lease alone does not show this.
    CallUnderWay,
    /// This parent run still waits for the result.
    Parent(RunId),
}

/// A task's key, or else the phase's label.
pub(crate) fn key_of(wait: &Wait) -> String {
    wait.at.task().map_or_else(|| wait.at.label(), str::to_owned)
}

impl Run {
    /// The waits that a response applies to. Fails rather than guess which of several waits a decision is
    /// for.
    pub fn select_waits(&self, selector: WaitSelector, response: &Response) -> Result<Vec<WaitId>> {
        let mut fitting = self
            .state
            .waits
            .iter()
            .filter(|(_, wait)| response.fits(wait.kind));
        let open: Vec<_> = match selector {
            WaitSelector::Id(id) => return Ok(vec![id]),
            WaitSelector::Key(key) => {
                let found = fitting.find(|(id, wait)| key_of(wait) == key || id.to_string() == key);
                let (id, _) = found.ok_or_else(|| Error::NotWaiting(self.id.clone(), key.to_owned()))?;
                return Ok(vec![*id]);
            }
            WaitSelector::Fitting => fitting.map(|(id, _)| *id).collect(),
        };
        // With no open wait, a decision most likely repeats the last one. The state machine checks whether it
        // does.
        if self.state.waits.is_empty()
            && matches!(response, Response::Decide { .. } | Response::Answer)
            && let Some((id, closed)) = self.state.closed_waits.last_key_value()
            && response.fits(closed.kind)
        {
            return Ok(vec![*id]);
        }
        match open.len() {
            0 => Err(Error::NoSuchWait(self.id.clone())),
            1 => Ok(open),
            _ if matches!(response, Response::Retry | Response::Extend { .. }) => Ok(open),
            several => Err(Error::AmbiguousWait(self.id.clone(), several)),
        }
    }

    /// None if the run may be deleted.
    pub fn obstacle_to_deleting(&self, policy: DeletePolicy) -> Option<DeleteObstacle> {
        if policy == DeletePolicy::OnlyEnded && !matches!(self.state.stage, Stage::Ended(_)) {
            Some(DeleteObstacle::NotEnded)
        } else if self.state.calls().next().is_some() {
            Some(DeleteObstacle::CallUnderWay)
        } else {
            self.state
                .parent
                .as_ref()
                .map(|(parent, _)| DeleteObstacle::Parent(parent.clone()))
        }
    }
}

#[doc(hidden)]
impl Engine {
    /// Records one response to each of `waits`. Returns false if they had this response already.
    pub async fn respond(&self, run: &Run, waits: &[WaitId], given: PersonsResponse<'_>) -> Result<bool> {
        let mut texts = Texts::default();
        let text = match given.text {
            Some(text) => Some(texts.add(self.masked(run, text).await?)),
            None => None,
        };
        let responded = |wait: &WaitId| Observation::PersonResponded {
            wait: *wait,
            by: given.by.to_owned(),
            response: given.response.clone(),
            text,
            tree: given.tree.clone(),
        };
        let signed = given
            .signatures
            .iter()
            .map(|(wait, signature)| Observation::ResponseSigned {
                wait: *wait,
                signature: signature.clone(),
            });
        let responses: Vec<_> = signed.chain(waits.iter().map(responded)).collect();
        let (_, events) = self.submit_all(&run.id, &responses, texts).await?;
        Ok(!events.is_empty())
    }

    /// Masks the run's secrets in a person's text.
    pub async fn masked(&self, run: &Run, text: &str) -> Result<String> {
        Ok(Secrets::of(&self.workflow(run).await?)?.mask(text).into_owned())
    }
}
