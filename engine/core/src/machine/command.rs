//! A `run` phase: the exit status is the verdict.

use super::flow::Finding;
use super::{Here, Machine};
use crate::{Cause, Hash, Kind, Tree, outcome};

impl<'a> Machine<'a> {
    pub(super) fn exited(&mut self, here: &Here<'a>, status: i32, output: Hash, tree: Option<Tree>) {
        let Kind::Run { exits, .. } = &here.phase.kind else { return };
        let usual = if status == 0 { outcome::PASS } else { outcome::FAIL };
        let name = exits.get(&status).map_or(usual, String::as_str);
        self.conclude(here, Finding::new(name, Cause::Exit { status }).text(Some(output)).on(tree));
    }
}
