import type { CallOptions, SamplingParams } from "../index.js";
import type { Call, Codec, Warning } from "./types.js";

/** An empty stop string would match at once, and servers refuse it. */
export const stopStrings = (call: Call): string[] => call.stopSequences?.filter(Boolean) ?? [];

export function toSamplingParams(call: Call, { renderer, tokenizer }: Codec, maxOutputTokens: number): SamplingParams {
  const { temperature, topP, topK, seed } = call;
  const strings = stopStrings(call);
  // The list holds either ids or strings, so beside strings the format's stop tokens are spelt out.
  const spelt = renderer.stop.map((stop) => (typeof stop === "string" ? stop : tokenizer.decode([stop])));
  return {
    max_tokens: call.maxOutputTokens ?? maxOutputTokens,
    stop: strings.length > 0 ? [...spelt, ...strings] : renderer.stop,
    ...(temperature !== undefined && { temperature }),
    ...(topP !== undefined && { top_p: topP }),
    ...(topK !== undefined && { top_k: topK }),
    ...(seed !== undefined && { seed }),
  };
}

export function toCallOptions({ abortSignal, headers = {} }: Call): CallOptions {
  // The AI SDK always sets a user agent, which would replace the client's own.
  const kept = Object.entries(headers).flatMap(([name, value]) =>
    value === undefined || name.toLowerCase() === "user-agent" ? [] : [[name, value] as const],
  );
  return { signal: abortSignal, headers: Object.fromEntries(kept) };
}

/** A warning for each setting that has no effect, or less than was asked for. */
export function warningsFor(call: Call): Warning[] {
  // Version 7 of the AI SDK passes this on, although the interface that we implement lacks it.
  const { reasoning = "provider-default" } = call as { reasoning?: string };
  const ignored = [
    call.presencePenalty && "presencePenalty",
    call.frequencyPenalty && "frequencyPenalty",
    reasoning !== "provider-default" && "reasoning",
    ...Object.keys(call.providerOptions?.tinkex ?? {}).map((name) => `providerOptions.tinkex.${name}`),
    ...(call.tools ?? []).flatMap((tool) =>
      tool.type === "function"
        ? [tool.strict && `tools.${tool.name}.strict`, tool.inputExamples?.length && `tools.${tool.name}.inputExamples`]
        : [`provider tool ${tool.id}`],
    ),
  ];
  const warnings = ignored.flatMap((feature): Warning[] => (feature ? [{ type: "unsupported", feature }] : []));
  if (call.responseFormat?.type === "json") {
    const details = "JSON is asked for in the system message. The service cannot hold the model to it.";
    warnings.push({ type: "compatibility", feature: "responseFormat", details });
  }
  return warnings;
}
