/** What an app passes to `connect`, and the checks on it. */

import type { Limits } from "./budget.js";
import { browserStorage, type DeviceStorage } from "./storage.js";

export interface Options {
  /** The most epsilon that this device spends in one `period`, whatever any collector says. */
  maxEpsilon: number;
  /** Seconds, or text such as "15m", "1h" or "7d". It is a day by default. */
  period?: number | string;
  /** The most epsilon that this device spends in all periods together. */
  maxLifetimeEpsilon?: number;
  /** Where the device keeps its state. It is IndexedDB by default, and Node must pass one. */
  storage?: DeviceStorage;
  /** A public label that the collector has declared, such as a country. It gets no noise. */
  key?: string;
  /** The digest that `beam-ldp spec` prints. Any other spec is then refused. */
  sha256?: string;
  /** The device's own time, in milliseconds since 1970. It is `Date.now` by default. */
  clock?: () => number;
}

export interface Settings {
  /** The collector's address, ending in a slash. */
  collector: string;
  limits: Limits;
  storage: DeviceStorage;
  key: string | null;
  sha256: string | null;
  clock: () => number;
}

const SECONDS_IN: Record<string, number> = { s: 1, m: 60, h: 3600, d: 86_400, w: 604_800 };

export function settingsOf(url: string | URL, options: Partial<Options> = {}): Settings {
  const { maxEpsilon, period, maxLifetimeEpsilon, storage, key, sha256, clock, ...rest } = options;
  // A misspelt limit or pin would otherwise protect nobody, and say nothing.
  for (const name in rest) throw new Error(`connect has no option called ${name}.`);
  if (key !== undefined && (typeof key !== "string" || !key)) {
    throw new Error("key must be text that the collector has declared with --keys.");
  }
  if (sha256 !== undefined && !/^[0-9a-f]{64}$/i.test(sha256)) {
    throw new Error("sha256 must be the 64 hex digits that `beam-ldp spec` prints.");
  }
  if (storage && (typeof storage.get !== "function" || typeof storage.set !== "function")) {
    throw new Error("storage needs get and set, as a Map has. In a browser, leave it out.");
  }
  if (!globalThis.crypto?.subtle) {
    throw new Error("This page has no Web Crypto. Serve it over HTTPS, or from localhost.");
  }
  return {
    collector: addressOf(url),
    limits: {
      epsilon: positive("maxEpsilon", maxEpsilon),
      period: secondsIn(period ?? "1d"),
      lifetime:
        maxLifetimeEpsilon === undefined
          ? null
          : positive("maxLifetimeEpsilon", maxLifetimeEpsilon),
    },
    storage: storage ?? browserStorage(),
    key: key ?? null,
    sha256: sha256?.toLowerCase() ?? null,
    clock: clock ?? (() => Date.now()),
  };
}

function positive(name: string, value: number | undefined): number {
  if (value !== undefined && Number.isFinite(value) && value > 0) return value;
  throw new Error(`connect needs ${name} to be a number above 0, as in { ${name}: 4 }.`);
}

function secondsIn(period: number | string): number {
  const [, count, unit] = /^(\d+)([smhdw]?)$/.exec(String(period)) ?? [];
  const seconds = Number(count) * (SECONDS_IN[unit ?? ""] ?? 1);
  if (Number.isSafeInteger(seconds) && seconds > 0) return seconds;
  throw new Error('period must be a whole number of seconds, or text such as "1h" or "7d".');
}

function addressOf(url: string | URL): string {
  try {
    const { protocol, origin, pathname } = new URL(url, globalThis.location?.href);
    if (/^https?:$/.test(protocol)) return origin + pathname.replace(/\/*$/, "/");
  } catch {
    // The message below serves for both faults.
  }
  throw new Error("connect needs the collector's address, beginning with https:// or http://.");
}
