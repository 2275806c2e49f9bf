import { execFile } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { gzipSync } from "node:zlib";
import { afterAll, beforeAll, expect, test } from "vitest";

import { collection, startWorld } from "./collector.js";

const SOURCE = fileURLToPath(new URL("..", import.meta.url));
const app = mkdtempSync(join(tmpdir(), "beam-ldp-"));
const installed = (name: string) => readFileSync(join(app, "node_modules/beam-ldp", name));

async function run(cwd: string, program: string, ...words: string[]) {
  return (await promisify(execFile)(program, words, { cwd })).stdout.trim();
}

beforeAll(async () => {
  const tarball = await run(SOURCE, "npm", "pack", "--silent", "--pack-destination", app);
  writeFileSync(join(app, "package.json"), "{}");
  await run(app, "npm", "install", "--offline", "--no-audit", `./${tarball}`);
});

afterAll(() => rmSync(app, { recursive: true }));

test("the package has a licence and no dependency, and is under 15 kB gzipped", () => {
  expect(installed("LICENSE")).toEqual(readFileSync(join(SOURCE, "../../LICENSE")));
  expect(JSON.parse(installed("package.json").toString())).not.toHaveProperty("dependencies");
  expect(gzipSync(installed("dist/beam-ldp.js")).length).toBeLessThan(15_000);
});

test.for([
  [200, "1 0"],
  [503, "1 1"],
] as const)("an app that gets status %i reports and exits", async (row) => {
  const world = await startWorld(collection());
  world.status = row[0];
  const script = `import { connect } from "beam-ldp";
    const device = await connect("${world.url}", { maxEpsilon: 4, storage: new Map() });
    const { spent, waiting } = await device.report({ browser: "a" });
    console.log(spent + " " + waiting);`;
  writeFileSync(join(app, "app.mjs"), script);
  expect(await run(app, process.execPath, "app.mjs")).toBe(row[1]);
  expect(world.posts).not.toEqual([]);
});

test("an app gets the types", async () => {
  const script = `import { connect, type Device } from "beam-ldp";
    export const device: Device = await connect("/", { maxEpsilon: 4, storage: new Map() });
    // @ts-expect-error The limit is required.
    await connect("/", {});`;
  writeFileSync(join(app, "typed.mts"), script);
  const tsc = join(SOURCE, "node_modules/typescript/bin/tsc");
  const flags = ["--strict", "--noEmit", "--skipDefaultLibCheck", "--module", "nodenext"];
  expect(await run(app, process.execPath, tsc, ...flags, "typed.mts")).toBe("");
});
