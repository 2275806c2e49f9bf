/** Made-up people, whose devices report through the real client, each on a clock of its own. */

import { randomInt } from "node:crypto";

import { connect } from "../dist/beam-ldp.js";

const DAY_MS = 86_400_000;
const AT_ONCE = 50;

/** Halfway through, France gets the dark theme by default, and New Zealand's pages slow down. */
function valuesOf(key, isLate) {
  const dark = key === "FR" && isLate ? 70 : 25;
  const fastest = key === "NZ" && isLate ? 1200 : 300;
  const size = randomInt(100);
  return {
    theme: randomInt(100) < dark ? "dark" : "light",
    screen: size < 55 ? "phone" : size < 85 ? "desktop" : size < 95 ? "tablet" : "television",
    load_ms: fastest + randomInt(400),
  };
}

async function playDevice(collector, key, days, today) {
  let now;
  const options = { maxEpsilon: 4, key, storage: new Map(), clock: () => now };
  const device = await connect(collector, options);
  try {
    for (let day = 0; day < days; day++) {
      now = today - (days - 1 - day) * DAY_MS;
      const { spent, waiting, problem } = await device.report(valuesOf(key, day >= days / 2));
      if (!spent || waiting) throw new Error(`A report was not delivered. ${problem ?? ""}`);
    }
  } finally {
    device.close();
  }
}

/** Each device reports on each of `days` days, up to today. `crowds` has each key's devices. */
export async function playDevices(collector, crowds, days) {
  const keys = Object.entries(crowds).flatMap(([key, devices]) => Array(devices).fill(key));
  const today = Date.now();
  const playInTurn = async () => {
    while (keys.length) await playDevice(collector, keys.pop(), days, today);
  };
  await Promise.all(Array.from({ length: AT_ONCE }, playInTurn));
}
