import type { ChatMessage, ChatTool } from "../../chat/index.js";

/** A conversation to imitate. */
export interface ConversationRow {
  /** In the form that a renderer takes. */
  messages: ChatMessage[];
  /** Those that the assistant may call. */
  tools?: ChatTool[];
}

/** A prompt, in `messages`, with a better and a worse way to continue it. Both begin with the assistant. */
export interface PreferenceRow extends ConversationRow {
  /** The better continuation. */
  chosen: ChatMessage[];
  /** The worse one. */
  rejected: ChatMessage[];
}

/** A checked row, whichever way it was written. `"chosen" in row` tells the two kinds apart. */
export type DatasetRow = ConversationRow | PreferenceRow;

/** A path, a file URL, or rows in any shape that a file may have. */
export type DatasetSource = string | URL | Iterable<unknown> | AsyncIterable<unknown>;

/** Checked rows. They are a copy: changing the source afterwards changes nothing. */
export interface Dataset extends AsyncIterable<DatasetRow>, AsyncDisposable {
  /** The number of rows, without the skipped ones. */
  readonly length: number;
  /** The number of rows that `skipBadRows` left out. */
  readonly skipped: number;
  /** The names of fields that hold something and are not trained on, such as `id`. The first 50. */
  readonly ignoredFields: readonly string[];
  /** A SHA-256 hash of the rows and their order. It does not depend on how they were saved. */
  readonly fingerprint: string;
  /**
   * The ways in which these rows differ from what tinkex 0.1.0 read from the same source, each as a phrase such as
   * "messages marked as not to be trained now have weight 0". They explain why a stored run's fingerprint differs.
   * @internal
   */
  readonly corrections?: readonly string[];
  /** The rows at these positions, which count from 0. */
  read(indices: Iterable<number>): Promise<DatasetRow[]>;
  /** Where a row came from, such as `data.jsonl:12`, or `row 12` of an iterable. */
  locate(index: number): string;
  /** Frees the copy. */
  close(): Promise<void>;
}

/** Settings for `loadDataset`. */
export interface LoadDatasetOptions {
  /** Leaves out bad rows and counts them in `skipped`. By default the first one is an error. */
  skipBadRows?: boolean | undefined;
  /** Called for each row that is left out, with where it is and what is wrong with it. */
  onSkip?: ((row: { location: string; reason: string }) => void) | undefined;
  /** A further test of each row. If it throws, the row is a bad one. */
  check?: ((row: DatasetRow) => void) | undefined;
  /** Stops the loading. */
  signal?: AbortSignal | undefined;
}
