/**
 * `count-min` and `pem`, for strings that no domain lists.
 *
 * The level and the row are drawn without looking at the string. Given them, any two strings become
 * two items of the oracle, whose guarantee covers every pair. See `Sketch` in
 * `beam_ldp/sketches/sketch.py`.
 */

import type { Random } from "../random.js";
import { bytesOfWord, packed, widthFor, wordAt } from "../words.js";
import { murmur, splitmix } from "./hashing.js";
import type { Builder } from "./mechanism.js";
import { readOracle } from "./oracles.js";
import { checkedInteger, MAX_DOMAIN, need, type Parameters } from "./parameters.js";
import { asUtf8 } from "./values.js";

// UTF-8 has neither byte.
const [CUT, END] = [0xfe, 0xff];

/** One sketch for each level, with unrelated hashes. A report goes to one row of one of them. */
function readSketches(parameters: Parameters, epsilon: number, levels: number) {
  parameters.optional(); // No value is the empty string either way.
  const seed = BigInt(parameters.integer("hash_seed", 0, Number.MAX_SAFE_INTEGER));
  const rows = parameters.integer("rows", 1, 2 ** 16);
  const columns = parameters.integer("columns", 2, MAX_DOMAIN / 2);
  const oracle = readOracle(parameters.take("oracle"), columns, epsilon);
  return {
    seed,
    payloadBytes: widthFor(levels * rows) + oracle.payloadBytes,
    send(key: bigint, level: number, random: Random) {
      const slot = level * rows + random.below(rows);
      const column = ((splitmix(key >> 8n, slot) >> 8n) + (key & 255n)) % BigInt(columns);
      return [...packed(levels * rows, [slot]), ...oracle.draw(Number(column), random)];
    },
  };
}

export const countMin: Builder<bigint> = (parameters, epsilon) => {
  const sketch = readSketches(parameters, epsilon, 1);
  const itemOf = (value: unknown) =>
    murmur(Uint8Array.from([...bytesOfWord(sketch.seed), ...asUtf8(value)]));
  return {
    payloadBytes: sketch.payloadBytes,
    itemOf,
    standIn: itemOf(""),
    draw: (key, random) => sketch.send(key, 0, random),
  };
};

/** A string's bytes and then END, or its whole characters that fit and then CUT. */
function symbolsOf(text: Uint8Array, maxLength: number): Uint8Array {
  if (text.length <= maxLength) return Uint8Array.from([...text, END]);
  let length = maxLength;
  while (((text[length] as number) & 0xc0) === 0x80) length--;
  return Uint8Array.from([...text.subarray(0, length), CUT]);
}

/** A hash of all but a prefix's last symbol, with that symbol as its low byte. */
function prefixKey(prefix: Uint8Array, maxLength: number, seed: bigint): bigint {
  const stem = new Uint8Array(8 * (Math.floor(maxLength / 8) + 1)).fill(END);
  stem.set(prefix.subarray(0, -1));
  let key = splitmix(seed, 0);
  for (let start = 0; start < stem.length; start += 8) key = splitmix(key ^ wordAt(stem, start), 0);
  return (key & ~255n) | BigInt(prefix.at(-1) as number);
}

export const prefixExtending: Builder<Uint8Array> = (parameters, epsilon) => {
  need(parameters.take("sketch") === "count-min", "its sketch must be count-min");
  const maxLength = parameters.integer("max_length", 1, 255);
  const start = parameters.integer("start", 1, maxLength);
  const step = parameters.integer("step", 1, 255);
  const levels = Math.floor((maxLength - start) / step) + 2;
  let tickets = 0;
  const runningSums = parameters
    .list("weights", levels, levels)
    .map((weight) => (tickets += checkedInteger("a weight", weight, 0, 2 ** 16)));
  need(tickets, "its weights are all 0");
  const sketches = readSketches(parameters, epsilon, levels);
  return {
    payloadBytes: sketches.payloadBytes,
    itemOf: (value) => symbolsOf(asUtf8(value), maxLength),
    standIn: Uint8Array.of(END),
    draw(symbols, random) {
      const ticket = random.below(tickets);
      const level = runningSums.findIndex((sum) => sum > ticket);
      // The last level reaches past `maxLength`, so it holds every string's END or CUT.
      const prefix = symbols.subarray(0, start + level * step);
      return sketches.send(prefixKey(prefix, maxLength, sketches.seed), level, random);
    },
  };
};
