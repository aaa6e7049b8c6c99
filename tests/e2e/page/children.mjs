// A backlog, the best of three builders, and a lead's tasks.

import assert from "node:assert/strict";
import * as browser from "./browser.mjs";

const { page, hostile, follow, press, type, sees, stands, named, open, tab, shell, inspect } = browser;
const inColumn = (title, text) => sees(`.board [aria-label="${title}"] .item`, text);
const card = (id) => page.locator(".item", { has: named("link", id) });

await browser.scenario(async () => {
  await open("/runs/r");
  await inColumn("Needs you", "never");
  await inColumn("To do", "after never");
  await inColumn("Done", hostile);
  await press("Add a task");
  await type("The task", "slow: Take your time");
  await press("Add");
  await inColumn("Merge queue", "merging");
  await inspect("board");
  shell('touch "$NOTES/release"');
  await inColumn("Done", "Take your time");
  await follow("never");
  await sees("h2.item", "The files of never");
  await sees(".file", "never.txt");
  await sees(".result [data-tone=failed]", "fail");
  await inspect("item");
  await press("Add a comment to line 1");
  await type("Comment on line 1", "Try harder.");
  await press("Allow one more round");
  await sees(".wait", "3 rounds");
  assert.match(browser.note("prompt-tasks-build-3"), /Only for never: never.txt, line 1:\n> 2\nTry harder/);
  await page.goBack();
  await press("Drop", card("never"));
  await press("Drop it");
  await inColumn("Not done", "docs");
  await page.waitForFunction(() => !/running|waiting|queued|interrupted|ready/.test(document.title));
  await tab("Review");
  await sees(".total", "2 files");

  await open("/runs/best/items");
  await stands("completed", "passed");
  for (const [number, state] of Object.entries({ 1: "passed", 2: "failed", 3: "taken" })) {
    await sees(`.candidate:has(.file:has-text("${number}.txt")) .item`, state);
  }
  await inspect("candidates");

  await open("/runs/team/tasks");
  await sees(".rows .nested", "reader");
  await sees(".rows", hostile.slice(0, 40));
  await inspect("tasks");
  await page.locator(".rows .nested").click();
  await sees(".panel", "reader");
  assert.match(page.url(), /timeline\?event=/);
});
