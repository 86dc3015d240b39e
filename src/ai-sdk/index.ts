export { createLanguageModel, type LanguageModelOptions, type Recording, recordEpisode } from "./model.js";
