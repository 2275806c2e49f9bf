/** A stand-in collector on loopback, and the specs that the device's tests give it. */

import { createServer, type IncomingHttpHeaders } from "node:http";
import type { AddressInfo } from "node:net";
import { onTestFinished } from "vitest";

import { digestOf } from "../src/digest.js";
import { connect, type Options } from "../src/index.js";

export const [HOUR, DAY] = [3600, 86_400];
/** The start of a day, and of a week as counted from 1970. */
export const START = 2800 * 7 * DAY;
export const STATE = "beam-ldp state";

async function published(body: object) {
  const fingerprint = (await digestOf(body)).slice(0, 16);
  return { format: "beam-ldp spec", format_version: 1, fingerprint, ...body };
}

function direct(parameters: object) {
  return { mechanism: "de", version: 1, parameters: { domain: ["a", "b"], ...parameters } };
}

export function single(epsilon: number, parameters: object = {}) {
  return published(direct({ epsilon, time_resolution: HOUR, ...parameters }));
}

export function metric(name: string, parameters: object = {}) {
  return direct({ epsilon: 1, time_resolution: DAY, metric: name, optional: true, ...parameters });
}

export function collection(parameters: Record<string, unknown> = {}) {
  const { epsilon = 1, period = DAY } = parameters;
  const specs = [metric("browser", { epsilon, time_resolution: period })];
  const all = { epsilon, period, specs, weights: [1], ...parameters };
  return published({ mechanism: "collection", version: 1, parameters: all });
}

export function timeOf(message: Buffer): number {
  return Number(message.readBigInt64LE(34));
}

/** Its fields may be changed at any time. A status of 0 hangs up without an answer. */
export async function startWorld(spec: unknown) {
  const world = {
    url: "",
    spec,
    specStatus: 200,
    status: 200,
    now: START,
    storage: new Map<string, string>(),
    posts: [] as Buffer[],
    paths: [] as string[],
    headers: [] as IncomingHttpHeaders[],
    async connect(options: Partial<Options> = {}) {
      const clock = () => 1000 * world.now;
      const all = { maxEpsilon: 4, storage: world.storage, clock, ...options };
      const device = await connect(world.url, all);
      onTestFinished(() => device.close());
      return device;
    },
    /** Loads the page again at this many seconds after the start, and gives what it spends. */
    async visit(seconds: number, options: Partial<Options> = {}) {
      world.now = START + seconds;
      return (await (await world.connect(options)).report({ browser: "a" })).spent;
    },
  };
  const server = createServer(async (request, response) => {
    const parts: Buffer[] = [];
    for await (const part of request) parts.push(part);
    const isPost = request.method === "POST";
    world.paths.push(request.url ?? "");
    world.headers.push(request.headers);
    if (isPost) world.posts.push(Buffer.concat(parts));
    const status = isPost ? world.status : world.specStatus;
    if (status === 0) return void request.socket.destroy();
    const body = isPost ? "{}" : await world.spec;
    response.writeHead(status, {
      location: "/elsewhere",
      etag: '"you"',
      "content-type": "text/html",
    });
    response.end(typeof body === "string" ? body : JSON.stringify(body));
  });
  await new Promise<void>((resolve) => server.listen(0, "127.0.0.1", resolve));
  onTestFinished(() => void server.close().closeAllConnections());
  world.url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return world;
}
