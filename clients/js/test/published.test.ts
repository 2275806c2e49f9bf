import { readFileSync } from "node:fs";
import { expect, test, vi } from "vitest";

import { digestOf } from "../src/digest.js";
import { connect } from "../src/index.js";
import { loadPublished } from "../src/published.js";
import { collection, DAY, HOUR, metric, single, START, startWorld } from "./collector.js";

const GOLDEN = readFileSync(
  new URL("../../../tests/golden/v1/collection.json", import.meta.url),
  "utf8",
);

const fail = () => {
  throw new Error("secret");
};
const throwing = new Proxy({}, { get: fail, getPrototypeOf: fail, ownKeys: fail });
const ODD = [
  undefined,
  null,
  NaN,
  "",
  "x".repeat(9999),
  "\ud800",
  1n,
  Symbol(),
  [],
  fail,
  throwing,
];
const VALUES = [
  { browser: "Firefox", page: "/" },
  { unknown: 1 },
  { then: fail },
  ...ODD,
  ...ODD.map((value) => ({ browser: value, page: value })),
];

/** Replaces the platform's generator with one that repeats, until the returned spy is restored. */
function seedRandomness(seed: number) {
  const next = () => (seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0) >>> 24;
  return vi.spyOn(crypto, "getRandomValues").mockImplementation((array) => {
    (array as Uint8Array).forEach((_, place, bytes) => (bytes[place] = next()));
    return array;
  });
}

const hex = (bytes: Uint8Array) => Buffer.from(bytes).toString("hex");

test("the metric, the time and the length do not depend on the values", async () => {
  const published = await loadPublished(GOLDEN);
  const shapes = new Set<string>();
  for (let seed = 0; seed < 20; seed++) {
    const seen = VALUES.map((values) => {
      const spy = seedRandomness(seed * 104_729);
      const message = published.message(values, START + 5);
      spy.mockRestore();
      return `${hex(message.slice(0, 18))} ${hex(message.slice(34, 43))} ${message.length}`;
    });
    expect(new Set(seen).size).toBe(1);
    shapes.add(seen[0] as string);
  }
  expect(shapes.size).toBe(2);
});

test.for([GOLDEN, single(1)])("every value gives one request (%#)", async (spec) => {
  const world = await startWorld(await spec);
  for (const values of VALUES) {
    const device = await world.connect({ storage: new Map() });
    expect(await device.report(values)).toMatchObject({ waiting: 0, problem: null });
  }
  expect(world.posts).toHaveLength(VALUES.length);
});

test("metrics are drawn by weight, and an earlier version never", async () => {
  const published = await loadPublished(GOLDEN);
  const spy = seedRandomness(1);
  const draws = 3000;
  const drawn = Array.from({ length: draws }, () => hex(published.message({}, 0).slice(10, 18)));
  spy.mockRestore();
  // By Hoeffding's bound, a right share strays this far with chance under 1e-6. Even weights
  // would be 0.17 away.
  const tolerance = Math.sqrt(Math.log(2 / 1e-6) / (2 * draws));
  const { specs, weights } = JSON.parse(GOLDEN).parameters;
  for (const [index, spec] of specs.entries()) {
    const fingerprint = (await digestOf(spec)).slice(0, 16);
    const share = drawn.filter((it) => it === fingerprint).length / draws;
    expect(Math.abs(share - weights[index] / 3)).toBeLessThanOrEqual(weights[index] && tolerance);
  }
});

test("the drawn metric gets its own value, from an object or a Map", async () => {
  const published = await loadPublished(JSON.stringify(await collection({ epsilon: 20 })));
  const spy = seedRandomness(1);
  const given = [{ browser: "b", other: "a" }, new Map([["browser", "a"]]), { browser: "z" }, "a"];
  const items = given.map((values) => published.message(values, 0).at(-1));
  spy.mockRestore();
  expect(items).toEqual([1, 0, 2, 3]);
});

const withMetric = (parameters: object) => collection({ specs: [metric("m", parameters)] });
const edited = async (fields: object) => ({ ...(await collection()), ...fields });

test.for([
  ["maxEpsilon is 4", single(4.001)],
  ["maxEpsilon is 4", collection({ epsilon: 5 })],
  ["more than the collection's epsilon", withMetric({ epsilon: 9 })],
  ["m is not optional", withMetric({ optional: false })],
  ["period of its own", withMetric({ time_resolution: HOUR })],
  ["has no name", withMetric({ metric: "" })],
  ["mechanism", collection({ specs: [{ ...metric("m"), mechanism: "plain" }] })],
  ["weights", collection({ weights: [0] })],
  ["weights", collection({ weights: [1, 1] })],
  ["weights", collection({ weights: [0.5] })],
  ["epsilon is not above 0", collection({ epsilon: "1" })],
  ["whole seconds", collection({ period: -DAY })],
  ["lifetime_epsilon", collection({ lifetime_epsilon: 0 })],
  ["version", collection({ later_parameter: 1 })],
  ["version", edited({ format_version: 2 })],
  ["fingerprint", edited({ fingerprint: "0".repeat(16) })],
  ["not JSON", Promise.resolve("<html>")],
] as const)("a spec is refused, and nothing is stored: %s", async ([message, spec]) => {
  const world = await startWorld(spec);
  await expect(world.connect()).rejects.toThrow(message);
  expect(world.storage.size).toBe(0);
});

test("an earlier version may have a mechanism that this release does not know", async () => {
  const specs = [{ ...metric("old"), mechanism: "unknown" }, metric("new")];
  const world = await startWorld(collection({ specs, weights: [0, 1] }));
  expect(await world.visit(0)).toBe(1);
});

test("a pin refuses any other spec, even a saved one", async () => {
  const world = await startWorld(GOLDEN);
  const { sha256 } = await world.connect();
  expect(sha256.slice(0, 16)).toBe(JSON.parse(GOLDEN).fingerprint);
  expect(await world.visit(0, { sha256: sha256.toUpperCase() })).toBe(1.5);
  const other = sha256.slice(0, 16) + "0".repeat(48);
  await expect(world.connect({ sha256: other })).rejects.toThrow("pinned");
  world.specStatus = 0;
  await expect(world.connect({ sha256: other })).rejects.toThrow("pinned");
});

test.for([
  ["maxEpsilon", { maxEpsilon: undefined }],
  ["maxEpsilon", { maxEpsilon: NaN }],
  ["maxEpsilon", { maxEpsilon: Infinity }],
  ["maxEpsilon", { maxEpsilon: "4" }],
  ["maxLifetimeEpsilon", { maxLifetimeEpsilon: 0 }],
  ["period", { period: 0 }],
  ["period", { period: "a day" }],
  ["key", { key: 5 }],
  ["64 hex digits", { sha256: "dd6e35f9cd680be5" }],
  ["no option called sha265", { sha265: "" }],
  ["get and set", { storage: { getItem: fail, setItem: fail } }],
  ["Pass storage", { storage: undefined }],
] as const)("a wrong option is named before any request: %s", async ([message, options]) => {
  const world = await startWorld(single(1));
  await expect(world.connect(options as object)).rejects.toThrow(message);
  expect(world.paths).toEqual([]);
});

test("an address needs its scheme", async () => {
  await expect(connect("collector", { maxEpsilon: 1, storage: new Map() })).rejects.toThrow(
    "https",
  );
});
