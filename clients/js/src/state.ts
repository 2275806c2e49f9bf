/** A device's stored state. One document covers every spec and every collector. */

import type { Charge, Limits } from "./budget.js";
import { type DeviceStorage, exclusively } from "./storage.js";

export interface Waiting {
  /** In hex. */
  message: string;
  key: string | null;
}

/** What a device knows of one collector. */
export interface Account {
  limits: Limits | null;
  charges: Charge[];
  unacknowledged: Waiting[];
}

interface State {
  /** These are on the app's own periods. */
  charges: Charge[];
  collectors: Record<string, Account>;
}

const STATE = "beam-ldp state";
const ENVELOPE = { format: "beam-ldp web state", format_version: 1 };

export class DeviceState {
  private readonly specName: string;

  constructor(
    private readonly storage: DeviceStorage,
    private readonly collector: string,
  ) {
    this.specName = `beam-ldp spec ${collector}`;
  }

  /** The text of the last spec that this device accepted from the collector. */
  savedSpec(): Promise<string | null> {
    return this.read(this.specName);
  }

  /** Creates the state if the device is new, lets `accept` check it, and then saves the spec. */
  open(spec: string, accept: (account: Account) => void): Promise<void> {
    return exclusively(STATE, async () => {
      const saved = await this.savedSpec();
      // A spec is saved after the state, so a spec without a state shows that one has been lost.
      await this.edit(accept, saved === null);
      if (saved !== spec) await this.write(this.specName, spec);
    });
  }

  /** Holds the lock from reading to writing, and gives its result only once that is stored. */
  change<T>(work: (account: Account, state: State) => T): Promise<T> {
    return exclusively(STATE, () => this.edit(work, false));
  }

  private async edit<T>(work: (account: Account, state: State) => T, mayBeNew: boolean) {
    const text = await this.read(STATE);
    const isNew = text === null && mayBeNew;
    const state: State = isNew ? { charges: [], collectors: {} } : await parsed(text);
    const before = JSON.stringify(state);
    const account = (state.collectors[this.collector] ??= {
      limits: null,
      charges: [],
      unacknowledged: [],
    });
    const result = work(account, state);
    if (JSON.stringify(state) !== before) await this.write(STATE, await sealed(state));
    return result;
  }

  private async read(name: string): Promise<string | null> {
    try {
      return (await this.storage.get(name)) ?? null;
    } catch (cause) {
      throw stopped("cannot be read", cause);
    }
  }

  private async write(name: string, text: string): Promise<void> {
    try {
      await this.storage.set(name, text);
    } catch (cause) {
      throw stopped("cannot be written", cause);
    }
    if ((await this.read(name)) !== text) throw stopped("does not keep what is written");
  }
}

function stopped(fault: string, cause?: unknown): Error {
  const message = `The device's storage ${fault}, so it cannot keep to its budget and has stopped.`;
  return new Error(message, { cause });
}

async function sealed(state: State): Promise<string> {
  const bytes = new TextEncoder().encode(JSON.stringify(state));
  const checksum = toHex(new Uint8Array(await crypto.subtle.digest("SHA-256", bytes)));
  return JSON.stringify({ ...ENVELOPE, checksum, state });
}

/** Sealing the state again must give the same text, which checks the format and the checksum. */
async function parsed(text: string | null): Promise<State> {
  try {
    const { state } = JSON.parse(text ?? "") as { state: State };
    if ((await sealed(state)) === text) return state;
  } catch {
    // The message below serves for both faults.
  }
  throw stopped("is damaged, or was written by a later release");
}

export function toHex(bytes: Uint8Array): string {
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

export function fromHex(text: string) {
  return Uint8Array.from(text.match(/../g) ?? [], (digits) => parseInt(digits, 16));
}
