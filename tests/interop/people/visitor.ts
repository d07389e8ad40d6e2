// A person's browser: a phone's width, scripts off, and on the gateway's pages nothing but the keyboard.

import assert from "node:assert/strict";
import type { Browser, Locator, Page } from "playwright-core";
import type { Name, Provider } from "./providers.ts";

const WIDTH = 320;
const MOST_TABS = 30;
const MOST_PROVIDER_PAGES = 5;

export class Visitor {
  /** Every address that it has gone to, with those that only redirected. */
  history: string[] = [];
  /** Of the page that it shows. */
  status = 0;
  name: Name;
  page: Page;
  #gateway: string;
  #providers: Provider[];

  private constructor(page: Page, name: Name, gateway: string, providers: Provider[]) {
    [this.page, this.name, this.#gateway, this.#providers] = [page, name, gateway, providers];
    page.on("response", (response) => {
      if (!response.request().isNavigationRequest() || response.frame() !== page.mainFrame()) return;
      this.history.push(response.url());
      this.status = response.status();
    });
  }

  /** `name` is their account at each of the providers. */
  static async start(browser: Browser, name: Name, gateway: string, providers: Provider[]) {
    const context = await browser.newContext({ javaScriptEnabled: false, viewport: { width: WIDTH, height: 640 } });
    context.setDefaultTimeout(15_000);
    // The pages of oidc-provider name a font on the internet, and Gitea's styles take time.
    await context.route(
      (url) => url.hostname !== "127.0.0.1" || /^\/(assets|avatars)\//.test(url.pathname),
      (route) => route.abort(),
    );
    return new Visitor(await context.newPage(), name, gateway, providers);
  }

  async open(url: string | URL) {
    await this.page.goto(`${url}`);
    await this.#checkPage();
  }

  /** Presses a button or a link, and waits for the next page. */
  async press(name: string | RegExp) {
    await this.#tabTo(this.page.getByRole("button", { name }).or(this.page.getByRole("link", { name })));
    await this.#leave(() => this.page.keyboard.press("Enter"));
  }

  /** Types into the page's one field for a secret, and sends its form. */
  async paste(secret: string) {
    await this.#tabTo(this.page.locator("input[type=password]"));
    await this.page.keyboard.insertText(secret);
    await this.#leave(() => this.page.keyboard.press("Enter"));
  }

  /** Signs in and agrees for as long as a provider asks. */
  async passProvider() {
    for (let pages = 0; pages < MOST_PROVIDER_PAGES; pages++) {
      const provider = this.#providers.find(({ url }) => this.isAt(url));
      if (!provider) return;
      await this.#leave(() => provider.answer(this.page, this.name));
    }
    assert.fail(`the provider keeps asking: ${await this.text()}`);
  }

  isAt = (origin: string) => new URL(this.page.url()).origin === origin;

  text = () => this.page.innerText("body");

  /** The latest address in the history that starts like this. */
  visited(start: string): URL {
    const url = this.history.findLast((url) => url.startsWith(start));
    assert.ok(url, `${this.name} has not been at ${start}`);
    return new URL(url);
  }

  /** The gateway shows a failure, and says what to do. */
  async assertRefused(why: RegExp) {
    const text = await this.text();
    assert.ok(this.isAt(this.#gateway), `${this.page.url()} says: ${text}`);
    assert.ok(this.status >= 400 && this.status < 500, `status ${this.status}: ${text}`);
    assert.match(text, why);
    assert.match(text, /What to do next\s+\S/);
  }

  async #leave(action: () => Promise<void>) {
    await Promise.all([this.page.waitForEvent("load"), action()]);
    await this.#checkPage();
  }

  async #tabTo(target: Locator) {
    assert.equal(await target.count(), 1, `${target} at ${this.page.url()}, which says: ${await this.text()}`);
    for (let tabs = 0; tabs < MOST_TABS; tabs++) {
      if (await target.and(this.page.locator(":focus")).count()) return;
      await this.page.keyboard.press("Tab");
    }
    assert.fail(`the keyboard does not reach ${target}`);
  }

  async #checkPage() {
    if (!this.isAt(this.#gateway)) return;
    const [width, scripts] = await this.page.evaluate(() => [
      document.documentElement.scrollWidth,
      document.scripts.length,
    ]);
    assert.ok(width <= WIDTH, `${this.page.url()} is ${width} pixels wide`);
    assert.equal(scripts, 0);
  }
}
