/**
 * Plays new devices for Python's audit. Each line of input is `{spec, value, count}` in JSON, and
 * is answered by a line with that many messages, in hex and with spaces between them.
 */

import { createInterface } from "node:readline";

import { loadRandomiser } from "../src/mechanisms/index.js";
import { secureRandom } from "../src/random.js";

const random = secureRandom();
for await (const line of createInterface({ input: process.stdin })) {
  const { spec, value, count } = JSON.parse(line);
  const randomiser = await loadRandomiser(spec);
  const messages = Array.from({ length: count }, () =>
    Buffer.from(randomiser.message(value, Date.now() / 1000, random)).toString("hex"),
  );
  process.stdout.write(`${messages.join(" ")}\n`);
}
