//! Handing an observation to the driver of its run, if that is in this process.
//!
//! The driver records it with its next commit. Appending beside the driver would make it reload and replay the run.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use gatefold_core::{Observation, Refusal, RunId, Texts, Workflow};
use gatefold_store::StoreError;
use tokio::sync::{mpsc, oneshot};

use super::writer::Writer;
use crate::{Engine, Error, Result};

const LETTERS_PER_COMMIT: usize = 256;

pub(crate) struct Letter {
    content: Arc<Content>,
    refusal: Option<Refusal>,
    reply: oneshot::Sender<std::result::Result<(), Refusal>>,
}

struct Content {
    observation: Observation,
    texts: Texts,
    /// Whether it is part of a commit that may have been made.
    is_staged: AtomicBool,
}

/// Dropping it returns the letters that were not staged to their senders.
pub(crate) struct Inbox {
    engine: Engine,
    run: RunId,
    arriving: mpsc::UnboundedReceiver<Letter>,
    taken: Vec<Letter>,
}

impl Inbox {
    pub(crate) fn open(engine: &Engine, run: &RunId) -> Self {
        let (sender, arriving) = mpsc::unbounded_channel();
        engine.local_runs.inboxes().insert(run.clone(), sender);
        Self {
            engine: engine.clone(),
            run: run.clone(),
            arriving,
            taken: Vec::new(),
        }
    }

    pub(crate) async fn wait(&mut self) {
        match self.arriving.recv().await {
            Some(letter) => self.taken.push(letter),
            None => std::future::pending().await,
        }
    }

    pub(crate) fn stage(&mut self, writer: &mut Writer, workflow: &Workflow) -> Result<()> {
        while self.taken.len() < LETTERS_PER_COMMIT
            && let Ok(letter) = self.arriving.try_recv()
        {
            self.taken.push(letter);
        }
        for letter in &mut self.taken {
            let Content {
                observation,
                texts,
                is_staged,
            } = &*letter.content;
            for text in observation.texts().into_iter().filter_map(|hash| texts.get(hash)) {
                writer.texts.insert(text.clone());
            }
            letter.refusal = match writer.stage(workflow, observation) {
                Err(Error::Refused(refusal)) => Some(refusal),
                staged => staged.map(|()| None)?,
            };
            is_staged.store(true, Ordering::Release);
        }
        Ok(())
    }

    /// A commit that is lost to a conflict leaves its letters for the next one.
    pub(crate) fn after_commit(&mut self, is_lost: bool) {
        let was_staged =
            |letter: &mut Letter| letter.content.is_staged.swap(false, Ordering::AcqRel) && !is_lost;
        for letter in self.taken.extract_if(.., was_staged) {
            let _ = letter.reply.send(letter.refusal.map_or(Ok(()), Err));
        }
    }
}

impl Drop for Inbox {
    fn drop(&mut self) {
        self.arriving.close();
        let mut inboxes = self.engine.local_runs.inboxes();
        // The run may have its next driver already.
        if inboxes
            .get(&self.run)
            .is_some_and(mpsc::UnboundedSender::is_closed)
        {
            inboxes.remove(&self.run);
        }
    }
}

impl Engine {
    /// Like [`submit`](Self::submit), at a cost that does not grow with the run.
    pub(crate) async fn deliver(&self, id: &RunId, observation: Observation, texts: Texts) -> Result<()> {
        self.check_texts(std::slice::from_ref(&observation), &texts)?;
        let content = Arc::new(Content {
            observation,
            texts,
            is_staged: false.into(),
        });
        let (reply, replied) = oneshot::channel();
        let letter = Letter {
            content: content.clone(),
            refusal: None,
            reply,
        };
        let is_sent = self
            .local_runs
            .inboxes()
            .get(id)
            .is_some_and(|inbox| inbox.send(letter).is_ok());
        if is_sent && let Ok(result) = replied.await {
            return Ok(result?);
        }
        if content.is_staged.load(Ordering::Acquire) {
            let why =
                format!("the driver of run {id} stopped during a commit, so this may or may not be recorded");
            return Err(StoreError::Unsupported(why).into());
        }
        let _guard = self.local_runs.lock_for_submit(id).await;
        let (mut writer, workflow) = self.writer_for(id).await?;
        let recorded = self
            .record(
                &mut writer,
                &workflow,
                std::slice::from_ref(&content.observation),
                content.texts.clone(),
            )
            .await;
        if recorded.is_ok() {
            self.local_runs.keep_writer(writer.into_kept(), workflow);
        }
        recorded.map(drop)
    }

    /// The writer that last appended to the run from this process, brought up to date, or else a new one.
    async fn writer_for(&self, id: &RunId) -> Result<(Writer, Arc<Workflow>)> {
        if let Some((kept, workflow)) = self.local_runs.take_writer(id) {
            // The id may belong to another run by now.
            let page = self.store().read(id, kept.run.head.seq - 1).await?;
            if page.first().is_some_and(|record| record.head == kept.run.head) {
                let mut writer = Writer::from_kept(self.clone(), kept);
                while page.len() > 1 && !self.advance(&mut writer.run).await?.is_empty() {}
                if writer.run.state.definition == workflow.pinned().hash() {
                    return Ok((writer, workflow));
                }
            }
        }
        let run = self.load(id).await?;
        let workflow = Arc::new(self.workflow(&run).await?);
        Ok((Writer::new(self.clone(), run), workflow))
    }
}
