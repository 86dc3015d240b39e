import { check, checkTokens } from "./checks.js";

/** The text of the ids from 256 up. */
const MARKERS = [
  "<|endoftext|>",
  "<|im_start|>",
  "<|im_end|>",
  "<think>",
  "</think>",
  "<tool_call>",
  "</tool_call>",
  "<tool_response>",
  "</tool_response>",
];
const END_OF_SEQUENCE = [256, 258];

/** One character per byte, so that string search matches bytes even where they are not valid UTF-8. */
const spell = (token: number): string => MARKERS[token - 256] ?? String.fromCharCode(token);

/** Returns a test for whether the newest of the generated tokens ends the sequence. */
export function stopRule(stop: (string | number)[] | undefined): (generated: number[]) => boolean {
  if (stop?.length === 0) return () => false;
  const ids = (stop ?? []).filter((item) => typeof item === "number");
  const strings = (stop ?? []).filter((item) => typeof item === "string");
  checkTokens("stop", ids);
  check(!strings.includes(""), "A stop string must not be empty.");
  const enders = new Set([...END_OF_SEQUENCE, ...ids]);
  const patterns = strings.map((text) => Array.from(new TextEncoder().encode(text), spell).join(""));
  return (generated) =>
    enders.has(generated.at(-1) as number) ||
    // A match may end inside a marker, and every token is at least one byte long.
    patterns.some((pattern) => generated.slice(-pattern.length).map(spell).join("").includes(pattern));
}
