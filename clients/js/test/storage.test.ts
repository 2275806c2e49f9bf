/** The default storage and the locks, which only a real browser has. */

import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { buildSync } from "esbuild";
import { type Browser, type BrowserContext, chromium, type Page } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";

import type { connect } from "../src/index.js";
import { collection, DAY, START, startWorld, STATE, timeOf } from "./collector.js";

declare const ldp: { connect: typeof connect };

const entryPoints = [fileURLToPath(new URL("../src/index.ts", import.meta.url))];
const { outputFiles } = buildSync({ entryPoints, bundle: true, globalName: "ldp", write: false });
let browser: Browser;

beforeAll(async () => {
  const onPath = () => execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
  browser = await chromium.launch({
    executablePath: process.env.CHROMIUM ?? onPath(),
    args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
  });
});

afterAll(() => browser.close());

async function newProfile() {
  const profile = await browser.newContext();
  onTestFinished(() => profile.close());
  return profile;
}

/** The page is on the collector's own origin, where a browser is readiest to send cookies. */
async function openTab(profile: BrowserContext, url: string) {
  const tab = await profile.newPage();
  await tab.goto(`${url}/page`);
  await tab.addScriptTag({ content: outputFiles[0]?.text });
  return tab;
}

function visit(tab: Page, day: number) {
  return tab.evaluate(
    async (now) => {
      const device = await ldp.connect("/", { maxEpsilon: 1, clock: () => now });
      return (await device.report({ browser: "a" })).spent;
    },
    1000 * (START + day * DAY),
  );
}

test("tabs that race send one anonymous report a period", async () => {
  const world = await startWorld(collection());
  const profile = await newProfile();
  await profile.addCookies([{ name: "who", value: "me", url: world.url }]);
  const tabs = await Promise.all([0, 1, 2].map(() => openTab(profile, world.url)));
  expect(world.headers[0]).toHaveProperty("cookie");
  const days = [0, 1, 2, 3, 4, 5, 6, 7];
  for (const day of days) await Promise.all(tabs.map((tab) => visit(tab, day)));
  expect(world.posts.map(timeOf)).toEqual(days.map((day) => START + day * DAY));
  const own = world.headers.filter((_, index) => /spec|reports/.test(world.paths[index] ?? ""));
  const names = own.flatMap((headers) => Object.keys(headers));
  expect(names).toContain("user-agent");
  expect(names.filter((name) => /cookie|referer|^if-/.test(name))).toEqual([]);
});

test("a damaged or blocked database stops the device", async () => {
  const world = await startWorld(collection());
  const tab = await openTab(await newProfile(), world.url);
  expect(await visit(tab, 0)).toBe(1);
  await tab.evaluate(async (name) => {
    const opening = indexedDB.open("beam-ldp");
    await new Promise((resolve) => (opening.onsuccess = resolve));
    const transaction = opening.result.transaction("device", "readwrite");
    transaction.objectStore("device").put("{}", name);
    await new Promise((resolve) => (transaction.oncomplete = resolve));
  }, STATE);
  await expect(visit(tab, 1)).rejects.toThrow("damaged");
  await tab.evaluate(() => {
    indexedDB.open = () => {
      throw new DOMException("Denied", "SecurityError");
    };
  });
  await expect(visit(tab, 1)).rejects.toThrow("cannot be read");
  expect(world.posts).toHaveLength(1);
});
