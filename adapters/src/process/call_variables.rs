//! The `GATEFOLD_` variables that tell a call what it is for.

use std::ffi::OsString;
use std::fs;
use std::path::Path;

use gatefold::{Action, Call};
use gatefold_core::{Tree, variable_name};

use super::CALL_VARIABLE;
use crate::RunWorkspace;
use crate::error::{At, Result};
use crate::spool::Spool;
use crate::variables::{PASS_VARIABLE, RUN_VARIABLE};

const INPUT_PREFIX: &str = "GATEFOLD_INPUT_";
const INPUT_FILE_PREFIX: &str = "GATEFOLD_FILE_";
const ITEM_VARIABLES: [&str; 2] = ["GATEFOLD_ITEM_VALUE", "GATEFOLD_ITEM_FILE"];
const GOAL_VARIABLES: [&str; 2] = ["GATEFOLD_GOAL", "GATEFOLD_GOAL_FILE"];
/// Linux refuses to start a program with a variable of 128 KiB.
const VARIABLE_BYTES: usize = 100 << 10;

pub(super) fn is_input(name: &OsString) -> bool {
    let mut prefixes = [INPUT_PREFIX, INPUT_FILE_PREFIX]
        .into_iter()
        .chain(ITEM_VARIABLES)
        .chain(GOAL_VARIABLES);
    prefixes.any(|prefix| name.to_string_lossy().starts_with(prefix))
}

/// `program` is the `gatefold` that serves the call's tools.
pub(super) fn of(
    call: &Call,
    workspace: &RunWorkspace,
    spool: &Spool,
    program: &Path,
) -> Result<Vec<(String, String)>> {
    let role = if let Action::Agent { role, .. } = &call.action {
        role.as_str()
    } else {
        ""
    };
    let fixed = [
        (RUN_VARIABLE, call.run.to_string()),
        (
            "GATEFOLD_TREE",
            if let Tree::Git(tree) = &call.tree {
                tree.clone()
            } else {
                String::new()
            },
        ),
        ("GATEFOLD_PHASE", call.attempt.at.path()),
        ("GATEFOLD_ROLE", role.to_owned()),
        (
            "GATEFOLD_ITEM",
            call.attempt.at.item().unwrap_or_default().to_owned(),
        ),
        ("GATEFOLD_ROUND", call.round.to_string()),
        ("GATEFOLD_ATTEMPT", call.attempt.attempt.to_string()),
        ("GATEFOLD_ARTIFACTS", workspace.artifacts()?.display().to_string()),
        ("GATEFOLD_IDEMPOTENCY_KEY", call.idempotency_key()),
        (CALL_VARIABLE, call.attempt.call_key(&call.run)),
    ];
    let mut variables: Vec<_> = fixed
        .into_iter()
        .map(|(name, value)| (name.to_owned(), value))
        .collect();
    variables.push((
        "GATEFOLD_TOOLS".into(),
        call.tools.map(|tools| tools.to_string()).unwrap_or_default(),
    ));
    let branch = call.branch.as_ref();
    variables.push((
        "GATEFOLD_BRANCH".into(),
        branch.map(|branch| branch.name.clone()).unwrap_or_default(),
    ));
    variables.push((
        "GATEFOLD_COMMIT".into(),
        branch.map(|branch| branch.commit.clone()).unwrap_or_default(),
    ));
    if call.workflow_tools.is_some() {
        let grants = Vec::from_iter(call.grants.iter().map(ToString::to_string)).join(" ");
        let of_role = [
            (PASS_VARIABLE, spool.issue_pass().at(&spool.0)?),
            ("GATEFOLD_PROGRAM", program.display().to_string()),
            ("GATEFOLD_GRANTS", grants),
        ];
        variables.extend(of_role.map(|(name, value)| (name.to_owned(), value)));
    }
    // An installed agent gets only its message.
    let inputs = call
        .inputs
        .iter()
        .filter(|_| call.revision.is_none())
        .map(|(name, value)| {
            let name = variable_name(name);
            (
                [INPUT_PREFIX, INPUT_FILE_PREFIX].map(|prefix| format!("{prefix}{name}")),
                value,
            )
        });
    let goal = call
        .goal
        .as_ref()
        .filter(|_| role.is_empty())
        .map(|goal| goal.as_str().to_owned());
    let goal = goal.iter().map(|goal| (GOAL_VARIABLES.map(str::to_owned), goal));
    for ([name, file_name], value) in inputs.chain(goal).chain(
        call.item
            .iter()
            .map(|item| (ITEM_VARIABLES.map(str::to_owned), item)),
    ) {
        if value.len() <= VARIABLE_BYTES && !value.contains('\0') {
            variables.push((name, value.clone()));
        } else {
            let path = spool.files().join(name);
            fs::write(&path, value).at(&path)?;
            variables.push((file_name, path.display().to_string()));
        }
    }
    Ok(variables)
}
