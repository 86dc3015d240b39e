// Opens samplers so that each answers with the weights that it was made from, whatever the server would do by itself.
import type { CallOptions } from "../../generated/client.js";
import { hasStatus, invalid, reword } from "../core/errors.js";
import { refuseOtherModel, samplingStateName } from "../servers/capabilities.js";
import type { Session } from "../session/session.js";
import { parseTinkerPath } from "../wire/path.js";
import { openCopiedSampler } from "./copied.js";
import { openSampler, type SamplerSource, type SamplerWeights } from "./create.js";
import { Sampler } from "./sampler.js";

/** Opens a sampler on a base model or on named sampler weights. */
export async function openOnWeights(
  session: Session,
  weights: SamplerWeights,
  options: CallOptions,
): Promise<SamplerSource> {
  const { server } = session;
  const { model_path: path } = weights;
  if (weights.base_model) refuseOtherModel(server, weights.base_model);
  if (!path || server.samplers === "saved") return openSampler(session, weights, options);
  const { training_run_id: runId, name } = parseTinkerPath(path);
  if (server.samplers === "latest") return whileLatest(session, await openSampler(session, weights, options), name);
  const state = `tinker://${runId}/weights/${samplingStateName(name)}`;
  const copied = await openCopiedSampler(session, state, options).catch((error: unknown) => {
    if (!hasStatus(error, 404)) throw error;
    const problem = `${path} does not exist, or was not saved by this release of tinkex. On ${server.name}, sampling it directly would undo its run's later steps.`;
    throw reword(error, problem, { hint: "Use one of the run's training checkpoints.", param: "model_path" });
  });
  return { ...copied, runId };
}

/**
 * On a server with `latest` samplers, refuses a sample unless these weights were their run's newest from before it was
 * sent until its result arrived. `savedAs` is their entry in `latestSampler`.
 */
export function whileLatest(session: Session, source: SamplerSource, savedAs: string): SamplerSource {
  const { server, slots } = session;
  if (server.samplers !== "latest") return source;
  const assertLatest = (): void => {
    if (slots.latestSampler.get(String(source.runId)) === savedAs) return;
    throw invalid(`${server.name} samples only the weights that a model saved last, and these may not be those.`, {
      hint: "Use the newest sampler, or load a training checkpoint with createTrainingClientFromState and sample from that.",
    });
  };
  const sampler = new Sampler(session, source.id, source.cloneId);
  return {
    ...source,
    sampler: {
      async sample(request, options) {
        assertLatest();
        const result = await sampler.sample(request, options);
        assertLatest();
        return result;
      },
    },
  };
}
