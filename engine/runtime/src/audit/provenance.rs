//! Which calls an artifact came from.

use std::collections::{BTreeMap, BTreeSet};

use gatefold_core::{Address, Decision, Ending, Fact, Observation, RunId};

use crate::{Engine, Result};

/// A call, or a person's response, that an output rests on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    /// The visit that it belongs to.
    pub at: Address,
    /// The number of the event that has its text.
    pub seq: u64,
    /// The other run's event from which it was reused.
    pub reused: Option<(RunId, u64)>,
}

#[doc(hidden)]
impl Engine {
    /// What made the artifact's present text, and all that was given to those in turn, in the order of the log.
    ///
    /// A phase counts as given every result that its templates name, and a nested mode or a fan-out as made by all
    /// that is inside it. What passes through the workspace's files is not seen.
    pub async fn provenance(&self, id: &RunId, artifact: &str) -> Result<Vec<Source>> {
        let mut writers = BTreeMap::new();
        let mut given = BTreeMap::<Address, Vec<Address>>::new();
        let mut made = BTreeMap::<Address, Vec<Source>>::new();
        let mut waits = BTreeMap::new();
        for entry in self.history(id).await? {
            let (at, reused) = match entry.event.fact {
                Fact::Observed(Observation::CallEnded {
                    ending: Ending::Failed { .. },
                    ..
                }) => continue,
                Fact::Observed(Observation::CallEnded { attempt, reused, .. }) => (Some(attempt.at), reused),
                Fact::Observed(Observation::ArtifactSubmitted { at, .. }) => (Some(at), None),
                Fact::Observed(Observation::PersonResponded {
                    wait, text: Some(_), ..
                }) => (waits.remove(&wait), None),
                Fact::Decided(decision) => {
                    match decision {
                        Decision::SourcesRead { at, sources } => drop(given.insert(at, sources)),
                        Decision::WaitOpened { at, wait, .. } => drop(waits.insert(wait, at)),
                        Decision::ArtifactWritten { at, name, .. } => drop(writers.insert(name, at)),
                        Decision::ArtifactSetAside { name, to, .. } => {
                            let writer = writers.get(&name).cloned();
                            writers.extend(writer.map(|writer| (to, writer)));
                        }
                        _ => {}
                    }
                    continue;
                }
                Fact::Observed(_) => continue,
            };
            if let Some(at) = at {
                made.entry(at.clone()).or_default().push(Source {
                    at,
                    seq: entry.head.seq,
                    reused,
                });
            }
        }
        Ok(trace(writers.remove(artifact), given, made))
    }
}

/// Takes entries out as it goes, so that each is followed once.
fn trace(
    writer: Option<Address>,
    mut given: BTreeMap<Address, Vec<Address>>,
    mut made: BTreeMap<Address, Vec<Source>>,
) -> Vec<Source> {
    fn take_inside<T>(map: &mut BTreeMap<Address, Vec<T>>, outer: &Address) -> Vec<T> {
        let inside: BTreeSet<_> = map
            .range(outer..)
            .map(|(at, _)| at)
            .take_while(|at| outer.contains(at))
            .cloned()
            .collect();
        inside.iter().filter_map(|at| map.remove(at)).flatten().collect()
    }
    let (mut sources, mut open) = (Vec::new(), Vec::from_iter(writer));
    while let Some(output) = open.pop() {
        sources.extend(take_inside(&mut made, &output));
        open.extend(take_inside(&mut given, &output));
        open.extend(
            output
                .ancestors()
                .filter_map(|outer| given.remove(&outer))
                .flatten(),
        );
    }
    sources.sort_by_key(|source| source.seq);
    sources
}
