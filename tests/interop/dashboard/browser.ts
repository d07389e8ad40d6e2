// The dashboard's pages in Chromium. `SCREENSHOTS=DIR` also saves each page, in light and in dark.

import { join } from "node:path";
import { after, type TestContext } from "node:test";
import type { BrowserContextOptions, Page } from "playwright-core";
import { launch } from "../support/browser.ts";
import { eventually } from "../support/process.ts";

export const TABS = ["Overview", "Activity", "Tools", "Groups", "Skills", "View as", "Withheld"];
export const PHONE = { width: 390, height: 800 };

const browser = await launch();
after(() => browser.close());

export const card = (page: Page, title: string) =>
  page.locator(".card", { has: page.getByRole("heading", { name: title, exact: true }) });
export const rows = (page: Page, title: string) => card(page, title).locator("tbody tr");
export const until = (page: Page, title: string, count: number) =>
  eventually(`${count} rows in ${title}`, async () => (await rows(page, title).count()) === count);
export const banner = (page: Page, text: RegExp) => page.locator("#banner").getByText(text);

/** `faults` collects script errors, breaches of the content security policy, and requests to other sites. */
export async function open(t: TestContext, url: string, options: BrowserContextOptions = {}) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 800 }, ...options });
  t.after(() => page.close());
  const faults: string[] = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
  page.on("request", (request) => request.url().startsWith(new URL(url).origin) || faults.push(request.url()));
  await page.goto(url);
  return { page, faults };
}

export async function visit(page: Page, title: string) {
  await page.getByRole("navigation").getByRole("link", { name: title }).click();
  const heading = { Overview: "Upstreams", Activity: "By tool", "View as": "This view" }[title] ?? title;
  await page.getByRole("heading", { name: heading, exact: true }).waitFor();
}

/** Searches one of the pickers of View as, and clicks the first match. */
export async function pick(page: Page, picker: string, text: string) {
  await page.getByRole("combobox", { name: picker }).fill(text);
  await page.getByRole("option").first().click();
}

export async function shoot(page: Page, name: string) {
  const folder = process.env.SCREENSHOTS;
  if (!folder) return;
  for (const colorScheme of ["dark", "light"] as const) {
    await page.emulateMedia({ colorScheme });
    await page.screenshot({ path: join(folder, `${name}-${colorScheme}.png`) });
  }
}
