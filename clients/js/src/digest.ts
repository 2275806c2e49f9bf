/** A spec's canonical JSON and its SHA-256, as `beam_ldp/core/spec.py` defines them. */

/** A finite number as Python writes it, but a whole one without a fraction. */
export function numberText(number: number): string {
  if (Number.isInteger(number)) return BigInt(number).toString();
  if (Math.abs(number) >= 1e-4) return String(number);
  return number.toExponential().replace(/e-(\d)$/, "e-0$1");
}

export function canonicalJson(value: unknown): string {
  if (typeof value === "number") return numberText(value);
  if (Array.isArray(value)) return `[${value.map(canonicalJson).join()}]`;
  if (typeof value !== "object" || value === null) return JSON.stringify(value);
  const members = Object.entries(value)
    .sort(([first], [second]) => (first < second ? -1 : 1))
    .map(([key, member]) => `${JSON.stringify(key)}:${canonicalJson(member)}`);
  return `{${members.join()}}`;
}

/**
 * 64 hex digits that pin all that a device uses of a spec, a collection or one of its metrics.
 * The fingerprint is the first 16. Whatever the document says of its own is not read.
 */
export async function digestOf(document: unknown): Promise<string> {
  const { mechanism, parameters, version } = Object(document) as Record<string, unknown>;
  const text = new TextEncoder().encode(canonicalJson({ mechanism, parameters, version }));
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", text));
  return Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
