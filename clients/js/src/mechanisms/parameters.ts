/** Reads a spec's parameters. The publisher is not trusted, so each one is checked. */

export const MAX_DOMAIN = 2 ** 24;

/** Refuses the spec unless the condition holds. */
export function need(condition: unknown, problem: string): asserts condition {
  if (!condition) {
    throw new Error(
      `This client cannot use the spec: ${problem}. Make the spec again, or update the client.`,
    );
  }
}

export function checkedNumber(name: string, value: unknown, low: number, high: number): number {
  const fits = typeof value === "number" && value >= low && value <= high;
  need(fits, `${name} must be a number from ${low} to ${high}`);
  return value;
}

export function checkedInteger(name: string, value: unknown, low: number, high: number): number {
  need(Number.isInteger(value), `${name} must be a whole number`);
  return checkedNumber(name, value, low, high);
}

export function checkedList(name: string, value: unknown, least: number, most: number): unknown[] {
  const fits = Array.isArray(value) && value.length >= least && value.length <= most;
  need(fits, `${name} must be a list of ${least} to ${most} entries`);
  return value;
}

/** Each text's position in a list of distinct texts. */
export function checkedTexts(name: string, value: unknown, least: number): Map<unknown, number> {
  const texts = checkedList(name, value, least, MAX_DOMAIN - 1);
  const positions = new Map(texts.map((text, position) => [text, position]));
  const fits = positions.size === texts.length && texts.every((text) => typeof text === "string");
  need(fits, `${name} must list distinct texts`);
  return positions;
}

/** A JSON object whose members must all be read: an unknown one might change what is to be sent. */
export class Parameters {
  readonly #unread: Map<string, unknown>;

  constructor(name: string, source: unknown) {
    need(typeof source === "object" && source !== null, `${name} must be an object`);
    this.#unread = new Map(Object.entries(source));
  }

  take(name: string): unknown {
    const value = this.#unread.get(name);
    this.#unread.delete(name);
    return value;
  }

  number(name: string, low: number, high: number): number {
    return checkedNumber(name, this.take(name), low, high);
  }

  integer(name: string, low: number, high: number): number {
    return checkedInteger(name, this.take(name), low, high);
  }

  list(name: string, least: number, most: number): unknown[] {
    return checkedList(name, this.take(name), least, most);
  }

  /** How many items stand for no value: 1 if the spec is `optional`, and otherwise 0. */
  optional(): number {
    const optional = this.take("optional") ?? false;
    need(typeof optional === "boolean", "optional must be true or false");
    return Number(optional);
  }

  finish(): void {
    need(!this.#unread.size, `the parameter ${[...this.#unread.keys()].join(", ")} is unknown`);
  }
}
