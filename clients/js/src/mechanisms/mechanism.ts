/** What every mechanism gives the client. */

import type { Random } from "../random.js";
import type { Bytes } from "./message.js";
import type { Parameters } from "./parameters.js";

/** Turns an item into a random payload, which always has `payloadBytes` bytes. */
export interface Channel<Item> {
  payloadBytes: number;
  draw(item: Item, random: Random): Bytes;
}

export interface Mechanism<Item> extends Channel<Item> {
  /** All that looks at the value. It draws nothing, and throws on a value that it cannot take. */
  itemOf(value: unknown): Item;
  /** The item for such a value. Some good value has it too, so the guarantee covers it. */
  standIn: Item;
}

export type Builder<Item> = (parameters: Parameters, epsilon: number) => Mechanism<Item>;
