//! Starting runs, and adding to them from outside their drivers.

use std::collections::BTreeMap;
use std::sync::Arc;

use gatefold_core::{
    Address, Branch, Budget, Conversation, EarlierRun, Event, Limit, ModeChanges, Observation, RULES_VERSION,
    RunId, Text, Texts, Workflow,
};
use gatefold_store::ExpectedKey;

use super::writer::Writer;
use crate::{Engine, Error, Result, Run, Secrets};

/// What a run is started with.
#[derive(Clone, Debug)]
pub struct NewRun {
    /// A name that no run in the store has.
    pub id: RunId,
    /// The mode to follow. The run keeps its own copy.
    pub workflow: Arc<Workflow>,
    /// What the run is for.
    pub goal: String,
    /// Values for the mode's inputs, as a person would type them.
    pub inputs: BTreeMap<String, String>,
    /// Opaque data for later drivers, such as which agents to use. The engine only stores it.
    pub setup: String,
    /// The run's budget. A resource that is not limited here falls back to the mode's budget.
    pub budget: Budget,
    /// The paths of the phases after which the run waits for a person.
    pub checkpoints: Vec<String>,
    /// For a [hosted](crate::Hosted) run: who binds it, and to which conversation.
    pub host: Option<(String, Conversation)>,
    /// The queue from which [workers](crate::Worker::serve) claim the run. If empty, no worker does.
    pub queue: String,
    pub(crate) parent: Option<(RunId, Address)>,
    /// Names with values, by which the run can be found.
    pub labels: BTreeMap<String, String>,
    /// The branch that the run's change goes on.
    pub branch: Option<Branch>,
    /// The run that this one follows up on, with the text of its account.
    pub follows: Option<(EarlierRun, Text)>,
    /// What that run has left it.
    pub inheritance: gatefold_core::Inheritance,
    /// The named queue that must admit the run, and its priority there.
    pub(crate) admission: Option<(String, i16)>,
    /// A key to file the run under, on the condition that it is still as it was found.
    pub(crate) key: Option<ExpectedKey>,
}

impl NewRun {
    /// A run with the mode's default inputs.
    pub fn new(id: RunId, workflow: Arc<Workflow>, goal: impl Into<String>) -> Self {
        Self {
            id,
            workflow,
            goal: goal.into(),
            inputs: BTreeMap::new(),
            setup: String::new(),
            budget: Budget::default(),
            checkpoints: Vec::new(),
            host: None,
            queue: String::new(),
            parent: None,
            labels: BTreeMap::new(),
            branch: None,
            follows: None,
            inheritance: Default::default(),
            admission: None,
            key: None,
        }
    }
}

#[doc(hidden)]
impl Engine {
    /// Records a new run, and leaves it to the workers of its queue.
    pub async fn enqueue(&self, new: NewRun) -> Result<Run> {
        let mut writer = self.stage_start(new)?;
        writer
            .commit(None)
            .await?
            .ok_or_else(|| Error::RunExists(writer.run.id.clone()))?;
        Ok(writer.run)
    }

    pub(crate) fn stage_start(&self, new: NewRun) -> Result<Writer> {
        self.limits.check(Limit::Text, new.goal.len(), "the goal")?;
        for (name, value) in &new.inputs {
            self.limits
                .check(Limit::Text, value.len(), &format!("the input `{name}`"))?;
        }
        let secrets = Secrets::of(&new.workflow)?;
        let mut verbatim = new
            .inputs
            .values()
            .map(String::as_str)
            .chain([new.workflow.pinned().as_str()]);
        if let Some(name) = verbatim.find_map(|text| secrets.found_in(text)) {
            return Err(Error::SecretStored(name.to_owned()));
        }
        let mut writer = Writer::new(self.clone(), Run::unread(new.id.clone()));
        let started = Observation::RunStarted {
            rules: RULES_VERSION,
            budget: new.budget.or(new.workflow.root().budget),
            inputs: new.workflow.resolve_inputs(&new.inputs, &mut writer.texts)?,
            definition: writer.texts.insert(new.workflow.pinned().clone()),
            goal: writer.texts.add(secrets.mask(&new.goal)),
            setup: writer.texts.add(new.setup),
            queue: new.queue,
        };
        writer.stage(&new.workflow, &started)?;
        writer.stage(
            &new.workflow,
            &Observation::CheckpointsSet {
                after: new.checkpoints,
            },
        )?;
        if let Some((by, conversation)) = new.host {
            writer.stage(
                &new.workflow,
                &Observation::HostChanged {
                    by,
                    to: Some(conversation),
                },
            )?;
        }
        if let Some((run, task)) = new.parent {
            writer.stage(&new.workflow, &Observation::ParentNamed { run, task })?;
        }
        writer.stage(&new.workflow, &Observation::RunLabelled { labels: new.labels })?;
        if let Some((earlier, account)) = new.follows {
            writer.texts.insert(account);
            writer.stage(&new.workflow, &Observation::RunFollows { earlier })?;
        }
        if new.inheritance != Default::default() {
            let history = new.inheritance;
            writer.stage(&new.workflow, &Observation::HistoryInherited { history })?;
        }
        if let Some(branch) = new.branch {
            writer.stage(&new.workflow, &Observation::BranchChosen { branch })?;
        }
        if let Some((queue, priority)) = new.admission {
            writer.stage(&new.workflow, &Observation::RunQueued { queue, priority })?;
        }
        if let Some(key) = new.key {
            writer.swap_key(key);
        }
        Ok(writer)
    }

    /// Records an observation from outside the run's driver, such as a person's decision. `texts` holds the
    /// texts that it refers to. Returns the updated run and the new events, which are empty for a repeat.
    pub async fn submit(
        &self,
        id: &RunId,
        observation: &Observation,
        texts: Texts,
    ) -> Result<(Run, Vec<Event>)> {
        self.submit_all(id, std::slice::from_ref(observation), texts)
            .await
    }

    /// As [`submit`](Self::submit), for several observations. If one is refused, none is recorded.
    pub async fn submit_all(
        &self,
        id: &RunId,
        observations: &[Observation],
        texts: Texts,
    ) -> Result<(Run, Vec<Event>)> {
        self.check_texts(observations, &texts)?;
        let _guard = self.local_runs.lock_for_submit(id).await;
        let mut writer = Writer::new(self.clone(), self.load(id).await?);
        let workflow = self.workflow(&writer.run).await?;
        let events = self.record(&mut writer, &workflow, observations, texts).await?;
        Ok((writer.run, events))
    }

    /// Has the run go on under `workflow`. Inputs keep their values. The caller must hold the run's lease.
    pub async fn replace_mode(
        &self,
        run: &Run,
        workflow: &Workflow,
        by: String,
        changes: ModeChanges,
    ) -> Result<Run> {
        let (replaced, texts) = self.replacement(run, workflow, by, changes).await?;
        let mut writer = Writer::new(self.clone(), run.clone());
        self.record(&mut writer, workflow, &[replaced], texts).await?;
        Ok(writer.run)
    }

    /// Refuses what [`replace_mode`](Self::replace_mode) would refuse.
    pub async fn check_replacement(
        &self,
        run: &Run,
        workflow: &Workflow,
        changes: ModeChanges,
    ) -> Result<()> {
        let (replaced, _) = self.replacement(run, workflow, String::new(), changes).await?;
        Writer::new(self.clone(), run.clone()).stage(workflow, &replaced)
    }

    async fn replacement(
        &self,
        run: &Run,
        workflow: &Workflow,
        by: String,
        changes: ModeChanges,
    ) -> Result<(Observation, Texts)> {
        let mut given = self.written_inputs(&run.id).await?;
        given.retain(|name, _| workflow.root().inputs.contains_key(name));
        let mut texts = Texts::default();
        let inputs = workflow.resolve_inputs(&given, &mut texts)?;
        let definition = texts.insert(workflow.pinned().clone());
        Ok((
            Observation::ModeReplaced {
                by,
                definition,
                inputs,
                changes,
            },
            texts,
        ))
    }

    pub(super) fn check_texts(&self, observations: &[Observation], texts: &Texts) -> Result<()> {
        let mut named = observations
            .iter()
            .flat_map(Observation::texts)
            .filter_map(|hash| texts.get(hash));
        Ok(named.try_for_each(|text| self.limits.check(Limit::Text, text.as_str().len(), "the text"))?)
    }

    pub(super) async fn record(
        &self,
        writer: &mut Writer,
        workflow: &Workflow,
        observations: &[Observation],
        texts: Texts,
    ) -> Result<Vec<Event>> {
        writer.texts = texts;
        loop {
            writer.is_inert = self.is_inert(&writer.run.id).await?;
            observations
                .iter()
                .try_for_each(|observation| writer.stage(workflow, observation))?;
            if let Some(events) = writer.commit(None).await? {
                return Ok(events);
            }
        }
    }
}
