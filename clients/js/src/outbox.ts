/** Sends a device's stored messages, unchanged, until the collector acknowledges them. */

import { post, UNREACHABLE } from "./http.js";
import type { DeviceState, Waiting } from "./state.js";
import { exclusively } from "./storage.js";

const FIRST_RETRY_MS = 1000;
const LONGEST_RETRY_MS = 300_000;

export interface Delivery {
  /** How many stored messages the collector has not yet acknowledged. */
  waiting: number;
  /** Why a message was not acknowledged, for the app's developer. */
  problem: string | null;
}

export class Outbox {
  private timer: ReturnType<typeof setTimeout> | undefined;
  private delay = FIRST_RETRY_MS;
  private isClosed = false;

  constructor(
    private readonly collector: string,
    private readonly state: DeviceState,
  ) {
    globalThis.addEventListener?.("online", this.sendInBackground);
  }

  /** Nobody awaits this, so a fault in the storage is left for the app's next call to meet. */
  readonly sendInBackground = (): void => void this.send().catch(() => undefined);

  /** A refused message is kept for the next call, and does not hold up those behind it. */
  async send(): Promise<Delivery> {
    let problem: string | null = null;
    for (const waiting of await this.waiting()) {
      problem = (await this.deliver(waiting)) ?? problem;
      if (problem === UNREACHABLE) break;
    }
    if (problem === UNREACHABLE) this.retryLater();
    else this.delay = FIRST_RETRY_MS;
    return { waiting: (await this.waiting()).length, problem };
  }

  close(): void {
    this.isClosed = true;
    clearTimeout(this.timer);
    globalThis.removeEventListener?.("online", this.sendInBackground);
  }

  private waiting(): Promise<Waiting[]> {
    return this.state.change((account) => account.unacknowledged);
  }

  /** Each message has a lock, so that two tabs do not both send it and neither blocks the state. */
  private deliver(waiting: Waiting) {
    const isThis = (other: Waiting) => other.message === waiting.message;
    const headerWithId = waiting.message.slice(0, 68);
    return exclusively(`beam-ldp sending ${headerWithId}`, async () => {
      if (!(await this.waiting()).some(isThis)) return null;
      const problem = await post(this.collector, waiting);
      if (problem === null) {
        await this.state.change((account) => {
          account.unacknowledged = account.unacknowledged.filter((other) => !isThis(other));
        });
      }
      return problem;
    });
  }

  private retryLater(): void {
    if (this.isClosed || this.timer !== undefined) return;
    this.timer = setTimeout(() => {
      this.timer = undefined;
      this.sendInBackground();
    }, this.delay);
    this.delay = Math.min(2 * this.delay, LONGEST_RETRY_MS);
    // A retry must not keep a Node process alive.
    (this.timer as unknown as { unref?: () => void }).unref?.();
  }
}
