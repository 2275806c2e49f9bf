/** Starts the sample page and its collector, each on a free port of the loopback address. */

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

const near = (path) => fileURLToPath(new URL(path, import.meta.url));
const BEAM_LDP = near("../../../.venv/bin/beam-ldp");
const KEYS = "US,FR,NZ,elsewhere";
const FILES = new Map([
  ["/", ["page/index.html", "text/html"]],
  ["/app.js", ["page/app.js", "text/javascript"]],
  ["/beam-ldp.js", ["../dist/beam-ldp.js", "text/javascript"]],
]);

function beamLdp(...words) {
  return promisify(execFile)(BEAM_LDP, words);
}

/** `folder` gets collection.json, and the reports as they come. */
export async function startServers(folder) {
  const [spec, reports] = [join(folder, "collection.json"), join(folder, "reports")];
  await beamLdp("spec", "--from", near("metrics.toml"), "-o", spec);

  let collector = "";
  const site = createServer((request, response) => {
    const [file, type] = FILES.get(request.url) ?? [];
    if (!file) return response.writeHead(404).end();
    const text = readFileSync(near(file), "utf8").replace('"COLLECTOR"', `"${collector}"`);
    response.writeHead(200, { "content-type": type }).end(text);
  });
  await once(site.listen(0, "127.0.0.1"), "listening");
  const page = `http://127.0.0.1:${site.address().port}`;

  const flags = ["--to", reports, "--port", "0", "--keys", KEYS, "--allow-origin", page];
  const child = spawn(BEAM_LDP, ["serve", spec, ...flags], { stdio: ["ignore", "pipe", "inherit"] });
  const ended = once(child, "exit");
  const stop = async () => {
    site.close();
    site.closeAllConnections();
    child.kill();
    await ended;
  };
  const [line] = await Promise.race([once(createInterface(child.stdout), "line"), ended]);
  collector = /http:\S+/.exec(line)?.[0];
  if (!collector) {
    await stop();
    throw new Error("The collector did not start.");
  }

  const estimate = (output) =>
    beamLdp("estimate", spec, reports, "--window", "1d", "--per-key", "-o", output);
  return { page, collector, estimate, stop };
}
