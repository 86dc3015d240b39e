import { checkHealth, getServerCapabilities } from "tinkex/api";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { failure, scriptedApi, scriptedService } from "../support/clients.js";

async function refusal(step, { contacted = true } = {}) {
  const { time, client } = await scriptedApi({ get_server_capabilities: () => step }, { maxRetries: 0 });
  if (contacted) await time.run(checkHealth(client));
  return time.run(failure(getServerCapabilities(client)));
}

describe("a route that the server lacks", () => {
  test.each([
    { status: 404, json: { detail: "Not Found" } },
    { status: 404, text: "404 page not found" },
    { status: 404, json: { detail: "The API has no GET /api/v1/get_server_capabilities." } },
    { status: 405, json: { detail: "Method Not Allowed" } },
    { status: 501 },
  ])("is reported as missing: %j", async (step) => {
    const error = await refusal(step);
    expect(error).toMatchObject({ reason: "route_missing", hint: "This server does not offer that operation." });
    expect(error.message).not.toMatch(/base URL|name or id/);
  });

  test("suggests a wrong base URL before any call has succeeded", async () => {
    const error = await refusal({ status: 404, json: { detail: "Not Found" } }, { contacted: false });
    expect(error.reason).toBe("route_missing");
    expect(error.hint).toMatch(/^Check that the base URL/);
  });

  test("is told apart from a missing resource and from a proxy's page", async () => {
    const missing = await refusal({ status: 404, json: { detail: "Model not found" } });
    expect(missing.problem).toBe("GET /api/v1/get_server_capabilities failed with status 404: Model not found.");
    expect([missing.reason, missing.hint]).toEqual([undefined, "Check the name or id."]);
    const page = await refusal({ status: 405, text: "<html><title>Not Allowed</title></html>" });
    expect([page.reason, page.hint]).toEqual([undefined, "Check the base URL and any proxy."]);
  });
});

describe("the protocol level", () => {
  test.each(["This version is no longer supported", "Your Tinker SDK is outdated"])(
    "is refused by %j",
    async (detail) => {
      const error = await refusal({ status: 400, json: { detail } });
      expect(error.code).toBe("unsupported_version");
      expect(error.hint).toContain("TINKEX_PROTOCOL_VERSION");
    },
  );

  test.each([
    [undefined, "0.41.0"],
    ["0.42.0", "0.42.0"],
  ])("comes from the environment unless the option is set: %s", async (protocolVersion, sent) => {
    vi.stubEnv("TINKEX_PROTOCOL_VERSION", " 0.41.0\n");
    onTestFinished(() => void vi.unstubAllEnvs());
    const { time, server, service } = await scriptedService({}, { protocolVersion });
    await time.run(service.createSamplingClient({ base_model: "b" }));
    expect(server.to("client/config", "create_session").map(({ json }) => json.sdk_version)).toEqual([sent, sent]);
  });
});
