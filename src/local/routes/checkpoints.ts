import type { Schemas } from "../../generated/client.js";
import { Refusal } from "../../runtime/http/server.js";
import { TINY_MODEL } from "../../runtime/tokenizer/index.js";
import { found, notImplemented } from "../refusal.js";
import { type Checkpoint, describeCheckpoint, expiryAfter, isoTime, type Kind, pathOf } from "../state/checkpoints.js";
import type { Run, State } from "../state/state.js";
import { type Handlers, type ParamsOf, pageOf } from "./handlers.js";

export const pathIn = ({ training_run_id: run, kind, name }: ParamsOf<"deleteCheckpoint">): string =>
  pathOf({ run, kind, name });

const describe = (checkpoint: Checkpoint): Schemas["Checkpoint"] => describeCheckpoint(checkpoint, TINY_MODEL);

/** Listing and managing runs and their checkpoints. There is one user, and there are no projects. */
export function checkpointRoutes(state: State): Handlers {
  const { runs, checkpoints } = state;
  const runOf = (id: string): Run => found(runs.get(id), `training run ${id}`);
  const inRun = ({ id }: Run): Checkpoint[] => checkpoints.all().filter(({ run }) => run === id);

  function describeRun(run: Run): Schemas["TrainingRun"] {
    const last = (kind: Kind): Schemas["Checkpoint"] | null =>
      inRun(run)
        .filter((entry) => entry.kind === kind)
        .map(describe)
        .at(-1) ?? null;
    return {
      training_run_id: run.id,
      base_model: TINY_MODEL,
      model_owner: "local",
      is_lora: true,
      corrupted: false,
      lora_rank: run.rank,
      last_request_time: isoTime(run.usedAt),
      last_checkpoint: last("weights"),
      last_sampler_checkpoint: last("sampler_weights"),
      user_metadata: run.metadata ?? null,
    };
  }

  function setPublic(path: string, value: boolean): void {
    if (checkpoints.get(path).public === value)
      throw new Refusal(409, `${path} is already ${value ? "public" : "private"}.`);
    checkpoints.change(path, { public: value });
  }

  function list(
    all: Checkpoint[],
    query: ParamsOf<"listUserCheckpoints">,
    defaultLimit: number,
  ): Schemas["CheckpointPage"] {
    const { items, cursor } = pageOf(all, query, defaultLimit);
    return { checkpoints: items.map(describe), cursor };
  }

  return {
    listTrainingRuns(query) {
      if (query.project_id !== undefined) throw notImplemented("projects");
      const { items, cursor } = pageOf([...runs.values()].reverse(), query, 20);
      return { training_runs: items.map(describeRun), cursor };
    },

    getTrainingRun: ({ training_run_id }) => describeRun(runOf(training_run_id)),
    listCheckpoints: ({ training_run_id, ...query }) => list(inRun(runOf(training_run_id)), query, 2 ** 31 - 1),
    listUserCheckpoints: (query) => list(checkpoints.all().reverse(), query, 100),

    searchCheckpoints({ project_ids, user_metadata = {}, checkpoint_type, owner, base_models, limit = 50, cursor }) {
      if (project_ids || owner?.type === "user") throw notImplemented("projects or other users");
      const order = (time: string, id: string): string => `${time} ${id}`;
      const before = cursor && order(cursor.last_created_at, cursor.last_checkpoint_uuid);
      const matches = checkpoints
        .all()
        .map(describe)
        .filter(
          (entry) =>
            (checkpoint_type ?? entry.checkpoint_type) === entry.checkpoint_type &&
            (base_models?.includes(TINY_MODEL) ?? true),
        )
        .filter((entry) => Object.entries(user_metadata).every(([key, value]) => entry.user_metadata?.[key] === value))
        .filter((entry) => !before || order(entry.time, entry.tinker_path) < before)
        .sort((a, b) => (order(a.time, a.tinker_path) < order(b.time, b.tinker_path) ? 1 : -1));
      const last = matches.length > limit ? matches[limit - 1] : undefined;
      return {
        checkpoints: matches.slice(0, limit),
        next_cursor: last ? { last_created_at: last.time, last_checkpoint_uuid: last.tinker_path } : null,
      };
    },

    deleteCheckpoint: (params) => checkpoints.delete(pathIn(params)),
    publishCheckpoint: (params) => setPublic(pathIn(params), true),
    unpublishCheckpoint: (params) => setPublic(pathIn(params), false),
    setCheckpointTtl: (params) => checkpoints.change(pathIn(params), { expiresAt: expiryAfter(params.ttl_seconds) }),

    getWeightsInfo({ tinker_path }) {
      const { rank, seed, ...parts } = checkpoints.get(tinker_path).adapter.config;
      return { base_model: TINY_MODEL, is_lora: true, lora_rank: rank, ...parts };
    },

    copyWeights: ({ source_path, ttl_seconds }) => ({
      tinker_path: state.adopt(checkpoints.get(source_path), ttl_seconds),
    }),
  };
}
