/**
 * A device that reports to a collector.
 *
 * Guarantee: its reports in one of the app's periods have, together, local differential privacy
 * with at most `maxEpsilon`. The unit is one storage, which in a browser is one site in one
 * profile. It trusts the page's scripts, its random numbers, its clock and its storage.
 *
 * Argument: a message is made only in `spend`, under the lock, and is stored in the same write as
 * its charge. The outbox sends only what is stored. So a crash before that write has sent nothing,
 * and after it the same bytes come again. Nothing but `Published.message` sees the values.
 */

import { chargeFor, fits, overlapping, tightened, withCharge } from "./budget.js";
import { fetchSpec } from "./http.js";
import { type Options, type Settings, settingsOf } from "./options.js";
import { type Delivery, Outbox } from "./outbox.js";
import { loadPublished, type Published } from "./published.js";
import { DeviceState, toHex } from "./state.js";

export interface Outcome extends Delivery {
  /** The epsilon that this call spent. It is 0 if no report was due, or the budget is used up. */
  spent: number;
}

export interface Device {
  /** The digest of the spec or collection, as worked out on the device. */
  readonly sha256: string;
  /**
   * Reports if a report is due, and sends all that are waiting. No value makes it fail.
   * Call it on a schedule that does not depend on the values.
   *
   * @param values Under a collection, an object with a value for each metric. Otherwise one value.
   */
  report(values: unknown): Promise<Outcome>;
  /** Sends the waiting messages now, and gives the number that are still unacknowledged. */
  flush(): Promise<number>;
  /** Ends the retries in the background. Waiting messages stay stored for the next `connect`. */
  close(): void;
}

/** Fetches and checks the collector's spec, or takes the saved one if it is out of reach. */
export async function connect(url: string | URL, options: Options): Promise<Device> {
  const settings = settingsOf(url, options);
  const { collector } = settings;
  const state = new DeviceState(settings.storage, collector);
  const text = (await fetchSpec(collector)) ?? (await state.savedSpec());
  if (text === null) {
    throw new Error(
      `${collector} cannot be reached, and this device has no saved spec. Is the collector ` +
        "running, with this page's origin under --allow-origin?",
    );
  }
  const published = await loadPublished(text);
  requireAllowed(published, settings);
  await state.open(text, (account) => {
    account.limits = tightened(account.limits, published.limits, published.epsilon);
  });
  const outbox = new Outbox(collector, state);
  outbox.sendInBackground();
  return {
    sha256: published.sha256,
    report: async (values) => ({
      spent: await spend(values, published, settings, state),
      ...(await outbox.send()),
    }),
    flush: async () => (await outbox.send()).waiting,
    close: () => outbox.close(),
  };
}

function requireAllowed({ sha256, epsilon }: Published, settings: Settings): void {
  if (settings.sha256 !== null && settings.sha256 !== sha256) {
    throw new Error(`The spec's SHA-256 is ${sha256}, but the app has pinned ${settings.sha256}.`);
  }
  const { epsilon: maxEpsilon, lifetime: maxLifetimeEpsilon } = settings.limits;
  for (const [name, limit] of Object.entries({ maxEpsilon, maxLifetimeEpsilon })) {
    if (limit !== null && !(epsilon <= limit)) {
      throw new Error(`The spec's epsilon is ${epsilon}, but the app's ${name} is ${limit}.`);
    }
  }
}

function spend(values: unknown, published: Published, settings: Settings, state: DeviceState) {
  const { epsilon } = published;
  const app = settings.limits;
  return state.change((account, everywhere) => {
    const now = Math.floor(settings.clock() / 1000);
    if (!Number.isSafeInteger(now)) throw new Error("clock must give milliseconds since 1970.");
    // Another tab may have accepted a tighter version since this one connected.
    const limits = tightened(account.limits, published.limits, epsilon);
    const step = limits?.period ?? Math.min(published.step, app.period);
    const onCollector = chargeFor(epsilon, step, now);
    const onApp = chargeFor(epsilon, app.period, now);
    const isAllowed =
      overlapping(account.charges, onCollector).length === 0 &&
      fits(account.charges, onCollector, limits?.lifetime ?? null) &&
      fits(overlapping(everywhere.charges, onApp), onApp, app.epsilon) &&
      fits(everywhere.charges, onApp, app.lifetime);
    if (!isAllowed) return 0;
    account.charges = withCharge(account.charges, onCollector);
    everywhere.charges = withCharge(everywhere.charges, onApp);
    const message = toHex(published.message(values, now));
    account.unacknowledged.push({ message, key: settings.key });
    return epsilon;
  });
}
