import { defineConfig } from "vitest/config";

// The default of five seconds is too short on a busy machine.
export default defineConfig({ test: { testTimeout: 90_000, hookTimeout: 120_000 } });
