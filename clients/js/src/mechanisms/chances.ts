/** Thresholds out of 2^64, in integer arithmetic, and always rounded towards privacy. */

import { CERTAIN } from "../random.js";
import { need } from "./parameters.js";

const FRACTION_BITS = 256;

/** Odds are held in fixed point, as multiples of 1 / ONE. */
export const ONE = 1n << BigInt(FRACTION_BITS);

/**
 * E, a number just under e^exponent. `Math.exp` may round up, which would overspend.
 *
 * Every term of the series is positive and is rounded down, and the tail is left out.
 */
export function oddsUnder(exponent: number): bigint {
  const scaled = BigInt(exponent * 2 ** FRACTION_BITS); // A power of two scales a double exactly.
  let sum = 0n;
  for (let term = ONE, order = 1n; term; order++) {
    sum += term;
    term = (term * scaled) / (ONE * order);
  }
  return sum;
}

/** (E - 1) / (E - 1 + R), rounded down, if each item owns `owned` of `all` outputs. */
export function truthfulThreshold(odds: bigint, all: number | bigint, owned: number | bigint = 1) {
  const gain = (odds - ONE) * BigInt(owned);
  const threshold = (CERTAIN * gain) / (gain + ONE * BigInt(all));
  need(threshold > 0n, "its reports would say nothing");
  return threshold;
}

/** 1 / (E + 1), rounded up. */
export function flipThreshold(odds: bigint): bigint {
  return (CERTAIN * ONE + odds + ONE - 1n) / (odds + ONE);
}
