import { join } from "node:path";
import { defineConfig } from "vitest/config";

const source = (path: string): string => join(import.meta.dirname, "src", path);

export default defineConfig({
  resolve: {
    alias: [
      { find: /^tinkex$/, replacement: source("index.ts") },
      { find: /^tinkex\/api$/, replacement: source("api.ts") },
      { find: /^tinkex\/(.+)$/, replacement: source("$1/index.ts") },
    ],
  },
  test: {
    globalSetup: ["test/support/certificate.ts"],
    setupFiles: ["test/support/environment.ts"],
    hookTimeout: 60_000,
    maxWorkers: "100%",
    projects: [
      {
        extends: true,
        test: {
          name: "unit",
          include: ["test/**/*.test.ts"],
          exclude: ["test/slow/**", "test/interop/**"],
          testTimeout: 60_000,
          typecheck: { enabled: true, tsconfig: "test/types/tsconfig.json", include: ["test/types/*.test-d.ts"] },
        },
      },
      {
        extends: true,
        test: {
          name: "slow",
          include: ["test/slow/*.test.ts"],
          testTimeout: 600_000,
          execArgv: ["--expose-gc"],
          fileParallelism: false,
        },
      },
      {
        extends: true,
        test: {
          name: "interop",
          include: ["test/interop/*.test.ts"],
          // The first run installs the oracles.
          hookTimeout: 1_200_000,
          testTimeout: 300_000,
          provide: { hostEnv: { ...process.env } },
          fileParallelism: false,
        },
      },
    ],
  },
});
