import { expect, onTestFinished, test, vi } from "vitest";

test("the agent learns from its reward which region has room", async () => {
  const log = vi.spyOn(console, "log").mockImplementation(() => {});
  onTestFinished(() => log.mockRestore());
  await import("../../examples/agent.js");
  const output = log.mock.calls.join("\n");
  const rewards = Array.from(output.matchAll(/reward ([\d.]+)/g), ([, reward]) => Number(reward));
  expect(rewards[0]).toBeLessThan(0.6);
  expect(rewards.at(-1)).toBeGreaterThan(0.8);
  expect(output).toContain("The trained agent deploys, and says: Live.");
});
