/**
 * `set`: a device cuts or pads its set to exactly l distinct cells, and sends k of all D cells.
 *
 * A padded set owns the k-subsets that meet it, and every padded set owns the same share of them,
 * so this is a mixture like the oracles. `beam_ldp/numbers/value_set.py` has the whole argument.
 */

import type { Random } from "../random.js";
import { packed, widthFor } from "../words.js";
import { oddsUnder, truthfulThreshold } from "./chances.js";
import type { Builder } from "./mechanism.js";
import { drawSubset } from "./oracles.js";
import { asList, asText, readDomain } from "./values.js";

/** n (n - 1) … (n - count + 1). Two of these have the ratio of their binomial coefficients. */
function fallingProduct(n: number, count: number): bigint {
  let product = 1n;
  for (let step = 0; step < count; step++) product *= BigInt(n - step);
  return product;
}

/** A uniform choice of `cap` cells, or all of them and then the first dummies. */
function padded(cells: number[], cap: number, firstDummy: number, random: Random): number[] {
  const own = [...cells];
  if (own.length > cap) {
    // The first steps of a Fisher-Yates shuffle bring a uniform choice of cells to the front.
    for (let here = 0; here < cap; here++) {
      const there = here + random.below(own.length - here);
      [own[here], own[there]] = [own[there] as number, own[here] as number];
    }
  }
  return Array.from({ length: cap }, (_, place) => own[place] ?? firstDummy + place - own.length);
}

export const valueSet: Builder<number[]> = (parameters, epsilon) => {
  const domain = readDomain(parameters.take("domain"));
  const optional = parameters.optional();
  const firstDummy = domain.size + optional;
  const cap = parameters.integer("max_items", 1, 256);
  const k = parameters.integer("k", 1, firstDummy >> 1);
  const size = firstDummy + cap;
  const all = fallingProduct(size, cap);
  const threshold = truthfulThreshold(oddsUnder(epsilon), all, all - fallingProduct(size - k, cap));
  const standIn = optional ? [domain.size] : [];
  return {
    payloadBytes: k * widthFor(size),
    standIn,
    itemOf(value) {
      const texts = asList(value)?.map(asText).filter(Boolean);
      if (!texts) return standIn;
      // Repeats must go after the mapping: a set of fewer distinct cells would own fewer outputs.
      return [...new Set(texts.map((text) => domain.cellOf(text)))].sort((a, b) => a - b);
    },
    draw(cells, random) {
      const own = padded(cells, cap, firstDummy, random);
      const truthful = random.coin(threshold);
      for (;;) {
        const planted = own[random.below(cap)] as number;
        const subset = drawSubset(size, k, truthful ? planted : null, random);
        // Planting alone would favour subsets that meet the set twice. If the planted cell must be
        // the least own cell, each owned subset arises in exactly one way.
        const isFair = !truthful || subset.find((cell) => own.includes(cell)) === planted;
        if (isFair) return packed(size, subset);
      }
    },
  };
};
