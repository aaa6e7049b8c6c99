//! The web page: served by `ui`, or written with one run inside it by `export --html`.

mod guard;
mod server;

use gatefold_core::{Hash, RunId};
use gatefold_project::Result;
use gatefold_project::context::Project;
use gatefold_project::views::page::Views;
use serde_json::{Value, json};
pub(crate) use server::Server;

macro_rules! files {
    ($($name:literal)*) => { [$(include_str!(concat!("../../web/", $name))),*] };
}

const STYLES: &[&str] = &files!["base.css" "lists.css" "review.css" "timeline.css"];
/// The page's scripts, in dependency order.
const MODULES: &[&str] = &files![
    "dom.js" "address.js" "source.js" "forms.js" "text.js" "comments.js" "diff.js" "waits.js" "evidence.js" "artifacts.js"
    "review.js" "picture.js" "timeline.js" "items.js" "tasks.js" "cost.js" "actions.js" "run.js" "runs.js" "main.js"
];

/// A self-contained page with the run, its texts, and the diffs that this repository still has.
pub(crate) async fn standalone(project: &Project, id: &RunId) -> Result<String> {
    Ok(html(
        &json!({ "run": id, "views": Views::all(project, id).await? }),
    ))
}

/// `embedded` is null for a page that asks a server.
fn html(embedded: &Value) -> String {
    // One script, since a page in a file cannot import another.
    let lines = MODULES
        .iter()
        .flat_map(|module| module.lines())
        .filter(|line| !line.starts_with("import "));
    let script: String = lines
        .flat_map(|line| [line.strip_prefix("export ").unwrap_or(line), "\n"])
        .collect();
    let style = STYLES.concat();
    // Escape `<`, so that no text can close the script element. The nonce is the data's hash, which the data
    // cannot contain.
    let data = embedded.to_string().replace('<', "\\u003c");
    let nonce = Hash::of(data.as_bytes());
    format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; img-src data:; connect-src 'self'; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>Gatefold</title>
<style nonce="{nonce}">{style}</style>
<body>
<noscript>This page needs JavaScript.</noscript>
<script type="application/json" id="embedded">{data}</script>
<script type="module" nonce="{nonce}">{script}</script>
</html>
"#
    )
}
