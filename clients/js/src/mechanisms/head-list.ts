/**
 * `head-list`: a (query, item) record becomes one cell, and the guarantee of an oracle, or of the
 * paper's two stages, covers any two cells. See `beam_ldp/blender/head_list.py`.
 */

import { packed, widthFor } from "../words.js";
import { oddsUnder, ONE, truthfulThreshold } from "./chances.js";
import type { Builder } from "./mechanism.js";
import { type Oracle, readOracle } from "./oracles.js";
import { checkedTexts, need } from "./parameters.js";
import { asMapping, asText, UnfitValue } from "./values.js";

/** A query's cells, from `start`: one for each of its items, and then a wildcard for any other. */
interface Query {
  start: number;
  size: number;
  items: Map<unknown, number>;
}

function recordOf(value: unknown): unknown[] {
  const mapping = asMapping(value);
  if (mapping) return [mapping.get("query"), mapping.get("item")];
  if (!Array.isArray(value) || value.length !== 2) throw new UnfitValue();
  return value;
}

/**
 * Direct encoding of the query and then of its item, at odds whose product is under e^epsilon.
 * `beam_ldp/blender/two_stage.py` has the argument.
 */
function twoStage(queries: Query[], bound: number, epsilon: number, queryShare: number): Oracle {
  const queryOdds = oddsUnder(epsilon * queryShare);
  const itemOdds = (oddsUnder(epsilon) * ONE) / queryOdds;
  const queryThreshold = truthfulThreshold(queryOdds, queries.length);
  return {
    payloadBytes: widthFor(bound),
    draw(cell, random) {
      const own = queries.findIndex(({ start, size }) => cell < start + size);
      const [kept, uniform] = [random.coin(queryThreshold), random.below(queries.length)];
      const sent = kept ? own : uniform;
      const { start, size } = queries[sent] as Query;
      const uniformCell = start + random.below(size);
      const truthful = random.coin(truthfulThreshold(itemOdds, size)) && sent === own;
      return packed(bound, [truthful ? cell : uniformCell]);
    },
  };
}

export const headList: Builder<number> = (parameters, epsilon) => {
  const numbers = checkedTexts("queries", parameters.take("queries"), 0);
  const listed = parameters.list("items", numbers.size, numbers.size);
  let cells = 0;
  // The last query is a wildcard, whose only cell takes every unlisted query.
  const queries = [...listed, []].map((texts): Query => {
    const items = checkedTexts("items", texts, 0);
    const start = cells;
    cells += items.size + 1;
    return { start, size: items.size + 1, items };
  });
  const [method, bound] = [parameters.take("method"), Math.max(2, cells)];
  need(method === "improved" || method === "paper", "its method must be improved or paper");
  const unused = method === "paper" ? "oracle" : "query_share";
  need(parameters.take(unused) === null, `its ${unused} must be null`);
  return {
    ...(method === "paper"
      ? twoStage(queries, bound, epsilon, parameters.number("query_share", 0.01, 0.99))
      : readOracle(parameters.take("oracle"), bound, epsilon)),
    standIn: cells - 1,
    itemOf(value) {
      const [text, item] = recordOf(value).map(asText);
      const query = queries[numbers.get(text) ?? -1];
      return query && item ? query.start + (query.items.get(item) ?? query.size - 1) : cells - 1;
    },
  };
};
