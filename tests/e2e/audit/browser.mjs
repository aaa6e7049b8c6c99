// Uses the page in Chromium as a person would. Its arguments are the tools' folder, `live` or `copy`, and the address.

import assert from "node:assert/strict";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";

const [tools, kind, address] = process.argv.slice(2);
const { chromium } = createRequire(`${tools}/`)("playwright-core");
const hostile = readFileSync(`${process.env.NOTES}/hostile`, "utf8");
const executablePath = process.env.PATH.split(":")
  .map((folder) => `${folder}/chromium`)
  .find(existsSync);
const browser = await chromium.launch({ executablePath });
const page = await browser.newPage({ viewport: { width: 1400, height: 900 } });
page.setDefaultTimeout(60_000);
const mishaps = [];
page.on("pageerror", (error) => mishaps.push(error.message));
page.on("console", (message) => /Security Policy|Trusted/.test(message.text()) && mishaps.push(message.text()));
const isOwn = (url) => url === address || (kind === "live" && url.startsWith(new URL(address).origin));
page.on("request", (request) => isOwn(request.url()) || mishaps.push(request.url()));

const phaseIs = (phase, state) => page.locator(`[data-phase="${phase}"][data-state="${state}"]`).waitFor();
const press = (name, role = "button") => page.getByRole(role, { name, exact: true }).click();
const showsAsText = (selector, prefix = "") =>
  page
    .locator(selector)
    .getByText(prefix + hostile, { exact: true })
    .waitFor();

await page.goto(address);
if (kind === "live") {
  await press("r", "link");
  await phaseIs("build", "running");
  writeFileSync(`${process.env.NOTES}/release`, "");
  await phaseIs("sign", "waiting");
  await showsAsText(".wait");
  await press("Reject");
  await page.getByText("a rejection needs a reason").waitFor();
  await page.getByRole("textbox").fill("fine by me");
  await press("Approve");
  await press("Resume");
  await page.getByRole("textbox", { name: "Your answer" }).fill("blue");
  await press("Answer");
  await press("Resume");
}
await page.locator("h1 [data-status=completed]").waitFor();
await phaseIs("publish", "completed");
assert.equal(await page.locator(".edge.taken").count(), 3);
await press("Artifacts", "tab");
await showsAsText(".panel");
await press("Changes", "tab");
await showsAsText(".panel", "+");
await press("Cost", "tab");
await page.getByRole("row", { name: /^build.* 1 .* unknown$/ }).waitFor();

await press("Event", "tab");
await page.locator(".timeline").getByText("replied after").click();
await showsAsText(".panel");
await phaseIs("sign", "idle");
await page.keyboard.press("ArrowLeft");
await page.locator(".panel").getByText("Prompt").waitFor();
await phaseIs("build", "running");

await page.setViewportSize({ width: 360, height: 700 });
assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
assert.deepEqual(await page.evaluate(() => [window.pwned, document.images.length, document.scripts.length]), [
  undefined,
  0,
  2,
]);
assert.deepEqual(mishaps, []);
await browser.close();
