//! One of Gatefold's own runs. What an agent does within a call is not in its log.

use std::collections::BTreeMap;

use gatefold::Entry;
use gatefold::internal::Lineage;
use gatefold_core::{Address, Decision, Ending, Fact, Observation, RunId, Tool, Usage, Work};

use super::{Analyzer, Inference};

const ENGINE: &str = "gatefold";
const PARENT: &str = "parent";
const COMMAND: &str = "(command)";

impl Analyzer {
    /// Takes in a run, given all its events.
    pub fn add_run(&mut self, id: &RunId, history: &[Entry]) {
        use Decision as D;
        use Observation as O;
        self.begin(id, "run");
        let mut roles = BTreeMap::new();
        let mut of_parent = BTreeMap::new();
        let mut asides = BTreeMap::new();
        let mut delegator = ENGINE;
        let mut caller = "";
        let lineage = Lineage::of(id, history);
        for entry @ Entry { event, head, .. } in history {
            if let Fact::Decided(D::CallStarted { attempt, role, .. }) = &event.fact {
                roles.insert(attempt, role.as_deref());
            }
            match &event.fact {
                Fact::Observed(O::HostChanged { to: Some(_), .. }) => delegator = PARENT,
                Fact::Observed(O::RunResumed { .. } | O::RunMoved { .. } | O::RunForked { .. }) => {
                    delegator = ENGINE
                }
                _ if !self.events.insert(&lineage, entry) => {}
                // A delegated task. The delegation is counted at `TaskOpened`.
                Fact::Decided(D::CallStarted {
                    role: Some(_),
                    attempt,
                    ..
                }) if attempt.at.task().is_some() => self.message("prompt"),
                Fact::Decided(D::CallStarted {
                    role: Some(role),
                    attempt,
                    ..
                }) => {
                    let mode_role = attempt.at.ancestors().find(|outer| outer.task().is_some());
                    self.prompted(mode_role.as_ref().map_or(delegator, Address::phase), role)
                }
                Fact::Observed(O::ToolCalled { attempt, tool, .. }) => {
                    caller = roles.get(attempt).copied().flatten().unwrap_or_default();
                    let call = format!("{id} {}", head.seq);
                    let next = history.iter().skip(head.seq as usize).take(2);
                    let mut decisions = next.map_while(|entry| {
                        if let Fact::Decided(decision) = &entry.event.fact {
                            Some(decision)
                        } else {
                            None
                        }
                    });
                    let denial = decisions.find_map(|decision| {
                        if let D::ToolDenied { because, .. } = decision {
                            Some(because.to_string())
                        } else {
                            None
                        }
                    });
                    self.call(&call, tool.map_or("(unknown)", |tool| tool.name()));
                    self.result(&call, denial.as_deref());
                }
                Fact::Decided(D::TaskOpened {
                    at,
                    work: work @ (Work::Role { .. } | Work::Installed { .. }),
                    ..
                }) => self.delegated(caller, work.signature().function.as_deref().unwrap_or(at.phase())),
                Fact::Decided(D::CallStarted { attempt, .. }) => self.call(
                    &attempt.call_key(id),
                    &attempt.at.task().map_or_else(|| attempt.at.path(), str::to_owned),
                ),
                Fact::Observed(O::CallEnded {
                    attempt,
                    ending,
                    usage,
                    millis,
                    reused,
                    ..
                }) => {
                    let role = roles.remove(attempt).flatten();
                    let call = of_parent.remove(attempt).unwrap_or_else(|| attempt.call_key(id));
                    self.ended(&call, ending);
                    let is_free = role.is_none() || reused.is_some();
                    let usage = if is_free {
                        Usage::default().costing(0)
                    } else {
                        usage.unwrap_or_default()
                    };
                    let phase = Some(attempt.at.path());
                    let role = role.unwrap_or(COMMAND).to_owned();
                    if ending.has_run() {
                        self.infer(Inference {
                            phase,
                            role,
                            requests: (!is_free).into(),
                            usage,
                            millis: *millis,
                            ..Inference::default()
                        });
                    }
                    if let Some((run, seq)) = reused {
                        self.origin(self.visit(&attempt.at), format!("{run}, event {seq}"));
                    }
                }
                Fact::Observed(O::ToolRequested { request, .. }) => {
                    self.call(&request.call, tool_name(&request.tool));
                    if let Tool::Subagents(names) = &request.tool {
                        asides.insert(&request.call, names.join(", "));
                    }
                }
                Fact::Observed(O::AsideEnded {
                    call, failed, usage, ..
                }) => {
                    let role = asides.remove(call).unwrap_or_else(|| "(script)".to_owned());
                    self.result(call, failed.then_some("the subagent failed"));
                    self.prompted(PARENT, &role);
                    self.infer(Inference {
                        role,
                        requests: 1,
                        usage: usage.unwrap_or_default(),
                        ..Inference::default()
                    });
                }
                Fact::Decided(D::CallDelegated { attempt, call }) => {
                    of_parent.insert(attempt, call.clone());
                }
                Fact::Decided(D::ToolRefused { call, because }) => {
                    self.result(call, Some(&format!("refused, since {because}")))
                }
                Fact::Observed(O::ArtifactSubmitted { .. }) => self.message(PARENT),
                Fact::Observed(O::PersonResponded { .. } | O::Told { .. }) => self.message("person"),
                Fact::Decided(D::SourcesRead { at, sources }) => sources
                    .iter()
                    .for_each(|source| self.origin(self.visit(at), self.visit(source))),
                Fact::Decided(D::ArtifactWritten { at, name, .. }) => {
                    self.origin(format!("{id}: {name}"), self.visit(at))
                }
                _ => {}
            }
        }
    }

    fn visit(&self, at: &Address) -> String {
        format!("{}: {at}", self.source())
    }

    fn prompted(&mut self, by: &str, role: &str) {
        self.message("prompt");
        self.delegated(by, role);
    }

    fn ended(&mut self, call: &str, ending: &Ending) {
        let failure = match ending {
            Ending::Exited { status: 0, .. } => None,
            Ending::Exited { status, .. } => Some(format!("exit status {status}")),
            Ending::Failed { failure, .. } => Some(format!("{failure:?}")),
            _ => {
                self.message("reply");
                None
            }
        };
        self.result(call, failure.as_deref());
    }
}

fn tool_name(tool: &Tool) -> &'static str {
    match tool {
        Tool::Subagents(_) => "subagent",
        Tool::Script => "script",
        Tool::Edit => "edit",
        _ => "other",
    }
}
