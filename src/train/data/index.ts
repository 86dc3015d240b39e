export { loadDataset } from "./load.js";
export type { ConversationRow, Dataset, DatasetSource, LoadDatasetOptions, PreferenceRow, Row } from "./types.js";
