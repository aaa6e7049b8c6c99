// A run with thousands of events, a hundred waits and a large change, and one that is live while it is read.

import assert from "node:assert/strict";
import * as browser from "./browser.mjs";

const { page, hostile, follow, press, type, sees, named, open, tab, shell, inspect } = browser;

await browser.scenario(async () => {
  await open("/runs/r/timeline");
  await follow(/earlier events$/);
  await named("link", /later events$/).waitFor();
  await named("spinbutton", "Go to event").fill("1");
  await page.keyboard.press("Enter");
  await sees(".timeline [aria-current=true]", "the goal");

  await tab("Items");
  await named("searchbox", "Search the items").fill("item-100");
  await sees(".rows", hostile);
  await inspect("items");
  await page.locator(".rows a", { hasText: "waiting" }).click();
  await sees(".wait", "About item-100");
  assert.equal(await page.locator(".waits a").count(), 100);
  await sees(".total", "501 files");
  await inspect("large");
  await type("Your answer", "yes");
  await press("Answer");
  await page.waitForFunction(() => document.querySelectorAll(".waits a").length === 99);
  await sees(".side", "is no longer open");
  assert.equal(await page.locator(".wait").count(), 0);

  await named("searchbox", "Search the files").fill("many/499");
  await follow(/^499/);
  await sees(".line.added", "file 499");
  await named("searchbox", "Search the files").fill("long");
  await follow(/^long/);
  await sees(".line.added", "line 499");
  while (!(await page.getByText("line 6000", { exact: true }).count())) {
    await page.evaluate(() => document.querySelector(".rest")?.scrollIntoView());
    await page.waitForTimeout(50);
  }

  await open("/runs/live/timeline");
  await page.locator(".timeline a", { hasText: "replied" }).first().click();
  await page.locator(".panel .markdown p").first().selectText();
  const selected = () => page.evaluate(() => [getSelection().toString(), document.activeElement.textContent]);
  const before = await selected();
  shell('touch "$NOTES/release"');
  await browser.stands("completed", "passed");
  await sees(".timeline", "the run has ended");
  assert.deepEqual(await selected(), before);
  assert.match(before[0], /first says 1/);
});
