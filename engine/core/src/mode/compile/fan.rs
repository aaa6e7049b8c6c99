//! Compiling the fan-out keys, and checking what the parts may do.

use std::collections::BTreeSet;

use super::Compiler;
use crate::Tools;
use crate::mode::phase::{FanOut, FileAccess, ItemBudget};
use crate::mode::{Cap, Kind, Over, Phase};
use crate::spec::problem::{Problem, Under};
use crate::spec::{InputType, PhaseSpec};

const DEFAULT_CONCURRENCY: u32 = 8;

impl FileAccess {
    pub(super) fn with(self, other: Self) -> Self {
        Self {
            writes: self.writes || other.writes,
            has_read_only_call: self.has_read_only_call || other.has_read_only_call,
            needs_tree: self.needs_tree || other.needs_tree,
            commits: self.commits || other.commits,
            merges: self.merges || other.merges,
            cannot_land: self.cannot_land || other.cannot_land,
        }
    }

    pub(super) fn uses_branch(self) -> bool {
        self.commits || self.merges || self.cannot_land
    }

    pub(super) fn of<'p>(phases: impl IntoIterator<Item = &'p Phase> + Clone) -> Self {
        let has_merge = phases
            .clone()
            .into_iter()
            .any(|phase| matches!(phase.kind, Kind::Merge));
        phases.into_iter().fold(Self::default(), |sum, phase| {
            let commits = phase.commit.is_some();
            let requires = !phase.requires.is_empty();
            sum.with(phase.file_access).with(Self {
                writes: commits,
                has_read_only_call: false,
                needs_tree: commits || requires,
                commits,
                merges: false,
                cannot_land: commits && !has_merge,
            })
        })
    }
}

/// Sets the phase's `fan` and `file_access`. Its branches have been compiled.
pub(super) fn compile(compiler: &mut Compiler, spec: &PhaseSpec, phase: &mut Phase) -> Result<(), Problem> {
    let names: Vec<String> = spec.branches().iter().map(|branch| branch.name.clone()).collect();
    let over = match (&spec.for_each, &spec.copies, &spec.parallel) {
        (None, None, None) => None,
        (Some(list), None, None) => Some(Over::Items(compiler.json_expression(list).under("for_each")?)),
        (None, Some(copies), None) => Some(Over::Copies(compiler.cap(copies).under("copies")?)),
        (None, None, Some(_)) => Some(Over::Branches(names.clone())),
        _ => {
            let message = "a phase takes only one of `parallel`, `for_each` and `copies`";
            let help = "nest a mode that has the other";
            return Err(Problem::new(message, help).under(if spec.copies.is_some() {
                "copies"
            } else {
                "for_each"
            }));
        }
    };
    let branches: Vec<&Phase> = names.iter().map(|name| &compiler.branches[name]).collect();
    phase.file_access = match &phase.kind {
        Kind::Mode { key, .. } => FileAccess::of(&compiler.inner_modes[key].phases),
        Kind::Parallel => FileAccess::of(branches.iter().copied()),
        Kind::Merge | Kind::Take { .. } if over.is_some() => {
            return Err(Problem::new(
                "a merge cannot be repeated for each part",
                "nest a mode that has it",
            )
            .under("name"));
        }
        Kind::Merge | Kind::Take { .. } => FileAccess {
            writes: true,
            merges: matches!(phase.kind, Kind::Merge),
            ..FileAccess::default()
        },
        _ => FileAccess {
            writes: phase.writes(),
            has_read_only_call: phase.tools.is_some_and(|tools| tools != Tools::Write),
            ..FileAccess::default()
        },
    };
    phase.file_access = compiler.access_with_spawns(phase).unwrap_or(phase.file_access);
    let Some(over) = over else {
        let stray = spec.keys().find(|key| {
            [
                "concurrency",
                "shared_tree",
                "worktree",
                "dependencies",
                "item_budget",
            ]
            .contains(key)
        });
        let help = "add `parallel`, `for_each` or `copies`, or remove it";
        return stray.map_or(Ok(()), |key| {
            Err(Problem::new(format!("`{key}` is for a phase with parts"), help).under(key))
        });
    };
    let concurrency = spec
        .concurrency
        .as_ref()
        .map(|cap| compiler.cap(cap))
        .transpose()
        .under("concurrency")?;
    let fan = FanOut {
        over,
        concurrency: concurrency.unwrap_or(Cap::Fixed(DEFAULT_CONCURRENCY)),
        shared_tree: spec.shared_tree == Some(true),
        dependencies: spec.dependencies == Some(true),
        lands: phase.worktree && phase.file_access.merges,
        item_budget: item_budget(compiler, spec.item_budget.as_deref()).under("item_budget")?,
    };
    if phase.worktree {
        check_worktrees(&fan, phase)?;
        // The files around the parts change only when what they have landed is brought in.
        phase.file_access = FileAccess {
            writes: fan.lands,
            cannot_land: fan.lands,
            ..FileAccess::default()
        };
    } else if let Some(key) = spec
        .keys()
        .find(|key| ["dependencies", "item_budget"].contains(key))
    {
        return Err(Problem::new(
            format!("`{key}` is for parts that have worktrees"),
            "add `worktree = true`",
        )
        .under(key));
    } else {
        check_sharing(&fan, phase, &branches)?;
        phase.file_access.cannot_land |= phase.file_access.commits;
    }
    phase.fan = Some(fan);
    Ok(())
}

fn item_budget(compiler: &Compiler, written: Option<&str>) -> Result<ItemBudget, Problem> {
    let Some(written) = written else {
        return Ok(ItemBudget::Fixed(crate::Budget::default()));
    };
    match compiler.spec.inputs.get(written) {
        Some(input) if input.kind() == InputType::String => Ok(ItemBudget::Input(written.to_owned())),
        _ => written
            .parse()
            .map(ItemBudget::Fixed)
            .map_err(|message: String| Problem::new(message, "write amounts, or the name of a string input")),
    }
}

fn check_worktrees(fan: &FanOut, phase: &Phase) -> Result<(), Problem> {
    let (message, help) = if matches!(fan.over, Over::Branches(_)) {
        (
            "only items and copies can have worktrees",
            "use `for_each` or `copies`",
        )
    } else if fan.shared_tree {
        (
            "parts cannot both share a tree and have their own",
            "remove `shared_tree`",
        )
    } else if phase.file_access.cannot_land {
        (
            "a part can commit from its worktree only after a merge",
            "put a `merge` phase in the mode that has `commit`, and no fan-out that commits",
        )
    } else if fan.dependencies && !matches!(fan.over, Over::Items(_)) {
        (
            "copies cannot wait for each other",
            "use `for_each`, or remove `dependencies`",
        )
    } else if fan.dependencies && phase.file_access.writes && !(fan.lands && phase.file_access.commits) {
        (
            "an item would begin without the changes that it has waited for",
            "nest a mode that has `merge` and `commit`",
        )
    } else {
        return Ok(());
    };
    Err(Problem::new(message, help).under("worktree"))
}

fn check_sharing(fan: &FanOut, phase: &Phase, branches: &[&Phase]) -> Result<(), Problem> {
    if fan.shared_tree && (phase.file_access.needs_tree || phase.commit.is_some()) {
        let message = "in a shared tree no verdict holds for any one tree, so `requires` and `commit` cannot work there";
        return Err(Problem::new(
            message,
            "judge the work in a later phase, or use `concurrency = 1`",
        )
        .under("shared_tree"));
    }
    if matches!(fan.concurrency, Cap::Fixed(1)) {
        return Ok(());
    }
    let mut conversations = BTreeSet::new();
    if let Some(name) = branches
        .iter()
        .flat_map(|branch| &branch.conversation)
        .find(|name| !conversations.insert(*name))
    {
        return Err(Problem::new(
            format!("two branches would speak in `{name}` at once"),
            "give each its own",
        )
        .under("parallel"));
    }
    let file_users = branches
        .iter()
        .filter(|branch| branch.file_access.writes || branch.file_access.has_read_only_call)
        .count();
    if phase.file_access.writes && !fan.shared_tree && (branches.is_empty() || file_users > 1) {
        let message = format!(
            "a part of `{}` would write to the files while another works on them",
            phase.name
        );
        let help = "set `tools = \"read\"`, `concurrency = 1`, or `shared_tree = true` if that is meant";
        return Err(Problem::new(message, help).under("name"));
    }
    Ok(())
}

/// Refuses keys that belong on the enclosing `parallel`, which is routed and guarded as a whole.
pub(super) fn check_branch(spec: &PhaseSpec) -> Result<(), Problem> {
    match spec.keys().find(|key| {
        [
            "on",
            "routed",
            "requires",
            "commit",
            "parallel",
            "free_order",
            "merge",
            "take",
            "install",
            "revision",
        ]
        .contains(key)
    }) {
        Some(key) => Err(Problem::new(
            format!("a branch cannot have `{key}`"),
            "put it on the phase with `parallel`, or nest a mode",
        )
        .under(key)),
        None => Ok(()),
    }
}
