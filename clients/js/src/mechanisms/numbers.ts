/** `mean` and `distribution`, for one number that is first clipped to public bounds. */

import type { Builder } from "./mechanism.js";
import { directEncoding, type Oracle, readOracle } from "./oracles.js";
import { checkedNumber, need, type Parameters } from "./parameters.js";
import { asText } from "./values.js";

const MAX_BOUND = 1e15;
const DITHERS = 2 ** 32;
const DITHERS_IN_SLOT = 2 ** 28;
const BRANCHES = 4;
// Python's white space, which is not quite that of `trim`.
const SPACE = "[\\p{White_Space}\\x1c-\\x1f]*";
const DECIMAL = "(\\d+(\\.\\d*)?|\\.\\d+)(e[-+]?\\d+)?";
const NUMBER = new RegExp(`^${SPACE}([-+]?(${DECIMAL}|inf|infinity))${SPACE}$`, "u");

/** The number that a value is or spells, or else NaN. */
function asNumber(value: unknown): number {
  const spelled = NUMBER.exec((asText(value) ?? "").toLowerCase())?.[1];
  return spelled ? Number(spelled.replace(/inf.*/, "Infinity")) : NaN;
}

/** `standIn` is the number for a missing or unfit value. NaN is no value. */
function readBounds(parameters: Parameters) {
  const low = parameters.number("low", -MAX_BOUND, MAX_BOUND);
  const high = parameters.number("high", -MAX_BOUND, MAX_BOUND);
  need(high > low, "high must be above low");
  const optional = parameters.optional();
  const standIn = optional ? NaN : low;
  const itemOf = (value: unknown) => {
    const number = asNumber(value);
    return Number.isNaN(number) ? standIn : Math.min(Math.max(number, low), high);
  };
  return { low, high, optional, standIn, itemOf };
}

/**
 * The dither is drawn without looking at the number. Given it, any two numbers become two items of
 * direct encoding, whose guarantee covers every pair. See `beam_ldp/numbers/mean.py`.
 */
export const mean: Builder<number> = (parameters, epsilon) => {
  const { low, high, optional, standIn, itemOf } = readBounds(parameters);
  const steps = parameters.integer("steps", 1, 254);
  const levels = directEncoding(steps + 1 + optional, epsilon);
  return {
    payloadBytes: 1 + levels.payloadBytes,
    itemOf,
    standIn,
    draw(number, random) {
      const place = Math.floor(((number - low) / (high - low)) * (steps * DITHERS));
      const dither = random.below(DITHERS);
      const level = Number.isNaN(number) ? steps + 1 : Math.floor((place + dither) / DITHERS);
      return [Math.floor(dither / DITHERS_IN_SLOT), ...levels.draw(level, random)];
    },
  };
};

/**
 * The view is drawn without looking at the number. Given it, any two numbers become two items of
 * its oracle, and the filling depends on the view alone. See `beam_ldp/numbers/distribution.py`.
 */
export const distribution: Builder<number> = (parameters, epsilon) => {
  const { low, high, optional, standIn, itemOf } = readBounds(parameters);
  const bins = parameters.integer("bins", 2, 1024);
  const innerEdges = parameters
    .list("edges", bins + 1, bins + 1)
    .map((edge) => checkedNumber("an edge", edge, low, high))
    .slice(1, -1);
  const runsIn = (slot: number) => Math.ceil(bins / BRANCHES ** slot);
  const views = parameters.list("oracles", 1, 5).map((choice, slot) => {
    need(runsIn(slot) > 1, "it has more oracles than views");
    return readOracle(choice, runsIn(slot) + optional, epsilon);
  });
  const longest = Math.max(...views.map((view) => view.payloadBytes));
  return {
    payloadBytes: 1 + longest,
    itemOf,
    standIn,
    draw(number, random) {
      const slot = random.below(views.length);
      const view = views[slot] as Oracle;
      const bin = innerEdges.filter((edge) => edge <= number).length;
      const item = Number.isNaN(number) ? runsIn(slot) : Math.floor(bin / BRANCHES ** slot);
      const filling = new Uint8Array(longest - view.payloadBytes);
      return [slot, ...view.draw(item, random), ...filling];
    },
  };
};
