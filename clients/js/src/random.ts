/**
 * The client's only source of randomness, and exact samplers built on it.
 *
 * A chance is an integer threshold T, standing for T / 2^64. No float decides a draw. Each sampler
 * reads the same bytes, in the same order, as its twin in `beam_ldp/core/entropy.py`.
 */

import { widthFor, wordAt } from "./words.js";

export const CERTAIN = 1n << 64n;

const POOL_BYTES = 1024;

export class Random {
  /**
   * @param bytes gives the next so many bytes, all of whose bits are fair coins.
   * @param simulated marks every message as a simulation. Only `secureRandom` may turn it off.
   */
  constructor(
    readonly bytes: (count: number) => Uint8Array,
    readonly simulated = true,
  ) {}

  /** A uniform little-endian integer of so many bytes. */
  word(width: number): bigint {
    return wordAt(this.bytes(width), 0);
  }

  /** An event of chance threshold / 2^64. */
  coin(threshold: bigint): boolean {
    return this.word(8) < threshold;
  }

  /** An exactly uniform integer under `bound`. */
  below(bound: number): number {
    return this.severalBelow(bound, 1)[0] as number;
  }

  /** Independent and exactly uniform integers under `bound`. */
  severalBelow(bound: number, count: number): number[] {
    const limit = BigInt(bound);
    if ((limit & (limit - 1n)) === 0n) {
      return Array.from({ length: count }, () => Number(this.word(widthFor(bound)) % limit));
    }
    // Every result owns the same number of words. The rest, under 1 in 16, are drawn again.
    const width = widthFor(16 * bound);
    const owned = (1n << BigInt(8 * width)) / limit;
    const draws = Array.from({ length: count }, () => Number(this.word(width) / owned));
    const rejected = draws.filter((draw) => draw >= bound).length;
    const again = rejected ? this.severalBelow(bound, rejected).reverse() : [];
    return draws.map((draw) => (draw < bound ? draw : (again.pop() as number)));
  }

  /**
   * 64-bit words whose bits are independent events of chance threshold / 2^64.
   *
   * At each binary digit of the chance, a fair coin either settles a bit to that digit or passes
   * it on, so digit i decides with chance 2^-i. Settled words drop out after every eight digits.
   */
  biasedWords(threshold: bigint, count: number): bigint[] {
    const digits = threshold.toString(2).padStart(64, "0").replace(/0+$/, "");
    const words = Array.from({ length: count }, () => ({ ones: 0n, undecided: CERTAIN - 1n }));
    let live = words;
    for (let place = 0; place < digits.length && live.length; place++) {
      if (place % 8 === 0) live = live.filter((word) => word.undecided);
      for (const word of live) {
        const passed = this.word(8);
        if (digits[place] === "1") word.ones |= word.undecided & ~passed;
        word.undecided &= passed;
      }
    }
    return words.map((word) => word.ones);
  }
}

/** The platform's cryptographic generator. A call to it is slow, so each one fills a pool. */
export function secureRandom(): Random {
  let [pool, used] = [new Uint8Array(0), 0];
  return new Random((count) => {
    if (used + count > pool.length) {
      [pool, used] = [crypto.getRandomValues(new Uint8Array(Math.max(count, POOL_BYTES))), 0];
    }
    return pool.subarray(used, (used += count));
  }, false);
}
