// The file that `export --html` has written of the run in review.mjs.

import assert from "node:assert/strict";
import { hostile, inspect, named, page, scenario, sees, stands, tab } from "./browser.mjs";

await scenario(async () => {
  await stands("completed", "passed");
  await sees(".line.added", hostile);
  await sees(".result", "about these files");
  await named("combobox", "Which part of the change").selectOption("build, round 2");
  await sees(".line.removed", "return 1");
  assert.equal(await page.locator("textarea, button.gutter").count(), 0);
  await inspect("copy");
  await tab("Timeline");
  await page.locator(".timeline a", { hasText: "replied" }).nth(1).click();
  await sees(".panel .markdown", hostile);
  await sees(".panel .file", "greet.py");
  await sees('[data-phase="sign-off"][data-tone=idle]', "sign-off");
  await tab("Cost");
  await sees(".figures", "$0.1235");
});
