import { expect, test } from "vitest";

import { type Charge, chargeFor, overlapping, withCharge } from "../src/budget.js";
import { collection, DAY, HOUR, single, START, startWorld, timeOf } from "./collector.js";

test("reloads and tabs spend a period's budget once", async () => {
  const world = await startWorld(collection({ epsilon: 4 }));
  const spent = await Promise.all(Array.from({ length: 10 }, () => world.visit(5)));
  expect(spent.filter(Boolean)).toEqual([4]);
  expect(await world.visit(DAY - 1)).toBe(0);
  expect(await world.visit(DAY + 77)).toBe(4);
  expect(world.posts.map(timeOf)).toEqual([START, START + DAY]);
});

test("a single spec gets one report for each step of its time, within the app's limit", async () => {
  const world = await startWorld(single(0.1));
  for (let half = 0; half < 24; half++) await world.visit((half * HOUR) / 2, { maxEpsilon: 1 });
  const hours = world.posts.map((message) => (timeOf(message) - START) / HOUR);
  expect(hours).toEqual([0, 1, 2, 3, 4, 5, 6, 7, 8, 9]);
});

test("the app's limit holds across specs, keys and collectors", async () => {
  const world = await startWorld(single(3));
  expect(await world.visit(0)).toBe(3);
  world.spec = single(2);
  expect(await world.visit(HOUR, { key: "FR" })).toBe(0);
  const other = await startWorld(collection({ epsilon: 1.5 }));
  other.storage = world.storage;
  expect(await other.visit(HOUR)).toBe(0);
  other.spec = collection({ epsilon: 1 });
  expect(await other.visit(HOUR)).toBe(1);
});

test("a collection's short period does not raise the app's limit", async () => {
  const world = await startWorld(collection({ epsilon: 2, period: 1 }));
  for (let second = 0; second < 5; second++) await world.visit(second);
  expect(world.posts).toHaveLength(2);
});

test("a limit that is no whole number of millionths allows its one report", async () => {
  const world = await startWorld(single(Math.log(3)));
  expect(await world.visit(0, { maxEpsilon: Math.log(3) })).toBe(Math.log(3));
  expect(await world.visit(HOUR, { maxEpsilon: Math.log(3) })).toBe(0);
});

test.for([single(4), collection({ epsilon: 4 })])("no clock renews a period (%#)", async (spec) => {
  const world = await startWorld(spec);
  const spent = [];
  for (const day of [0, 9000, 0.5, -1, 9000.5, 0, 1]) spent.push(await world.visit(day * DAY));
  expect(spent).toEqual([4, 4, 0, 4, 0, 0, 4]);
});

test("either lifetime bounds a clock that runs fast", async () => {
  const own = await startWorld(collection({ epsilon: 0.1, lifetime_epsilon: 0.3 }));
  const apps = await startWorld(single(0.1));
  for (let day = 0; day < 6; day++) {
    await own.visit(day * DAY);
    await apps.visit(day * DAY, { maxLifetimeEpsilon: 0.45 });
  }
  expect([own.posts.length, apps.posts.length]).toEqual([3, 4]);
});

test("a change of the app's period renews nothing", async () => {
  const world = await startWorld(single(2));
  await world.visit(0);
  await world.visit(DAY);
  expect(await world.visit(2 * DAY, { period: "7d" })).toBe(0);
  expect(await world.visit(DAY + HOUR, { period: HOUR, maxEpsilon: 2 })).toBe(0);
  expect(await world.visit(7 * DAY, { period: "1w" })).toBe(2);
});

test("a tighter version renews nothing, and stops a tab that has the looser one", async () => {
  const world = await startWorld(collection({ epsilon: 2 }));
  const stale = await world.connect();
  await stale.report({});
  world.spec = collection({ epsilon: 1, period: 7 * DAY });
  expect(await world.visit(3 * DAY)).toBe(0);
  expect(await world.visit(7 * DAY)).toBe(1);
  await expect(stale.report({})).rejects.toThrow("epsilon was 1, and is now 2");
});

test.for([
  ["epsilon was 1, and is now 2", collection({ epsilon: 2, lifetime_epsilon: 2 })],
  ["epsilon was 1, and is now 3", single(3)],
  ["period was 86400, and is now 3600", collection({ period: HOUR, lifetime_epsilon: 2 })],
  ["lifetime_epsilon was 2, and is now 3", collection({ lifetime_epsilon: 3 })],
  ["lifetime_epsilon was 2, and is now absent", collection()],
] as const)("a looser version is refused: %s", async ([message, spec]) => {
  const world = await startWorld(collection({ lifetime_epsilon: 2 }));
  await world.connect();
  const before = new Map(world.storage);
  world.spec = spec;
  await expect(world.connect()).rejects.toThrow(message);
  expect(world.storage).toEqual(before);
});

test("a single spec stays under the collection that came before it", async () => {
  const world = await startWorld(collection({ lifetime_epsilon: 2 }));
  await world.visit(0);
  world.spec = single(1);
  const spent = [await world.visit(HOUR), await world.visit(DAY), await world.visit(2 * DAY)];
  expect(spent).toEqual([0, 1, 0]);
});

test("the list of charges stays small, and forgets nothing", () => {
  const all = Array.from({ length: 1000 }, (_, turn) => chargeFor(0.5, 10, (turn * 7919) % 20_011));
  const kept = all.reduce<Charge[]>(withCharge, []);
  const total = (charges: Charge[]) => charges.reduce((sum, it) => sum + it.millionths, 0);
  expect(kept).toHaveLength(256);
  expect(total(kept)).toBe(total(all));
  expect(all.filter((it) => total(overlapping(kept, it)) < total(overlapping(all, it)))).toEqual(
    [],
  );
});
