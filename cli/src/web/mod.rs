//! The web page: served by `ui`, or written with one run inside it by `export --html`.

mod guard;
mod server;

use std::collections::BTreeMap;

use gatefold_core::{Hash, RunId};
use gatefold_project::Result;
use gatefold_project::context::Project;
use gatefold_project::views::page;
use gatefold_project::views::page::PageView;
use gatefold_project::views::status::StatusView;
use serde_json::{Value, json};
pub(crate) use server::Server;

const STYLE: &str = include_str!("../../web/style.css");
/// The page's scripts, in dependency order.
const MODULES: [&str; 8] = [
    include_str!("../../web/dom.js"),
    include_str!("../../web/source.js"),
    include_str!("../../web/moment.js"),
    include_str!("../../web/picture.js"),
    include_str!("../../web/panels.js"),
    include_str!("../../web/waits.js"),
    include_str!("../../web/run.js"),
    include_str!("../../web/main.js"),
];

/// A self-contained page with the run, its texts, and the diffs that this repository still has.
pub(crate) async fn standalone(project: &Project, id: &RunId) -> Result<String> {
    let run = project.engine.load(id).await?;
    let mut view = PageView::of(project, id, 0).await?;
    view.summary = StatusView::from_log(project, &run).await?;
    let mut texts = BTreeMap::new();
    let mut diffs = BTreeMap::new();
    for step in &view.steps {
        if let Some(hash) = step.text.filter(|hash| !texts.contains_key(hash)) {
            texts.insert(hash, project.text(id, hash).await?);
        }
    }
    for (from, to) in view
        .steps
        .iter()
        .flat_map(|step| &step.change)
        .chain(&view.change)
    {
        if let Ok(diff) = page::diff(project, id, from, to).await {
            diffs.insert(format!("{from}/{to}"), diff);
        }
    }
    Ok(html(&json!({ "view": view, "texts": texts, "diffs": diffs })))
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
<style nonce="{nonce}">{STYLE}</style>
<body>
<noscript>This page needs JavaScript.</noscript>
<script type="application/json" id="embedded">{data}</script>
<script type="module" nonce="{nonce}">{script}</script>
</html>
"#
    )
}
