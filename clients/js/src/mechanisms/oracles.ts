/**
 * The frequency oracles. Each is epsilon-locally private for any two items, in one report, and
 * trusts only the device and its random numbers.
 *
 * All but the unary encodings are mixtures, as `MixtureOracle` in `beam_ldp/oracles/oracle.py`
 * argues in full. Each item owns 1/R of the outputs. A truthful device sends a uniform output
 * that its item owns, and any other a uniform one among all. With the chance (E - 1)/(E - 1 + R)
 * of the truth, no output is over E times as likely under one item as under another.
 */

import { CERTAIN, type Random } from "../random.js";
import { bytesOfWord, packed, widthFor } from "../words.js";
import { flipThreshold, oddsUnder, truthfulThreshold } from "./chances.js";
import type { Builder, Channel } from "./mechanism.js";
import { need, Parameters } from "./parameters.js";
import { asText, readDomain } from "./values.js";

export type Oracle = Channel<number>;
type OracleBuilder = (size: number, epsilon: number, own: Parameters) => Oracle;

const bitLength = (integer: number) => 32 - Math.clz32(integer);

function parity(integer: number): number {
  let odd = 0;
  for (let rest = integer; rest; rest &= rest - 1) odd ^= 1;
  return odd;
}

/** The outputs are the items, and each owns itself, so R = d. */
export function directEncoding(size: number, epsilon: number): Oracle {
  const threshold = truthfulThreshold(oddsUnder(epsilon), size);
  return {
    payloadBytes: widthFor(size),
    draw(item, random) {
      const [truthful, uniform] = [random.coin(threshold), random.below(size)];
      return packed(size, [truthful ? item : uniform]);
    },
  };
}

/**
 * Draws items until k differ, starting from `planted` if there is one, and sorts them. Nothing in
 * that favours one of the other items, so the subset is uniform.
 */
export function drawSubset(size: number, k: number, planted: number | null, random: Random) {
  const first = random.severalBelow(size, k);
  if (planted !== null) first[0] = planted;
  const subset = new Set(first);
  while (subset.size < k) {
    for (const item of random.severalBelow(size, k - subset.size)) subset.add(item);
  }
  return [...subset].sort((a, b) => a - b);
}

/** An item owns the subsets that hold it, so R = d/k. */
const subsetSelection: OracleBuilder = (size, epsilon, own) => {
  const k = own.integer("k", 1, size >> 1);
  const threshold = truthfulThreshold(oddsUnder(epsilon), size, k);
  return {
    payloadBytes: k * widthFor(size),
    draw: (item, random) =>
      packed(size, drawSubset(size, k, random.coin(threshold) ? item : null, random)),
  };
};

/** An item owns the half of its block's columns in which its Hadamard row is +1, so R = 2B. */
const hadamardResponse: OracleBuilder = (size, epsilon, own) => {
  const blocks = own.integer("blocks", 1, size);
  const width = 2 ** bitLength(Math.ceil(size / blocks));
  const cells = blocks * width;
  const threshold = truthfulThreshold(oddsUnder(epsilon), 2 * blocks);
  return {
    payloadBytes: widthFor(cells),
    draw(item, random) {
      const [truthful, uniform] = [random.coin(threshold), random.below(cells)];
      const row = 1 + Math.floor(item / blocks);
      // Flipping one bit that the row has maps the -1 columns onto the +1 columns, one to one.
      const column = (uniform % width) ^ (parity(row & (uniform % width)) * (row & -row));
      return packed(cells, [truthful ? (item % blocks) * width + column : uniform]);
    },
  };
};

/**
 * The hash is `count` integers below `bound`, drawn without looking at the item. Given any hash,
 * an item owns one of the g buckets, so R = g.
 */
function localHashing(
  epsilon: number,
  { g, count, bound }: { g: number; count: number; bound: number },
  term: (item: number, part: number, place: number) => number,
): Oracle {
  const threshold = truthfulThreshold(oddsUnder(epsilon), g);
  return {
    payloadBytes: count * widthFor(bound) + widthFor(g),
    draw(item, random) {
      const truthful = random.coin(threshold);
      const hash = random.severalBelow(bound, count);
      const uniform = random.below(g);
      const hashed = hash.reduce((sum, part, place) => sum + term(item, part, place), 0) % g;
      return [...packed(bound, hash), ...packed(g, [truthful ? hashed : uniform])];
    },
  };
}

/** Bit i of the bucket is the parity of the item under mask i. */
const parityHashing: OracleBuilder = (size, epsilon, own) => {
  const t = own.integer("t", 1, 16);
  const shape = { g: 2 ** t, count: t, bound: 2 ** bitLength(size - 1) };
  return localHashing(epsilon, shape, (item, mask, place) => parity(item & mask) << place);
};

/** The bucket is the sum of the coefficients of the item's set bits. */
const optimisedLocalHashing: OracleBuilder = (size, epsilon, own) => {
  const g = own.integer("g", 2, 2 ** 30);
  const shape = { g, count: bitLength(size - 1), bound: g };
  return localHashing(epsilon, shape, (item, part, place) => part * ((item >> place) & 1));
};

/**
 * The item's own bit is 1 with chance p, and each other with chance q. Changing the item moves no
 * output's chance by more than the factor p(1 - q) / (q(1 - p)), which rounding q up only lowers.
 */
function unaryEncoding(size: number, p: bigint, q: bigint): Oracle {
  const payloadBytes = Math.ceil(size / 8);
  return {
    payloadBytes,
    draw(item, random) {
      const words = random.biasedWords(q, Math.ceil(size / 64));
      const ownBit = Number(random.coin(p));
      const background = words.flatMap(bytesOfWord).slice(0, payloadBytes);
      return background.map((byte, place) => {
        const used = byte & ((1 << Math.min(size - 8 * place, 8)) - 1);
        // The own bit replaces the background bit. Setting it on top would raise p.
        return place === item >> 3 ? (used & ~(1 << item % 8)) | (ownBit << item % 8) : used;
      });
    },
  };
}

/** With p = 1/2 and q = 1/(E + 1), the factor is E. */
const optimisedUnary: OracleBuilder = (size, epsilon) =>
  unaryEncoding(size, CERTAIN / 2n, flipThreshold(oddsUnder(epsilon)));

/** With q = 1/(s + 1) and p = 1 - q, the factor is s^2, and s is under e^(epsilon/2). */
const symmetricUnary: OracleBuilder = (size, epsilon) => {
  const q = flipThreshold(oddsUnder(epsilon / 2));
  return unaryEncoding(size, CERTAIN - q, q);
};

export const ORACLES = new Map<unknown, OracleBuilder>([
  ["de", directEncoding],
  ["ss", subsetSelection],
  ["hr", hadamardResponse],
  ["wlh", parityHashing],
  ["hm", parityHashing],
  ["olh", optimisedLocalHashing],
  ["oue", optimisedUnary],
  ["sue", symmetricUnary],
]);

/** The oracle that another mechanism wraps. Its epsilon and size are never the choice's own. */
export function readOracle(choice: unknown, size: number, epsilon: number): Oracle {
  const own = new Parameters("oracle", choice);
  const build = ORACLES.get(own.take("name"));
  need(build, `its oracle must be one of ${[...ORACLES.keys()].join(", ")}`);
  const oracle = build(size, epsilon, own);
  own.finish();
  return oracle;
}

/** An oracle as a spec of its own. If it is optional, its last item is no value. */
export function overDomain(build: OracleBuilder): Builder<number> {
  return (parameters, epsilon) => {
    const domain = readDomain(parameters.take("domain"));
    const optional = parameters.optional();
    return {
      ...build(domain.size + optional, epsilon, parameters),
      standIn: optional ? domain.size : domain.standIn,
      itemOf(value) {
        const text = asText(value);
        return optional && !text ? domain.size : domain.cellOf(text);
      },
    };
  };
}
