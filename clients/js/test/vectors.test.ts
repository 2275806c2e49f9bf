import { readdirSync, readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";

import { canonicalJson, digestOf } from "../src/digest.js";
import { loadRandomiser } from "../src/mechanisms/index.js";
import { Random, secureRandom } from "../src/random.js";

interface Spec {
  parameters: Record<string, unknown>;
}

interface Vector {
  spec: Spec;
  sha256: string;
  cases: { value: unknown; time: number | null; random: string; message: string }[];
}

const ROOT = new URL("../../../", import.meta.url);
const FOLDER = "avro_schemas/vectors/randomising/";
const FLAGS = 42;
const NAMES = readdirSync(new URL(FOLDER, ROOT))
  .map((file) => file.replace(".json", ""))
  .filter((name) => name !== "evolving" && name !== "federated");

const read = (path: string) => JSON.parse(readFileSync(new URL(path, ROOT), "utf-8"));
const vectorsOf = (name: string): Vector[] => read(`${FOLDER}${name}.json`);
const specOf = (name: string, index = 0) => (vectorsOf(name)[index] as Vector).spec;
const hex = (bytes: Uint8Array) => Buffer.from(bytes).toString("hex");

/** A spec with other parameters, and no fingerprint to give the change away. */
function changed(name: string, parameters: object) {
  const spec = specOf(name);
  return { ...spec, fingerprint: undefined, parameters: { ...spec.parameters, ...parameters } };
}

/** Under bytes that are all zero, every device is truthful. */
async function truthful(spec: Spec, value: unknown) {
  const zeros = new Random((count) => new Uint8Array(count));
  return hex((await loadRandomiser(spec)).message(value, null, zeros));
}

describe.each(NAMES)("%s", (name) => {
  test("sends each vector's message, from exactly its random bytes", async () => {
    for (const { spec, sha256, cases } of vectorsOf(name)) {
      const randomiser = await loadRandomiser(spec);
      expect(randomiser.sha256).toBe(sha256);
      for (const { value, time, random, message } of cases) {
        const given = Buffer.from(random, "hex");
        let drawn = 0;
        const source = new Random((count) => given.subarray(drawn, (drawn += count)));
        expect(hex(randomiser.message(value, time, source)), JSON.stringify(value)).toBe(message);
        expect(drawn).toBe(given.length);
      }
    }
  });

  test("sends a message of the usual length for a value that throws", async () => {
    const randomiser = await loadRandomiser(specOf(name));
    const { proxy, revoke } = Proxy.revocable({}, {});
    revoke();
    const messages = [null, proxy, [proxy, proxy], Symbol(), Object.create(null)].map((value) =>
      randomiser.message(value, null, secureRandom()),
    );
    expect(new Set(messages.map((message) => message.length)).size).toBe(1);
    expect(messages.map((message) => message[FLAGS])).toEqual([0, 0, 0, 0, 0]);
  });

  test("refuses a parameter that it does not know", async () => {
    await expect(loadRandomiser(changed(name, { later: 1 }))).rejects.toThrow("later is unknown");
  });
});

test.each<[string, unknown, unknown]>([
  ["de", 7n, "7"],
  ["de", new TextEncoder().encode("Firefox"), "Firefox"],
  ["count-min", NaN, ""],
  ["count-min", -Infinity, "-inf"],
  ["count-min", 1e21, "1000000000000000000000"],
  ["count-min", "a\ud800", "a?"],
  ["count-min", new URL("https://example.org/"), "https://example.org/"],
  ["mean", Infinity, 60],
  ["crosstab", new Map([["b", 2]]), [undefined, 2]],
])("under %s, %o is %o", async (name, value, same) => {
  const spec = changed(name, name === "count-min" ? { oracle: { name: "de" } } : {});
  const sent = await truthful(spec, value);
  expect(sent).toBe(await truthful(spec, same));
  expect(sent).not.toBe(await truthful(spec, "Chrome"));
});

test("a Set is a list of items", async () => {
  const spec = changed("set", { k: 1 });
  expect(await truthful(spec, new Set([5, 3]))).toMatch(/03$/);
});

test.each<[string, object, string]>([
  ["de", { epsilon: 21 }, "epsilon"],
  ["de", { epsilon: "1" }, "epsilon"],
  ["de", { domain: ["a", "a"] }, "distinct"],
  ["de", { optional: 2 }, "optional"],
  ["de", { time_resolution: 0 }, "time_resolution"],
  ["ss", { k: 6 }, "k must"],
  ["ss", { domain: 2 ** 24, k: 2 ** 20 }, "too long"],
  ["hr", { blocks: 1.5 }, "blocks"],
  ["count-min", { oracle: { name: "de", epsilon: 20 } }, "epsilon is unknown"],
  ["count-min", { oracle: { name: "flh" } }, "oracle must be"],
  ["pem", { sketch: "bloom" }, "sketch"],
  ["pem", { weights: [1] }, "weights"],
  ["mean", { high: -1 }, "above low"],
  ["head-list", { items: [] }, "items"],
])("refuses %s with %o", async (name, parameters, problem) => {
  await expect(loadRandomiser(changed(name, parameters))).rejects.toThrow(problem);
});

test.each<[object, string]>([
  [{ fingerprint: "0123456789abcdef" }, "fingerprint"],
  [{ format_version: 2 }, "version"],
  [{ version: 2 }, "version"],
  [{ mechanism: "rappor" }, "mechanism"],
  [{ mechanism: "constructor" }, "mechanism"],
  [{ parameters: null }, "parameters"],
])("refuses a document with %o", async (members, problem) => {
  await expect(loadRandomiser({ ...specOf("de"), ...members })).rejects.toThrow(problem);
});

test("refuses a time in milliseconds", async () => {
  const randomiser = await loadRandomiser(specOf("de"));
  expect(() => randomiser.message("a", 1.7e12, secureRandom())).toThrow("seconds");
});

test("writes numbers as Python does", () => {
  const numbers = [3, -0, 0.0001, 0.00001, -1.5e-7, 1e-12, 1e15];
  expect(canonicalJson(numbers)).toBe("[3,0,0.0001,1e-05,-1.5e-07,1e-12,1000000000000000]");
});

test("works out a collection's fingerprint", async () => {
  const collection = read("tests/golden/v1/collection.json");
  expect((await digestOf(collection)).slice(0, 16)).toBe(collection.fingerprint);
});
