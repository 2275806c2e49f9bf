/** Where a device keeps text between visits, and the locks that its tabs share. */

/** A `Map` will do. Either method may return a promise, and `set` must be durable once it ends. */
export interface DeviceStorage {
  get(name: string): string | null | undefined | Promise<string | null | undefined>;
  set(name: string, text: string): unknown;
}

const DATABASE = "beam-ldp";
const TABLE = "device";

/**
 * IndexedDB shows a finished write to every tab. localStorage does not: each tab has a copy that
 * is updated later, so the next holder of a lock could read the budget from before a charge.
 */
export function browserStorage(): DeviceStorage {
  if (!("indexedDB" in globalThis && globalThis.navigator?.locks)) {
    throw new Error("There is no IndexedDB with Web Locks here. Pass storage, such as a Map.");
  }
  return {
    get: (name) => transact("readonly", (table) => table.get(name) as IDBRequest<string>),
    set: (name, text) => transact("readwrite", (table) => table.put(text, name)),
  };
}

async function transact<T>(
  mode: IDBTransactionMode,
  ask: (table: IDBObjectStore) => IDBRequest<T>,
): Promise<T> {
  const database = await new Promise<IDBDatabase>((resolve, reject) => {
    const opening = indexedDB.open(DATABASE, 1);
    opening.onupgradeneeded = () => opening.result.createObjectStore(TABLE);
    opening.onsuccess = () => resolve(opening.result);
    opening.onerror = () => reject(opening.error ?? new Error());
  });
  return new Promise<T>((resolve, reject) => {
    const transaction = database.transaction(TABLE, mode, { durability: "strict" });
    const request = ask(transaction.objectStore(TABLE));
    transaction.oncomplete = () => resolve(request.result);
    transaction.onabort = () => reject(transaction.error ?? new Error());
  }).finally(() => database.close());
}

const lastInLine = new Map<string, Promise<unknown>>();

/** Runs `work` while nothing else holds the lock `name`: in any tab, or in this Node process. */
export async function exclusively<T>(name: string, work: () => Promise<T>): Promise<T> {
  if (globalThis.navigator?.locks) return await navigator.locks.request(name, work);
  const turn = (lastInLine.get(name) ?? Promise.resolve()).then(work, work);
  lastInLine.set(name, turn);
  try {
    return await turn;
  } finally {
    if (lastInLine.get(name) === turn) lastInLine.delete(name);
  }
}
