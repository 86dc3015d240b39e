export type { RecordedTurn } from "./generate.js";
export { createLanguageModel, type LanguageModelOptions, type Recording, recordEpisode } from "./model.js";
