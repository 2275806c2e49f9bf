import { readFileSync } from "node:fs";
import { expect, onTestFinished, test, vi } from "vitest";

import { collection, DAY, START, startWorld, STATE, timeOf } from "./collector.js";

const distinct = (posts: Buffer[]) => new Set(posts.map((it) => it.toString("hex"))).size;

test.for([0, 307, 400, 503])("after status %i the same bytes come again", async (status) => {
  const world = await startWorld(collection());
  world.status = status;
  const device = await world.connect();
  expect(await device.report({ browser: "a" })).toMatchObject({ spent: 1, waiting: 1 });
  const again = await device.report({ browser: "b" });
  expect(again).toMatchObject({ spent: 0, waiting: 1 });
  expect(again.problem).toMatch(status === 400 ? "answered 400" : "out of reach");
  world.status = 200;
  expect(await device.flush()).toBe(0);
  const sent = world.posts.length;
  await world.visit(1);
  expect([world.posts.length, distinct(world.posts)]).toEqual([sent, 1]);
  expect(world.paths).not.toContain("/elsewhere");
});

test("offline reports are kept under the saved spec, and a later visit sends them", async () => {
  const world = await startWorld(collection());
  await world.connect();
  world.specStatus = world.status = 0;
  expect([await world.visit(0, { key: "F&R" }), await world.visit(DAY)]).toEqual([1, 1]);
  world.specStatus = world.status = 200;
  world.paths.length = world.posts.length = 0;
  await world.connect({ key: "NZ" });
  await vi.waitFor(() => expect(world.posts.map(timeOf)).toEqual([START, START + DAY]));
  expect(world.paths).toEqual(["/spec", "/reports?key=F%26R", "/reports"]);
});

test("a device retries by itself, and at once when it is back online", async () => {
  const events = new EventTarget();
  vi.stubGlobal("addEventListener", events.addEventListener.bind(events));
  onTestFinished(() => void vi.unstubAllGlobals());
  const world = await startWorld(collection());
  world.status = 503;
  const device = await world.connect();
  await device.report({});
  const sent = world.posts.length;
  await vi.waitFor(() => expect(world.posts.length).toBeGreaterThan(sent), 4000);
  // Without its timer, and with no removeEventListener here, only the event can cause a retry.
  device.close();
  expect(await device.flush()).toBe(1);
  world.status = 200;
  events.dispatchEvent(new Event("online"));
  await vi.waitFor(() => expect(world.storage.get(STATE)).toContain('"unacknowledged":[]'));
  expect(distinct(world.posts)).toBe(1);
});

test("a refused message does not hold up later ones", async () => {
  const world = await startWorld(collection());
  world.status = 422;
  await world.visit(0);
  await world.visit(DAY);
  expect(distinct(world.posts)).toBe(2);
});

test("a new device needs the collector, and a spec that is gone stops an old one", async () => {
  const world = await startWorld(collection());
  await world.connect();
  world.specStatus = 0;
  await expect(world.connect({ storage: new Map() })).rejects.toThrow("cannot be reached");
  world.specStatus = 404;
  await expect(world.connect()).rejects.toThrow("answered 404");
});

test("a request has no cookie, referrer or cache, and its message is already stored", async () => {
  const world = await startWorld(collection());
  const realFetch = fetch;
  const storedFirst: boolean[] = [];
  const spy = vi.spyOn(globalThis, "fetch").mockImplementation((url, request) => {
    const body = request?.body as Uint8Array | undefined;
    if (body)
      storedFirst.push(!!world.storage.get(STATE)?.includes(Buffer.from(body).toString("hex")));
    return realFetch(url, request);
  });
  onTestFinished(() => spy.mockRestore());
  await world.visit(0);
  const anonymous = { credentials: "omit", referrerPolicy: "no-referrer", cache: "no-store" };
  expect(spy.mock.calls.map(([, request]) => request)).toMatchObject([anonymous, anonymous]);
  expect(storedFirst).toEqual([true]);
});

const blocked = (): Promise<never> => Promise.reject(new Error("blocked"));

test.for([
  ["cannot be read", { get: blocked }],
  ["cannot be written", { set: blocked }],
  ["does not keep", { set: (): void => undefined }],
] as const)("storage that %s stops the device", async ([message, fault]) => {
  const world = await startWorld(collection());
  const device = await world.connect();
  Object.assign(world.storage, fault);
  await expect(device.report({})).rejects.toThrow(message);
  await expect(world.connect({ storage: Object.assign(new Map(), fault) })).rejects.toThrow(
    message,
  );
  expect(world.posts).toEqual([]);
});

test.for<[string, (text: string) => unknown]>([
  ["cut short", (text) => text.slice(0, -9)],
  ["empty", () => ""],
  ["lost", () => undefined],
  ["no state", () => "{}"],
  ["no text", () => 7],
  ["edited", (text) => text.replaceAll("1000000", "0")],
  ["of a later release", (text) => text.replace('"format_version":1', '"format_version":2')],
])("a state that is %s stops the device, and is left as it is", async ([, damage]) => {
  const world = await startWorld(collection());
  const device = await world.connect();
  await device.report({});
  const damaged = damage(world.storage.get(STATE) as string);
  world.storage.set(STATE, damaged as string);
  await expect(world.visit(DAY)).rejects.toThrow("damaged");
  await expect(device.report({})).rejects.toThrow("damaged");
  expect([world.posts.length, world.storage.get(STATE)]).toEqual([1, damaged]);
});

test("the storage holds no value", async () => {
  const world = await startWorld(collection());
  world.status = 503;
  await (await world.connect()).report({ browser: "secret" });
  expect([...world.storage.values()].join()).not.toMatch(/secret|736563726574/);
});

test("version 1 of the state opens, with its charges and its waiting message", async () => {
  const read = (name: string) =>
    readFileSync(new URL(`../../../tests/golden/v1/${name}`, import.meta.url), "utf8");
  const world = await startWorld(null);
  const bodies: string[] = [];
  const spy = vi.spyOn(globalThis, "fetch").mockImplementation(async (url, request) => {
    if (request?.body)
      bodies.push(`${url} ${Buffer.from(request.body as Uint8Array).toString("hex")}`);
    return new Response(read("collection.json"));
  });
  onTestFinished(() => spy.mockRestore());
  world.url = "http://127.0.0.1:8080";
  world.storage.set(STATE, read("web-state.json"));
  expect(await world.visit(0)).toBe(0);
  const [message] = /c301\w{80,}/.exec(read("web-state.json")) ?? [];
  expect(bodies).toEqual([`${world.url}/reports?key=FR ${message}`]);
  expect(await world.visit(DAY)).toBe(1.5);
});
