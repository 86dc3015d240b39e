import { callListener } from "../core/async.js";

/** How far one file of a transfer is. */
export interface TransferProgress {
  /** The file's name within the checkpoint or the tokenizer's repository. An archive is one file, `archive.tar`. */
  file: string;
  /** How much of it has travelled. It falls back when the file must begin again. */
  loadedBytes: number;
  /** Its size, if the server tells it. */
  totalBytes: number | undefined;
}

export type Report = (loadedBytes: number, totalBytes: number | undefined) => void;

export const reporter =
  (file: string, listener: ((progress: TransferProgress) => unknown) | undefined): Report =>
  (loadedBytes, totalBytes) =>
    void callListener(listener, { file, loadedBytes, totalBytes }, "onProgress");
