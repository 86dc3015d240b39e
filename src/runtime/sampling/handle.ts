import type { Schema } from "../../generated/client.js";
import { invalid } from "../core/errors.js";
import { findMismatch } from "../core/validation.js";

/** What another thread or process needs in order to use a sampler. It holds no credential and no header. */
export interface Handle {
  version: 1;
  base_url: string;
  session_id: string;
  sampling_session_id: string;
  base_model?: string | undefined;
  training_run_id?: string | undefined;
}

const text: Schema = { type: ["string"] };
const HANDLE: Schema = {
  type: ["object"],
  required: ["version", "base_url", "session_id", "sampling_session_id"],
  properties: {
    version: { const: 1 },
    base_url: text,
    session_id: text,
    sampling_session_id: text,
    base_model: text,
    training_run_id: text,
  },
  additionalProperties: true,
};

export const writeHandle = (handle: Handle): string => Buffer.from(JSON.stringify(handle)).toString("base64url");

export function readHandle(encoded: string): Handle {
  try {
    const handle: Handle = JSON.parse(Buffer.from(encoded, "base64url").toString());
    if (!findMismatch(HANDLE, handle, "request")) return handle;
  } catch {
    // Text that is not JSON gets the same error as any other wrong handle.
  }
  throw invalid("handle is not one that getHandle() of this version of tinkex gives. Pass it on whole and unchanged.");
}
