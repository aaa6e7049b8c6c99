// What the scenarios share: Chromium with the page open. Their arguments are the tools' folder and the address.
// With SCREENSHOTS set to a folder, each view is saved there: wide, dark and narrow.

import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";

export const [tools, address] = process.argv.slice(2);
const { chromium } = createRequire(`${tools}/`)("playwright-core");
const executablePath = process.env.PATH.split(":")
  .map((folder) => `${folder}/chromium`)
  .find(existsSync);
const WIDE = { width: 1440, height: 900 };
const browser = await chromium.launch({ executablePath });
export const page = await browser.newPage({ viewport: WIDE, permissions: ["clipboard-read", "clipboard-write"] });
page.setDefaultTimeout(Number(process.env.PATIENCE ?? 90_000));

const mishaps = [];
page.on("pageerror", (error) => mishaps.push(error.message));
page.on("console", (message) => /Security Policy|Trusted/.test(message.text()) && mishaps.push(message.text()));
const own = address.startsWith("file:") ? address : new URL(address).origin;
page.on("request", (request) => request.url().startsWith(own) || mishaps.push(request.url()));

export const shell = (code) => execSync(code, { encoding: "utf8" });
export const note = (name) => readFileSync(`${process.env.NOTES}/${name}`, "utf8");
export const hostile = note("hostile");
export const named = (role, name, within = page) => within.getByRole(role, { name, exact: typeof name === "string" });
export const press = (name, within = page) => named("button", name, within).click();
export const follow = (name, within = page) => named("link", name, within).click();
export const type = (name, text, within = page) => named("textbox", name, within).fill(text);
export const tab = (name) => follow(new RegExp(`^${name}`), named("navigation", "Views of the run"));
export const open = (path) => page.goto(`${address.split("#")[0]}#${path}`);
export const sees = (selector, text) => page.locator(selector, { hasText: text }).first().waitFor();
export const stands = (word, tone) => sees(`h1 [data-tone=${tone}]`, word);
export const focused = () => page.evaluate(() => document.activeElement.textContent);

/** Checks that nothing in the view has become markup, and that it fits a phone. */
export async function inspect(name) {
  const save = async (kind) => {
    await page.waitForFunction(() => !document.querySelector("[aria-busy]"));
    if (process.env.SCREENSHOTS) await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}-${kind}.png` });
  };
  await save("wide");
  await page.emulateMedia({ colorScheme: "dark" });
  await save("dark");
  await page.emulateMedia({ colorScheme: "light" });
  await page.setViewportSize({ width: 360, height: 1300 });
  await save("narrow");
  const found = await page.evaluate(() => ({
    width: document.documentElement.scrollWidth,
    pwned: window.pwned,
    elements: document.querySelectorAll("img, iframe, script, a:not([href^='#'])").length,
  }));
  assert.deepEqual(found, { width: 360, pwned: undefined, elements: 2 }, `${name}: ${JSON.stringify(found)}`);
  await page.setViewportSize(WIDE);
}

export async function scenario(steps) {
  try {
    await page.goto(address);
    await steps();
    assert.deepEqual(mishaps, []);
  } catch (error) {
    console.error(mishaps, (await page.locator("body").innerText()).slice(0, 3000));
    throw error;
  } finally {
    await browser.close();
  }
}
