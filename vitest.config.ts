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
    include: ["test/**/*.test.ts"],
    setupFiles: ["test/support/environment.ts"],
    testTimeout: 30_000,
    hookTimeout: 60_000,
  },
});
