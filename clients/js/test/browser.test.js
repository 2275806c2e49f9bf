/** The sample page and the dashboard in one headless Chromium, against a real collector. */

import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";

import { chromium } from "playwright-core";
import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";

import { playDevices } from "../demo/devices.js";
import { startServers } from "../demo/servers.js";

const PATIENTLY = { timeout: 10_000 };
const SPENT = "This visit spent epsilon 4. The collector has today's report.";
const UNSPENT = "This visit spent nothing. The collector has today's report.";
const TODAY = Date.now();
const YESTERDAY = TODAY - 86_400_000;

let folder, servers, browser;

beforeAll(async () => {
  folder = await mkdtemp(join(tmpdir(), "beam-ldp-"));
  servers = await startServers(folder);
  browser = await chromium.launch({
    executablePath: process.env.CHROMIUM ?? "/usr/bin/chromium",
    args: [
      "--disable-background-networking",
      "--no-proxy-server",
      "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ],
  });
});

afterEach(() => Promise.all(browser.contexts().map((context) => context.close())));

afterAll(async () => {
  await browser?.close();
  await servers?.stop();
  await rm(folder, { recursive: true });
});

async function accepted() {
  const metrics = await (await fetch(`${servers.collector}/metrics`)).text();
  return Number(/^beam_ldp_reports_total{outcome="accepted"} (\S+)/m.exec(metrics)[1]);
}

/** A new device. Its clock is fixed, so that midnight cannot renew its budget during a test. */
async function newProfile() {
  const profile = await browser.newContext({ locale: "fr-FR" });
  await profile.clock.setFixedTime(YESTERDAY);
  return profile;
}

async function visit(tab) {
  await tab.goto(servers.page);
  return tab.locator("#outcome:not(:empty)").textContent();
}

describe("the sample page", () => {
  test("reports once a day, whatever the reloads and tabs", async () => {
    const [before, profile] = [await accepted(), await newProfile()];
    const tab = await profile.newPage();
    expect(await visit(tab)).toBe(SPENT);
    expect(await visit(tab)).toBe(UNSPENT);
    expect(await visit(await profile.newPage())).toBe(UNSPENT);
    expect(await accepted()).toBe(before + 1);
    await profile.clock.setFixedTime(TODAY);
    expect(await visit(tab)).toBe(SPENT);
    expect(await accepted()).toBe(before + 2);
  });

  test("spends once among tabs that open together", async () => {
    const [before, profile] = [await accepted(), await newProfile()];
    const tabs = await Promise.all([1, 2, 3].map(() => profile.newPage()));
    const outcomes = await Promise.all(tabs.map(visit));
    expect(outcomes.sort()).toEqual([SPENT, UNSPENT, UNSPENT]);
    expect(await accepted()).toBe(before + 1);
  });

  test("stores a report while offline, and sends the same bytes later", async () => {
    const profile = await newProfile();
    const tab = await profile.newPage();
    await visit(tab);
    const [before, bodies] = [await accepted(), []];
    profile.on("request", (it) => it.method() === "POST" && bodies.push(it.postDataBuffer()));

    // The page itself still loads, as it would from a cache.
    await profile.route(`${servers.collector}/**`, (route) => route.abort("internetdisconnected"));
    await profile.clock.setFixedTime(TODAY);
    expect(await visit(tab)).toMatch(/spent epsilon 4. A report is stored/);
    expect(await visit(tab)).toMatch(/spent nothing. A report is stored/);
    expect(await accepted()).toBe(before);

    await profile.unrouteAll();
    await expect.poll(accepted, PATIENTLY).toBe(before + 1);
    expect(bodies.length).toBeGreaterThan(2);
    expect(new Set(bodies.map((body) => body.toString("hex"))).size).toBe(1);
  });

  test("sends nothing where storage is blocked", async () => {
    const [before, profile] = [await accepted(), await newProfile()];
    await profile.addInitScript(() => {
      indexedDB.open = () => {
        throw new DOMException("Blocked.", "SecurityError");
      };
    });
    expect(await visit(await profile.newPage())).toMatch(/^Nothing was reported.*storage/);
    expect(await accepted()).toBe(before);
  });
});

describe("the dashboard", () => {
  const address = () => pathToFileURL(join(folder, "out", "report.html")).href;

  // New Zealand's pages slow by 900 ms, which is about twelve standard errors among these devices.
  beforeAll(async () => {
    await playDevices(servers.collector, { FR: 400, NZ: 300 }, 2);
    await servers.estimate(join(folder, "out"));
  });

  test.each([1200, 360])("has working controls, offline and %i pixels wide", async (width) => {
    const profile = await browser.newContext({ viewport: { width, height: 700 }, offline: true });
    const tab = await profile.newPage();
    const faults = [];
    tab.on("pageerror", (error) => faults.push(error));
    tab.on("console", (message) => faults.push(message.text()));
    await tab.goto(address());
    const captions = async () => (await tab.locator("figcaption:visible").allInnerTexts()).join();
    const changes = () => tab.locator(".changes li").allInnerTexts();
    const slower = expect.stringContaining("load_ms, mean rose");

    expect(await captions()).toMatch(/dark \d+\.\d%.*\(other\)/);
    expect(await captions()).not.toContain("Users with");
    await tab.getByLabel("Counts").check();
    const france = await tab.locator("#panel").innerText();

    await tab.getByLabel("Key").selectOption({ index: 1 });
    await expect.poll(() => tab.locator("#panel").innerText(), PATIENTLY).not.toBe(france);
    expect(await changes()).toContainEqual(slower);
    expect(await captions()).toContain("Users with (other)");
    expect(await captions()).not.toContain("%");

    await tab.getByLabel("Key").selectOption({ index: 0 });
    await expect.poll(() => tab.locator("#panel").innerText(), PATIENTLY).toBe(france);
    await tab.locator("summary").first().click();
    expect(await tab.locator("table:visible").count()).toBe(1);
    expect(await tab.evaluate(() => document.documentElement.scrollWidth)).toBe(width);
    expect(faults).toEqual([]);
  });
});
