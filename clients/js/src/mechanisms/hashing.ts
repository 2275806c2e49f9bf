/** The public hashes of `beam_ldp/core/hashing.py`. Privacy does not rest on them. */

import { wordAt } from "../words.js";

const wrapped = (integer: bigint) => BigInt.asUintN(64, integer);
const rotated = (word: bigint, bits: bigint) => wrapped(word << bits) | (word >> (64n - bits));
const stirred = (word: bigint, bits: bigint, factor = 1n) =>
  wrapped((word ^ (word >> bits)) * factor);

/** The output of SplitMix64 (Steele, Lea and Flood 2014) at `position`, counted from 0. */
export function splitmix(seed: bigint, position: number): bigint {
  const state = wrapped(seed + BigInt(position + 1) * 0x9e3779b97f4a7c15n);
  return stirred(stirred(stirred(state, 30n, 0xbf58476d1ce4e5b9n), 27n, 0x94d049bb133111ebn), 31n);
}

/** The first 64 bits of Austin Appleby's MurmurHash3 (x64, 128 bits), with the seed 0. */
export function murmur(bytes: Uint8Array): bigint {
  const [c1, c2] = [0x87c37b91114253d5n, 0x4cf5ad432745937fn];
  let [h1, h2] = [0n, 0n];
  for (let start = 0; start < bytes.length; start += 16) {
    const isWholeBlock = start + 16 <= bytes.length;
    h1 ^= wrapped(rotated(wrapped(wordAt(bytes, start) * c1), 31n) * c2);
    if (isWholeBlock) h1 = wrapped((rotated(h1, 27n) + h2) * 5n + 0x52dce729n);
    h2 ^= wrapped(rotated(wrapped(wordAt(bytes, start + 8) * c2), 33n) * c1);
    if (isWholeBlock) h2 = wrapped((rotated(h2, 31n) + h1) * 5n + 0x38495ab5n);
  }
  const length = BigInt(bytes.length);
  h1 = wrapped((h1 ^ length) + (h2 ^ length));
  h2 = wrapped((h2 ^ length) + h1);
  const finished = (word: bigint) =>
    stirred(stirred(stirred(word, 33n, 0xff51afd7ed558ccdn), 33n, 0xc4ceb9fe1a85ec53n), 33n);
  return wrapped(finished(h1) + finished(h2));
}
