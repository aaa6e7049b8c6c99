// Several runs in the morning: what each looks like, and getting each going again.

import assert from "node:assert/strict";
import * as browser from "./browser.mjs";

const { page, hostile, follow, press, type, sees, stands, named, open, focused, inspect } = browser;
const listed = (run, word, tone) => sees(`.runs > div:has(.name:text-is("${run}")) [data-tone=${tone}]`, word);
const countIs = (count) => page.waitForFunction((n) => document.querySelectorAll(".runs > div").length === n, count);

await browser.scenario(async () => {
  await listed("rejected", "rejected", "failed");
  await listed("critic", "NEEDS_WORK", "failed");
  await sees(".inbox .excerpt", hostile);
  await sees(".inbox .clipped", hostile);
  await sees(".inbox .warning", "DEPLOY_KEY");
  await inspect("inbox");

  await named("textbox", "Your answer").focus();
  await page.keyboard.type("blue");
  await press("Allow one more round");
  await listed("rounds", "completed", "passed");
  await named("textbox", "Your answer").focus();
  await page.keyboard.press("Tab");
  assert.equal(await page.evaluate(() => getComputedStyle(document.activeElement).outlineStyle), "solid");
  await page.keyboard.press("Enter");
  await listed("question", "completed", "passed");
  await named("textbox", "Your answer").waitFor({ state: "detached" });
  assert.ok(await page.evaluate(() => document.activeElement.closest(".inbox")));
  await type("How much more", "lots");
  await press("Raise the budget");
  await sees(".problem", "usd=5");
  await type("How much more", "usd=5");
  await press("Raise the budget");
  await listed("budget", "completed", "passed");

  await follow("Not done");
  await countIs(2);
  await named("searchbox", "Search ids, goals and modes").fill("PRICES critic");
  await countIs(1);
  await open("/runs/critic/timeline");
  await stands("NEEDS_WORK", "failed");
  await page.goBack();
  await countIs(1);
  assert.equal(await named("searchbox", "Search ids, goals and modes").inputValue(), "PRICES critic");

  await open("/runs/secret");
  await sees(".warning", "start gatefold ui in a shell that has that variable");
  await press("Approve");
  await sees(".notice", "It is recorded, but the run cannot go on");

  await open("/runs/paused");
  await named("link", "Timeline").focus();
  await page.keyboard.press("Enter");
  await sees(".timeline", "waits for a person");
  assert.equal(await focused(), "Timeline");
  await press("Tell the agents");
  await page.keyboard.type("Mind the cache.");
  await inspect("dialog");
  await press("Send");
  await sees(".timeline", "Mind the cache.");
  assert.equal(await focused(), "Tell the agents");
  await press("Cancel run");
  await press("Cancel it");
  await stands("cancelled", "idle");
});
