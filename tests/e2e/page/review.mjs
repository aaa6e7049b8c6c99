// One run from its plan to its follow-up, decided only in the page.

import assert from "node:assert/strict";
import * as browser from "./browser.mjs";

const { page, hostile, follow, press, type, sees, stands, tab, named, note, shell, inspect } = browser;
const worktree = ".gatefold/worktrees/r";
const freshResults = () => page.locator(".result", { hasText: "about these files" });

await browser.scenario(async () => {
  await follow("Review");
  await sees(".artifact .markdown h3", "The plan");
  await sees(".artifact .markdown", hostile);
  for (const hidden of ["example.invalid/link", "example.invalid/image", "a hidden definition"]) {
    await sees(".artifact .markdown", hidden);
  }
  await inspect("plan");
  await press("Edit");
  await type("plan.md", "Do it my way.");
  await press("Go on");
  await sees(".problem", "Save or discard");
  shell(`echo "From my editor." >>${worktree}/.gatefold/runs/r/plan.md`);
  await press("Save");
  await sees(".artifact .markdown", "From my editor.");
  assert.equal(await named("textbox", "Your unsent text").inputValue(), "Do it my way.");
  await press("Discard it");
  await press("Edit");
  await type("plan.md", "Do it my way.");
  await press("Save");
  await sees(".artifact .markdown", "Do it my way.");
  await press("Go on");

  await sees(".wait", "asks for approval");
  assert.match(note("prompt-build-1"), /Do it my way/);
  await freshResults().nth(1).waitFor();
  await sees(".wait", hostile);
  await sees(".file.protected", "check.sh");
  await sees(".file summary", '<img src=x onerror="pwned=1">.txt');
  await sees(".line.added", hostile);
  await sees(".line", "<U+202E>");
  await sees(".token-keyword", "def");
  await page.locator(".result summary", { hasText: "review" }).click();
  await sees(".result .markdown", hostile);
  await press("Reject");
  await sees(".problem", "a rejection needs a reason");
  await press("Add a comment to line 2", page.locator(".file", { hasText: "src/greet.py" }));
  await type("Comment on line 2", `Say hello. ${hostile}`);
  await page.reload();
  await sees(".drafts", hostile);
  await inspect("review");
  await press("Reject");
  await press("Show the latest");
  assert.match(note("prompt-build-2"), /src\/greet.py, line 2:\n> +return 1\nSay hello/);
  await sees(".wait", "asks for approval");
  await freshResults().nth(1).waitFor();
  await sees(".result .stale", "about other files");

  await named("combobox", "Which part of the change").selectOption("Since the last decision");
  await sees(".line.removed", "return 1");
  assert.equal(await page.locator(".file").count(), 1);
  await page.goBack();
  await sees(".total", "3 files");

  shell(`echo unseen >${worktree}/unseen.txt`);
  await press("Approve");
  await sees(".problem", "the files have changed since the page showed them");
  await press("Show the latest");
  await follow("See the edits");
  await sees(".line.added", "unseen");
  shell(`rm ${worktree}/unseen.txt`);
  await tab("Review");
  await page.getByText("See the edits").waitFor({ state: "detached" });
  await type("A remark, or your reason for rejecting", "fine by me");
  await press("Approve");
  await press("Approve these changes");
  await stands("completed", "passed");
  assert.ok(await page.evaluate(() => document.activeElement.closest(".review")));
  await inspect("ended");

  const { reported_cost_usd: cost } = JSON.parse(shell('"$GATEFOLD" status r --json')).usage;
  assert.ok(cost === 0.1235 && shell('"$GATEFOLD" status r').includes("$0.1235"));
  await sees("dd", "$0.1235");
  await tab("Cost");
  await named("row", /^build.*\$0\.0494 2/).waitFor();
  await inspect("cost");
  await tab("Timeline");
  await page.locator(".timeline a", { hasText: "line 2 of the reply" }).first().click();
  await sees(".read", "VERDICT: clean");
  await inspect("timeline");
  await page.keyboard.press("ArrowLeft");
  await page.keyboard.press("ArrowUp");
  await sees(".panel h3", "Prompt");
  await sees('[data-phase="review"][data-tone=running]', "at work");
  await tab("Artifacts");
  await sees(".artifact", "Do it my way.");
  await inspect("artifacts");

  await press("Summary");
  await sees("dialog", "## Goal");
  await press("Copy");
  await sees("dialog", "Copied.");
  assert.equal(
    await page.evaluate(() => navigator.clipboard.readText()),
    `${shell('"$GATEFOLD" summary r').trimEnd()}\n`,
  );
  await page.keyboard.press("Escape");
  await tab("Review");
  await press("Apply to my files");
  await sees(".notice", "greet.py");
  await type("A branch for the change", "shipped");
  await press("Commit");
  await sees(".notice", "on the branch shipped");
  await press("Add a comment to line 1", page.locator(".file", { hasText: "src/greet.py" }));
  await type("Comment on line 1", "Add a docstring.");
  await press("Follow up");
  await sees(".title", "follows r");
  await sees(".goal", "Add a docstring.");
  await tab("Review");
  await sees(".wait", "asks for approval");
});
