// The frame of the page, and going from one address to another.

import { currentAddress, runAddress } from "./address.js";
import { fill, html, link } from "./dom.js";
import { notice, unsent } from "./forms.js";
import { showRun } from "./run.js";
import { showRuns } from "./runs.js";
import { embedded } from "./source.js";

const main = html("main", "", [], { tabindex: -1 });
/** @type {{ run: string | null, leaving: AbortController, update: () => unknown } | undefined} */
let visit;

function navigate() {
  if (embedded && currentAddress().run !== embedded.run) history.replaceState(null, "", runAddress(embedded.run));
  const { run } = currentAddress();
  if (visit?.run === run) return visit.update();
  if (visit) main.focus({ preventScroll: true });
  if (notice.dataset.run !== run) fill(notice, []);
  visit?.leaving.abort();
  document.querySelector("dialog")?.close();
  const leaving = new AbortController();
  main.className = run ? "run" : "";
  visit = { run, leaving, update: run ? showRun(main, run, leaving.signal) : showRuns(main, leaving.signal) };
}

const beside = embedded ? html("span", "quiet", ["A copy that can only be read"]) : link("#/", ["Inbox and runs"]);
document.body.append(html("header", "", [html("span", "brand", ["Gatefold"]), beside]), unsent, main, notice);
addEventListener("hashchange", navigate);
addEventListener("keydown", ({ key }) => key === "Escape" && fill(notice, []));
addEventListener(
  "beforeunload",
  (leave) => document.querySelector("[data-typed], .unsent > *") && leave.preventDefault(),
);
navigate();
