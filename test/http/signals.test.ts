import { getEventListeners } from "node:events";
import { expect, test } from "vitest";
import { linkSignals } from "../../src/runtime/core/abort.js";

test("a linked signal still aborts after another user of its sources has finished", () => {
  const [own, outage, session] = [new AbortController(), new AbortController(), new AbortController()];
  const shared = linkSignals([undefined, outage.signal, session.signal]);
  const longer = linkSignals([own.signal, outage.signal, session.signal]);
  shared.release();
  session.abort("closed");
  expect(longer.signal.reason).toBe("closed");
});

test("users of the same signals share one link, and the last one removes its listeners", () => {
  const signals = [1, 2, 3].map(() => new AbortController().signal);
  const listeners = () => signals.map((signal) => getEventListeners(signal, "abort").length);
  const [first, second] = [linkSignals(signals), linkSignals(signals)];
  expect(second.signal).toBe(first.signal);
  first.release();
  expect(listeners()).toEqual([1, 1, 1]);
  second.release();
  expect(listeners()).toEqual([0, 0, 0]);
});

test("linking throws the reason of the first signal that has aborted", () => {
  const signals = [
    new AbortController().signal,
    AbortSignal.abort(new Error("own")),
    AbortSignal.abort(new Error("later")),
  ];
  expect(() => linkSignals(signals)).toThrow("own");
});
