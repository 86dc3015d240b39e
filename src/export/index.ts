export { exportAdapter } from "./export.js";
export type { ExportAdapterParams, ExportedAdapter, ExportProgress, ExportTarget, ExportWarning } from "./types.js";
