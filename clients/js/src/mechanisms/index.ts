/** Checks a spec, and gives what turns a value into one of its messages. */

import { digestOf } from "../digest.js";
import type { Random } from "../random.js";
import { crosstab } from "./crosstab.js";
import { headList } from "./head-list.js";
import type { Builder, Mechanism } from "./mechanism.js";
import { framed, messageStart, timeBytes } from "./message.js";
import { distribution, mean } from "./numbers.js";
import { ORACLES, overDomain } from "./oracles.js";
import { need, Parameters } from "./parameters.js";
import { valueSet } from "./set.js";
import { countMin, prefixExtending } from "./strings.js";

const MAX_PAYLOAD_BYTES = 2 ** 21;

const MECHANISMS = new Map<unknown, Builder<unknown>>([
  ...[...ORACLES].map(([name, build]) => [name, overDomain(build)] as const),
  ["count-min", countMin],
  ["pem", prefixExtending],
  ["mean", mean],
  ["distribution", distribution],
  ["set", valueSet],
  ["crosstab", crosstab],
  ["head-list", headList],
]);

export interface Randomiser {
  fingerprint: string;
  sha256: string;
  epsilon: number;
  timeResolution: number;
  /**
   * One message, of the same length whatever the value. Every call spends epsilon.
   *
   * It never throws on a value, because a device that stops goes silent, and silence is public.
   */
  message(value: unknown, seconds: number | null, random: Random): Uint8Array;
}

function itemOrStandIn<Item>(mechanism: Mechanism<Item>, value: unknown): Item {
  try {
    return mechanism.itemOf(value);
  } catch {
    return mechanism.standIn; // A value's own code may throw anything.
  }
}

/**
 * Takes a spec's file, parsed, or an entry of a collection's `specs`, which has no envelope.
 * It rejects one that it does not wholly understand.
 */
export async function loadRandomiser(specDocument: unknown): Promise<Randomiser> {
  const document = new Parameters("a spec", specDocument);
  const isKnownFormat =
    (document.take("format") ?? "beam-ldp spec") === "beam-ldp spec" &&
    (document.take("format_version") ?? 1) === 1 &&
    document.take("version") === 1;
  need(isKnownFormat, "its format or version is unknown");
  const build = MECHANISMS.get(document.take("mechanism"));
  need(build, `its mechanism must be one of ${[...MECHANISMS.keys()].join(", ")}`);

  const parameters = new Parameters("parameters", document.take("parameters"));
  const epsilon = parameters.number("epsilon", 0.01, 20);
  const timeResolution = parameters.integer("time_resolution", 1, 366 * 86400);
  parameters.take("metric"); // It only enters the fingerprint.
  const mechanism = build(parameters, epsilon);
  parameters.finish();
  need(mechanism.payloadBytes <= MAX_PAYLOAD_BYTES, "its reports are too long");

  const sha256 = await digestOf(specDocument);
  const fingerprint = sha256.slice(0, 16);
  const claimed = document.take("fingerprint") ?? fingerprint;
  need(claimed === fingerprint, "its parameters do not give its fingerprint");
  const start = messageStart(fingerprint, mechanism.payloadBytes);
  return {
    fingerprint,
    sha256,
    epsilon,
    timeResolution,
    message(value, seconds, random) {
      const time = timeBytes(seconds, timeResolution);
      return framed(start, time, mechanism.draw(itemOrStandIn(mechanism, value), random), random);
    },
  };
}
