//! One random run.

use std::fmt;

use gatefold_core::{
    Breach, Decision, Ending, Event, Fact, Failure, Hash, Observation, Refusal, Response, Stage, State, Time,
};

use super::Subject;
use crate::check::ENDS;
use crate::world::{Happening, Move, Position, Step, World};

/// A mode could loop without a choice for as long as its caps allow.
const MOST_MOVES: usize = 2000;
const ORDINARY: std::ops::Range<u8> = 0..80;
const WITHOUT_FAILURE: std::ops::Range<u8> = 80..190;
const UNUSUAL: std::ops::RangeFrom<u8> = 240..;

/// A run with random replies, failures and responses. Its texts are blank, and its conditions are random too.
pub struct Trial {
    pub(super) subject: Subject,
    steps: Vec<Step>,
    /// The events of each observation, and the live state after them.
    pub(super) commits: Vec<(Vec<Event>, State)>,
    /// The first rule that the run broke, ignoring any after a person meddled.
    pub(super) breach: Option<Breach>,
    /// Why the run could not continue although it should have.
    pub(super) stuck: Option<String>,
}

impl Trial {
    pub(super) fn play(subject: &Subject, choices: &[u8]) -> Self {
        let trial = Self {
            subject: subject.clone(),
            steps: Vec::new(),
            commits: Vec::new(),
            breach: None,
            stuck: None,
        };
        let mut player = Player {
            world: subject.world(),
            position: Position::default(),
            now: Time::default(),
            is_meddled: false,
            trial,
        };
        player.trial.stuck = player.play(choices).err();
        player.trial
    }

    /// What happened, in order.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// The run's log.
    #[doc(hidden)]
    pub fn events(&self) -> impl Iterator<Item = &Event> {
        self.commits.iter().flat_map(|(events, _)| events)
    }

    /// The observations in the run's log.
    #[doc(hidden)]
    pub fn observations(&self) -> impl Iterator<Item = &Observation> {
        self.events().filter_map(|event| {
            if let Fact::Observed(seen) = &event.fact {
                Some(seen)
            } else {
                None
            }
        })
    }

    /// The run's final state.
    #[doc(hidden)]
    pub fn state(&self) -> &State {
        &self.commits.last().expect("a run has its start").1
    }

    /// Its events, each with its `type` and its own fields as `gatefold log --json` prints them.
    pub fn log(&self) -> Vec<serde_json::Value> {
        self.events().map(|event| serde_json::json!(event.fact)).collect()
    }

    /// Whether the run completed successfully.
    pub fn is_completed(&self) -> bool {
        self.state().stage == gatefold_core::Stage::Ended(gatefold_core::RunEnd::Completed)
    }

    /// Each outcome of the phase with this path, such as `loop/review`. The outcomes of individual items are
    /// left out.
    #[track_caller]
    pub fn outcomes(&self, path: &str) -> Vec<&str> {
        super::check_path(&self.subject.workflow, path);
        let outcomes = self.events().filter_map(|event| match &event.fact {
            Fact::Decided(Decision::OutcomeReached { at, outcome }) if !at.is_item() && at.path() == path => {
                Some(outcome.name.as_str())
            }
            _ => None,
        });
        outcomes.collect()
    }
}

impl fmt::Debug for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "a run of {:?}", self.subject)?;
        (1..)
            .zip(&self.steps)
            .try_for_each(|(number, step)| writeln!(f, "{number:>4}. {step}"))
    }
}

struct Player<'w> {
    world: World<'w>,
    position: Position,
    now: Time,
    is_meddled: bool,
    trial: Trial,
}

impl Player<'_> {
    fn play(&mut self, mut choices: &[u8]) -> Result<(), String> {
        self.make(self.world.start())?;
        for _ in 0..MOST_MOVES {
            let state = &self.position.run.state;
            let next = match (self.world.forced(&self.position), state.stage) {
                (Some(only), _) => only,
                (_, Stage::Ended(_)) => break,
                (_, Stage::Ready) => Move::new(
                    &state.latest,
                    Happening::GoesOn,
                    Observation::EndRequested { tree: None },
                ),
                _ => match choices.split_off_first() {
                    Some(choice) => self.choose(*choice)?,
                    None => break,
                },
            };
            self.make(next)?;
        }
        Ok(())
    }

    fn choose(&mut self, choice: u8) -> Result<Move, String> {
        let mut moves = self.world.possible(&self.position);
        let unusual = if UNUSUAL.contains(&choice) {
            self.unusual()
        } else {
            Vec::new()
        };
        let is_failure = |next: &Move| {
            matches!(
                next.observation,
                Some(Observation::CallEnded {
                    ending: Ending::Failed { .. },
                    ..
                })
            )
        };
        if moves.is_empty() {
            return Err(format!("{ENDS}: nothing can happen next"));
        } else if ORDINARY.contains(&choice) {
            moves.truncate(1);
        } else if WITHOUT_FAILURE.contains(&choice) {
            moves.retain(|next| !is_failure(next));
        } else if !unusual.is_empty() {
            moves = unusual;
            self.is_meddled |= self.trial.subject.meddled;
        }
        Ok(moves.swap_remove(usize::from(choice) % moves.len()))
    }

    /// The moves that a check does not try.
    fn unusual(&self) -> Vec<Move> {
        let state = &self.position.run.state;
        let failures = [
            (Happening::RateLimited, Failure::RateLimited { until: None }),
            (Happening::Fails, Failure::Killed),
            (Happening::Interrupted, Failure::NeverStarted),
        ];
        let mut moves = Vec::new();
        for attempt in state.calls() {
            moves.extend(failures.clone().map(|(happening, failure)| {
                let ending = Ending::Failed {
                    failure,
                    detail: Hash::default(),
                };
                Move::ending(&self.position, &attempt, (happening, ending), false)
            }));
        }
        let possible = self.world.possible(&self.position);
        moves.extend(
            possible
                .iter()
                .filter_map(|next| next.after_edit(&self.position))
                .take(1),
        );
        if !self.trial.subject.meddled {
            return moves;
        }
        for (id, wait) in &state.waits {
            let mode = self.world.workflow.mode(&state.scopes[&wait.at.scope()].mode);
            let routes = mode
                .zip(self.world.workflow.phase(state, &wait.at))
                .into_iter()
                .flat_map(|(mode, phase)| mode.routes(phase));
            moves.extend(routes.map(|(name, _)| {
                Move::response(
                    &wait.at,
                    *id,
                    (
                        Happening::Settled(name.into()),
                        Response::Settle { outcome: name.into() },
                    ),
                )
            }));
        }
        let cancel = Observation::CancelRequested {
            by: "a person".into(),
        };
        moves.extend([
            Move::edit(state.focus()),
            Move::new(state.focus(), Happening::Cancelled, cancel),
        ]);
        moves
    }

    fn make(&mut self, next: Move) -> Result<(), String> {
        self.now = self.now.max(next.due);
        // Make the preamble a move of its own, so that its event gets into the trial's log.
        if let Some(preamble) = next.preamble(&self.position) {
            self.make(Move::new(&next.at, Happening::GoesOn, preamble))?;
        }
        let seen = match self.world.make(&mut self.position, &next, self.now) {
            Ok(seen) => seen,
            Err(Refusal::DeadlinePassed(_) | Refusal::UnknownOutcome { .. } | Refusal::Cancelling) => {
                return Ok(());
            }
            Err(refusal) => return Err(format!("the machine refuses `{}`: {refusal}", next.step())),
        };
        if next.happening != Happening::GoesOn {
            self.trial.steps.push(next.step());
        }
        if self.trial.breach.is_none() && !self.is_meddled {
            self.trial.breach = seen.breach;
        }
        if !seen.events.is_empty() {
            self.trial
                .commits
                .push((seen.events, self.position.run.state.clone()));
        }
        Ok(())
    }
}
