/**
 * The arithmetic of a device's budget.
 *
 * Argument: every report adds a charge, which is a span of time and an amount. A charge counts in
 * full against every period that its span touches, and is never forgotten, only joined to another.
 * Joining widens a span and adds the amounts, so no period's total ever falls. Hence no clock and
 * no new period can make spent epsilon unspent.
 */

export interface Limits {
  epsilon: number;
  /** In seconds. Periods are counted from 1970, in UTC. */
  period: number;
  lifetime: number | null;
}

export interface Charge {
  start: number;
  end: number;
  /** Whole millionths of epsilon, rounded up, so that ten reports at 0.1 come to exactly 1. */
  millionths: number;
}

const MILLION = 1e6;
const MAX_CHARGES = 256;

/** A charge on the period that holds the moment `now`. */
export function chargeFor(epsilon: number, period: number, now: number): Charge {
  const start = Math.floor(now / period) * period;
  const nearest = Math.round(epsilon * MILLION);
  const millionths = nearest / MILLION < epsilon ? nearest + 1 : nearest;
  return { start, end: start + period, millionths };
}

export function overlapping(charges: Charge[], { start, end }: Charge): Charge[] {
  return charges.filter((charge) => charge.start < end && start < charge.end);
}

/** Whether `charge` may join `charges`. Callers have checked that it is within `limit` alone. */
export function fits(charges: Charge[], charge: Charge, limit: number | null): boolean {
  // Rounding up must not refuse a first report that uses the whole of a limit such as ln 3.
  if (limit === null || charges.length === 0) return true;
  return charges.reduce((sum, it) => sum + it.millionths, charge.millionths) / MILLION <= limit;
}

/** Adds a charge. The two earliest become one when the list is full, so that it stays small. */
export function withCharge(charges: Charge[], charge: Charge): Charge[] {
  const same = charges.find(({ start, end }) => start === charge.start && end === charge.end);
  const all = [...charges.filter((it) => it !== same), same ? joined(same, charge) : charge];
  const [first, second, ...later] = all.sort((a, b) => a.start - b.start);
  return first && second && all.length > MAX_CHARGES ? [joined(first, second), ...later] : all;
}

function joined(earlier: Charge, later: Charge): Charge {
  const end = Math.max(earlier.end, later.end);
  return { start: earlier.start, end, millionths: earlier.millionths + later.millionths };
}

/**
 * The limits that hold from now on for a collector, which may only tighten those `held`.
 * A single spec offers none, and stays under those of a collection that came before it.
 */
export function tightened(held: Limits | null, offered: Limits | null, epsilon: number) {
  const limits = offered ?? held;
  if (!held || !limits) return limits;
  const refuse = (name: string, was: number | null, now: number | null) =>
    new Error(
      `The collector's spec would loosen this device's budget: ${name} was ${was}, and is now ` +
        `${now ?? "absent"}. A new version may only tighten it.`,
    );
  if (epsilon > held.epsilon) throw refuse("epsilon", held.epsilon, epsilon);
  if (limits.period < held.period) throw refuse("period", held.period, limits.period);
  if ((limits.lifetime ?? Infinity) > (held.lifetime ?? Infinity)) {
    throw refuse("lifetime_epsilon", held.lifetime, limits.lifetime);
  }
  return limits;
}
