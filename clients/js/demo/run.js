/** `node run.js FOLDER [--keep]` goes from a file of metrics to a dashboard, in a new folder. */

import { once } from "node:events";
import { join } from "node:path";

import { playDevices } from "./devices.js";
import { startServers } from "./servers.js";

const CROWDS = { FR: 1000, US: 600, NZ: 400 };
const DAYS = 6;

const [folder, keep] = process.argv.slice(2);
const dashboard = join(folder, "dashboard");
const servers = await startServers(folder);
const interrupted = Promise.race([once(process, "SIGINT"), once(process, "SIGTERM")]);
void interrupted.then(servers.stop);
try {
  console.log(`The sample page is at ${servers.page}, and the collector at ${servers.collector}.`);
  const devices = Object.values(CROWDS).reduce((sum, crowd) => sum + crowd);
  console.log(`Playing ${devices.toLocaleString("en")} devices for ${DAYS} days...`);
  await Promise.race([interrupted, playAndEstimate()]);
} finally {
  await servers.stop();
}

async function playAndEstimate() {
  await playDevices(servers.collector, CROWDS, DAYS);
  await servers.estimate(dashboard);
  console.log(`Open ${join(dashboard, "report.html")} for the dashboard.`);
  if (!keep) return console.log("To try the sample page yourself, run: make demo-web KEEP=1");
  console.log(`Open ${servers.page} to report from your own browser. Press Ctrl-C to stop.`);
  await interrupted;
}
