import { setTimeout } from "node:timers/promises";
import { ModelInput, ServiceClient, TinkerError } from "tinkex";
import { createClient } from "tinkex/api";
import { startLocalServer } from "tinkex/local";
import { expect, onTestFinished } from "vitest";
import { virtualClock } from "./clock.js";
import { scriptedServer } from "./scripted.js";

export const KEY = "tml-secret-key-0123456789";

const CLOSE_WITHIN_MS = 100;
const EVENTS = ["request:start", "request:stop", "request:exception", "retry", "pause", "warning"];

/** Makes a client whose events and log are recorded, and which is closed after the test. */
function observed(create, { baseUrl, apiKey = KEY }, options) {
  const log = [];
  const logger = { warn: (line) => log.push(line), info: (line) => log.push(line) };
  const client = create({ baseUrl, apiKey, logger, ...options });
  const events = Object.fromEntries(EVENTS.map((name) => [name, []]));
  for (const name of EVENTS) client.on(name, (event) => events[name].push(event));
  // A client that outlived its server would retry on the next test's virtual clock. The wait has a limit, because this
  // test's own virtual clock no longer moves.
  onTestFinished(() => Promise.race([client.close({ abandon: true }), setTimeout(CLOSE_WITHIN_MS)]));
  return { client, events, log, warnings: (code) => events.warning.filter((warning) => warning.code === code) };
}

export const apiFor = (server, options) => observed(createClient, server, options);

export function serviceFor(server, options) {
  const { client, ...rest } = observed((all) => new ServiceClient(all), server, options);
  return { service: client, ...rest };
}

/** An endpoint client on a scripted server, in virtual time. */
export async function scriptedApi(script, options) {
  const time = virtualClock();
  const server = await scriptedServer(script);
  return { time, server, ...apiFor(server, options) };
}

export async function scriptedService(script, options) {
  const time = virtualClock();
  const server = await scriptedServer(script);
  return { time, server, ...serviceFor(server, options) };
}

export async function scriptedTraining(script, options) {
  const setup = await scriptedService(script, options);
  return { ...setup, training: await setup.time.run(setup.service.createLoraTrainingClient({ base_model: "b" })) };
}

export async function scriptedSampler(script, options) {
  const setup = await scriptedService(script, options);
  return { ...setup, sampler: await setup.time.run(setup.service.createSamplingClient({ base_model: "tinkex/tiny" })) };
}

/** A service client on a local server, in real time. */
export async function localService(serverOptions, options) {
  const server = await startLocalServer(serverOptions);
  onTestFinished(() => server.close());
  return { server, ...serviceFor(server, options) };
}

/** A script entry for the server's flags. */
export const flags = (json) => ({ "client/config": () => ({ json }) });

export const datum = (first = 1, length = 3) => {
  const tokens = Array.from({ length: length + 1 }, (_, i) => first + i);
  return {
    model_input: ModelInput.fromTokens(tokens.slice(0, -1)),
    loss_fn_inputs: { target_tokens: tokens.slice(1), weights: tokens.slice(1).map(() => 1) },
  };
};

export const batch = (size = 1) => ({
  data: Array.from({ length: size }, (_, i) => datum(i + 1)),
  loss_fn: "cross_entropy",
});

export const prompt = (first = 1, more = {}) => ({
  prompt: ModelInput.fromTokens([first, 2, 3]),
  sampling_params: { max_tokens: 4 },
  ...more,
});

/** The `TinkerError` that a promise rejects with, or that a function throws. */
export async function failure(subject) {
  const error = await (typeof subject === "function" ? Promise.resolve().then(subject) : subject).then(
    (value) => expect.unreachable(`It succeeded with ${JSON.stringify(value)}`),
    (reason) => reason,
  );
  expect(error).toBeInstanceOf(TinkerError);
  return error;
}

/** The `TinkerError` that a function throws synchronously. */
export function thrown(call) {
  try {
    call();
  } catch (error) {
    expect(error).toBeInstanceOf(TinkerError);
    return error;
  }
  return expect.unreachable("Nothing was thrown.");
}

/** The times between requests. */
export const gaps = (requests) => requests.slice(1).map(({ at }, i) => at - requests[i].at);

export function deferred() {
  let resolve;
  const promise = new Promise((given) => {
    resolve = given;
  });
  return Object.assign(promise, { resolve });
}
