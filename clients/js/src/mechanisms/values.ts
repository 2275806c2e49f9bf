/** Users' values as canonical text, and as cells of a domain. `beam_ldp/core/values.py` rules. */

import { numberText } from "../digest.js";
import { checkedInteger, checkedTexts, MAX_DOMAIN } from "./parameters.js";

/** It carries no text, since a value is private. The client catches it and sends a stand-in. */
export class UnfitValue extends Error {}

/** The entries of a Map or of a plain object, which are what Python calls mappings. */
export function asMapping(value: unknown): Map<unknown, unknown> | null {
  if (value instanceof Map) return value as Map<unknown, unknown>;
  if (typeof value !== "object" || value === null || Symbol.iterator in value) return null;
  const isPlain = Object.prototype.toString.call(value) === "[object Object]";
  return isPlain ? new Map(Object.entries(value)) : null;
}

/** The members of an array, a Set or the like. Text, bytes and mappings are not lists. */
export function asList(value: unknown): unknown[] | null {
  if (typeof value !== "object" || value === null || !(Symbol.iterator in value)) return null;
  if (value instanceof Uint8Array || value instanceof Map) return null;
  return [...(value as Iterable<unknown>)];
}

/** A value's text in NFC, or null if it is missing. 7, 7n and "7" are one value. */
export function asText(value: unknown): string | null {
  if (value === null || value === undefined || Number.isNaN(value)) return null;
  if (typeof value === "number") {
    return Number.isFinite(value) ? numberText(value) : String(value).replace("Infinity", "inf");
  }
  if (value instanceof Uint8Array) {
    try {
      return asText(new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(value));
    } catch {
      return null;
    }
  }
  if (asMapping(value) ?? asList(value)) throw new UnfitValue();
  return (value as { toString(): string }).toString().normalize("NFC");
}

/** A value in UTF-8. A missing one is empty, and half a surrogate pair is "?", as in Python. */
export function asUtf8(value: unknown): Uint8Array {
  return new TextEncoder().encode((asText(value) ?? "").replace(/\p{Surrogate}/gu, "?"));
}

/** The integers below a size, or listed texts followed by one cell for everything else. */
export interface Domain {
  size: number;
  /** The cell for an unfit value: 0 among integers, and otherwise the last. */
  standIn: number;
  cellOf(text: string | null): number;
}

export function readDomain(definition: unknown): Domain {
  if (typeof definition !== "number") {
    const cells = checkedTexts("domain", definition, 1);
    const other = cells.size;
    return { size: other + 1, standIn: other, cellOf: (text) => cells.get(text) ?? other };
  }
  const size = checkedInteger("domain", definition, 2, MAX_DOMAIN);
  const cellOf = (text: string | null) => {
    if (!/^(0|[1-9]\d*)$/.test(text ?? "") || Number(text) >= size) throw new UnfitValue();
    return Number(text);
  };
  return { size, standIn: 0, cellOf };
}
