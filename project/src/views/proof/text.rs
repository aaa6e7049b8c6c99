//! A proof as the terminal shows it.

use super::{Evidence, Proof};
use crate::text::{list_paths, truncate};

impl Proof {
    pub fn to_text(&self) -> String {
        let record = if self.authentic {
            "consistent and authentic"
        } else {
            "consistent, but no allowed signer vouches for it"
        };
        let mut text = format!(
            "The files of commit {:.12} have passed. The record is {record}.",
            self.commit
        );
        for run in &self.runs {
            text += &format!(
                "\n\nRun {} ({}), from the tree {:.12}:",
                run.run,
                truncate(&run.mode, 80),
                run.from
            );
            for Evidence {
                phase,
                outcome,
                command,
                by,
                ..
            } in &run.evidence
            {
                let whose = command
                    .as_ref()
                    .or(by.as_ref())
                    .map(|whose| format!(": {}", truncate(whose, 100)));
                text += &format!(
                    "\n  evidence   {} gave `{outcome}`{}",
                    truncate(phase, 100),
                    whose.unwrap_or_default()
                );
            }
            for Evidence { phase, outcome, .. } in &run.earlier {
                text += &format!(
                    "\n  earlier    {} gave `{outcome}` on other files, and has not judged these",
                    truncate(phase, 100)
                );
            }
            for phase in &run.unanswered {
                text += &format!(
                    "\n  earlier    {} objected to other files in an earlier run, and has not judged these",
                    truncate(phase, 100)
                );
            }
            if !run.checked_alone {
                text +=
                    "\n  checked    beside the ignored files of the run's checkout, and not in a fresh clone";
            }
            if !run.left_out.is_empty() {
                text += &format!("\n  also saw   {}", list_paths(&run.left_out));
            }
            if run.overrides > 0 {
                text += &format!("\n  overrides  {}, which `summary` lists", run.overrides);
            }
            text.extend(
                run.sandbox
                    .summary()
                    .map(|summary| format!("\n  sandbox    {summary}")),
            );
            text += &run.signatures.to_text();
        }
        let policy = if self.has_policy {
            "\nThe project's policy is met."
        } else {
            ""
        };
        match &self.base {
            Some(base) => format!("{text}\n\nThat accounts for every change since {base}.{policy}"),
            None if self.has_policy => format!("{text}\n{policy}"),
            None => format!(
                "{text}\n\nNo policy was found on a base branch, so earlier commits were not looked at. --base names one."
            ),
        }
    }
}
