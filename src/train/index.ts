export { type BatchOrderParams, batchOrder } from "./batches.js";
export { loadDataset } from "./data/load.js";
export { loadProblems } from "./data/problems.js";
export type {
  ConversationRow,
  Dataset,
  DatasetRow,
  DatasetSource,
  LoadDatasetOptions,
  LoadProblemsOptions,
  PreferenceRow,
  TextRow,
} from "./data/types.js";
export type { Episode, Turn } from "./datums/episode.js";
export { type LengthLimit, limitLength } from "./datums/length.js";
export {
  groupAdvantages,
  type PolicyGradientDatum,
  type PolicyGradientOptions,
  policyGradientDatums,
} from "./datums/policy.js";
export { type DpoLossParams, dpoLoss, type PreferencePair, preferencePair } from "./datums/preference.js";
export { episodeKl, referenceLogprobs } from "./datums/reference.js";
export { type DatasetSize, measureDataset } from "./datums/rows.js";
export { meanNll, type SupervisedDatum, supervisedDatum } from "./datums/supervised.js";
export { recommendedLearningRate } from "./learning-rate.js";
export { type MlflowParams, mlflow } from "./loggers/mlflow.js";
export { tensorboard } from "./loggers/tensorboard.js";
export type { ReferenceModel } from "./loop/checkpoints.js";
export type { LoopParams, StepMetrics, TrainingEvent, TrainingLogger, TrainingResult } from "./loop/types.js";
export { type DpoParams, trainDpo } from "./recipes/dpo.js";
export type { RolloutContext } from "./recipes/episodes.js";
export { type RlParams, trainRl } from "./recipes/rl.js";
export { type SupervisedParams, trainSupervised } from "./recipes/supervised.js";
export { openRunDirectory, type RunDirectory, type RunDirectoryParams } from "./run/directory.js";
export {
  type BestCheckpoint,
  type MetricsEntry,
  type PermanentCheckpoint,
  readRun,
  type SavedEpisode,
  type SavedMessage,
  type SavedRun,
  type TrainingWarning,
} from "./run/read.js";
export { learningRateAt, type Schedule } from "./schedule.js";
