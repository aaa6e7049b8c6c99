//! Which calls an artifact came from.

use std::collections::{BTreeMap, BTreeSet};

use gatefold_core::{Address, Decision, Ending, Fact, Observation, RunId};

use crate::{Engine, Result};

/// A call, or a person's response, that an output depends on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    /// The visit that made the call or got the response.
    pub at: Address,
    /// The number of the event that has its text.
    pub seq: u64,
    /// The other run's event, if the result came from the cache.
    pub reused: Option<(RunId, u64)>,
}

#[doc(hidden)]
impl Engine {
    /// The sources of the artifact's current text and, transitively, their sources, in log order.
    ///
    /// A phase depends on every result that its templates refer to. A nested mode or a fan-out depends on
    /// everything inside it. Dependencies through workspace files are not tracked.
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
                        Decision::SourcesRead { at, sources } => {
                            given.insert(at, sources);
                        }
                        Decision::WaitOpened { at, wait, .. } => {
                            waits.insert(wait, at);
                        }
                        Decision::ArtifactWritten { at, name, .. } => {
                            writers.insert(name, at);
                        }
                        Decision::ArtifactSetAside { name, to, .. } => {
                            if let Some(writer) = writers.get(&name).cloned() {
                                writers.insert(to, writer);
                            }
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

/// Collects the transitive sources of `writer`. Entries are removed from the maps so that each is followed
/// once.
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
    let mut sources = Vec::new();
    let mut open = Vec::from_iter(writer);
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
