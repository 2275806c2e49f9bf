/** What a collector publishes, a single spec or a collection, checked and ready to report under. */

import type { Limits } from "./budget.js";
import { digestOf } from "./digest.js";
import { loadRandomiser, type Randomiser } from "./mechanisms/index.js";
import { secureRandom } from "./random.js";

export interface Published {
  sha256: string;
  epsilon: number;
  /** In seconds. A report's time is the start of its step, and a step gets one report. */
  step: number;
  /** Only a collection has limits of its own. */
  limits: Limits | null;
  /** It never throws, and the length of what it gives does not depend on `values`. */
  message(values: unknown, now: number): Uint8Array;
}

type Fields = Record<string, unknown>;

interface Metric {
  name: string;
  weight: number;
  randomiser: Randomiser;
}

const MAX_WEIGHT = 1000;
const MAX_SPECS = 4096;
const COLLECTION_PARAMETERS = "epsilon period lifetime_epsilon specs weights earlier".split(" ");

export async function loadPublished(text: string): Promise<Published> {
  const document = fieldsOf(parsed(text));
  if (document.mechanism === "collection") return loadCollection(document);
  const randomiser = await loadRandomiser(document);
  const { sha256, epsilon, timeResolution: step } = randomiser;
  const message = (value: unknown, now: number) => randomiser.message(value, now, secureRandom());
  return { sha256, epsilon, step, limits: null, message };
}

/**
 * Guarantee: epsilon-local DP for any two sets of values, for one device in one period.
 *
 * Argument: the metric is drawn before the values are looked at, and is reported even if it has no
 * value. Given the metric, any two sets of values are two inputs of its spec, whose epsilon is
 * checked here to be at most the collection's.
 */
async function loadCollection(document: Fields): Promise<Published> {
  const { format, format_version, version } = document;
  const parameters = fieldsOf(document.parameters);
  const { epsilon, period, lifetime_epsilon: lifetime = null, specs, weights } = parameters;
  check(
    format === "beam-ldp spec" &&
      format_version === 1 &&
      version === 1 &&
      Object.keys(parameters).every((name) => COLLECTION_PARAMETERS.includes(name)),
    "this release does not know its version",
  );
  const sha256 = await digestOf(document);
  check(document.fingerprint === sha256.slice(0, 16), "its fingerprint does not match");
  check(typeof epsilon === "number" && epsilon > 0, "its epsilon is not above 0");
  check(isWhole(period, 1, Number.MAX_SAFE_INTEGER), "its period is not in whole seconds");
  check(
    lifetime === null || (typeof lifetime === "number" && lifetime >= epsilon),
    "its lifetime_epsilon is under its epsilon",
  );
  check(
    Array.isArray(specs) &&
      Array.isArray(weights) &&
      weights.length === specs.length &&
      specs.length <= MAX_SPECS &&
      weights.every((weight) => isWhole(weight, 0, MAX_WEIGHT)) &&
      weights.some((weight) => weight > 0),
    "its weights do not fit its metrics",
  );
  const limits = { epsilon, period, lifetime };
  const metrics: Metric[] = [];
  for (const [index, weight] of weights.entries()) {
    if (weight > 0) metrics.push(await loadMetric(fieldsOf(specs[index]), weight, limits));
  }
  const totalWeight = metrics.reduce((sum, { weight }) => sum + weight, 0);
  const message = (values: unknown, now: number) => {
    const random = secureRandom();
    let ticket = random.below(totalWeight);
    const { name, randomiser } = metrics.find(({ weight }) => (ticket -= weight) < 0) as Metric;
    return randomiser.message(valueOf(values, name), now, random);
  };
  return { sha256, epsilon, step: period, limits, message };
}

async function loadMetric(spec: Fields, weight: number, limits: Limits): Promise<Metric> {
  const { metric: name, optional } = fieldsOf(spec.parameters);
  check(typeof name === "string" && name !== "", "a metric has no name");
  check(optional === true, `${name} is not optional`);
  const randomiser = await loadRandomiser(spec);
  check(randomiser.epsilon <= limits.epsilon, `${name} has more than the collection's epsilon`);
  check(randomiser.timeResolution === limits.period, `${name} has a period of its own`);
  return { name, weight, randomiser };
}

function valueOf(values: unknown, metric: string): unknown {
  try {
    return (values instanceof Map ? values.get(metric) : fieldsOf(values)[metric]) ?? null;
  } catch {
    // The values' own code may throw anything.
    return null;
  }
}

function parsed(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    throw new Error("The spec is not JSON. Is that a collector's address?");
  }
}

function fieldsOf(value: unknown): Fields {
  return typeof value === "object" && value !== null ? (value as Fields) : {};
}

function isWhole(value: unknown, low: number, high: number): value is number {
  return typeof value === "number" && Number.isInteger(value) && low <= value && value <= high;
}

function check(holds: boolean, fault: string): asserts holds {
  if (!holds) throw new Error(`The collection is refused, because ${fault}.`);
}
