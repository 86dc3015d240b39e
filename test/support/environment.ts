import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, vi } from "vitest";

// No test may pick up its runner's credentials, proxy or caches, or fall back to a default that leaves this machine.
for (const name of Object.keys(process.env)) {
  if (
    /^(TINKER_|TINKEX_(PROTOCOL_VERSION|PRICES_URL)$|HF_|HUGGING|TRANSFORMERS_|CLOUDFLARE_|XDG_CACHE_HOME$)|_PROXY$/i.test(
      name,
    )
  )
    delete process.env[name];
}
const home = mkdtempSync(join(tmpdir(), "tinkex-home-"));
Object.assign(process.env, {
  HOME: home,
  USERPROFILE: home,
  TINKER_BASE_URL: "http://127.0.0.1:1",
  HF_ENDPOINT: "http://127.0.0.1:1",
});

// Test files share a process, so each one has to leave it as it found it.
const before = { ...process.env };
afterAll(() => {
  vi.restoreAllMocks().unstubAllEnvs().unstubAllGlobals();
  for (const name of Object.keys(process.env)) if (!(name in before)) delete process.env[name];
  Object.assign(process.env, before);
  rmSync(home, { recursive: true, force: true });
});
