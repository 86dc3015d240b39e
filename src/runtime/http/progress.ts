import { callListener } from "../core/async.js";

/** The progress of one file in a download or upload. */
export interface TransferProgress {
  /** The file's name within the checkpoint or the tokenizer's repository. An archive is one file, `archive.tar`. */
  file: string;
  /** The bytes transferred so far. It drops if the file has to be restarted. */
  loadedBytes: number;
  /** Its size, if the server reports it. */
  totalBytes: number | undefined;
}

export type Report = (loadedBytes: number, totalBytes: number | undefined) => void;

export const reporter =
  (file: string, listener: ((progress: TransferProgress) => unknown) | undefined): Report =>
  (loadedBytes, totalBytes) =>
    void callListener(listener, { file, loadedBytes, totalBytes }, "onProgress");
