/**
 * `crosstab`: several attributes only pick the item of one oracle, whose guarantee covers any two
 * items. See `beam_ldp/numbers/crosstab.py`.
 */

import type { Builder } from "./mechanism.js";
import { readOracle } from "./oracles.js";
import { checkedList, need } from "./parameters.js";
import { asList, asMapping, asText, type Domain, readDomain, UnfitValue } from "./values.js";

const MAX_CELLS = 2 ** 20;

/** A value's attributes, in order, from an array of them all or a mapping of some of them. */
function attributesOf(value: unknown, names: unknown[]): unknown[] {
  const mapping = asMapping(value);
  if (mapping && [...mapping.keys()].every((key) => names.includes(key))) {
    return names.map((name) => mapping.get(name));
  }
  const row = Array.isArray(value) ? asList(value) : null;
  if (row?.length !== names.length) throw new UnfitValue();
  return row;
}

export const crosstab: Builder<number> = (parameters, epsilon) => {
  const pairs = parameters.list("domains", 2, 20).map((pair) => checkedList("a pair", pair, 2, 2));
  const names = pairs.map(([name]) => name);
  const domains = pairs.map(([, definition]) => readDomain(definition));
  const cells = domains.reduce((product, domain) => product * domain.size, 1);
  need(cells <= MAX_CELLS, `its table has over ${MAX_CELLS} cells`);
  const optional = parameters.optional();
  const combined = (cellOf: (domain: Domain, place: number) => number) =>
    domains.reduce((item, domain, place) => item * domain.size + cellOf(domain, place), 0);
  return {
    ...readOracle(parameters.take("oracle"), cells + optional, epsilon),
    standIn: optional ? cells : combined((domain) => domain.standIn),
    itemOf(value) {
      const texts = attributesOf(value, names).map(asText);
      if (optional && !texts.some(Boolean)) return cells;
      return combined((domain, place) => domain.cellOf(texts[place] ?? null));
    },
  };
};
