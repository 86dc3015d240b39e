import { createHash } from "node:crypto";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";

export const TINY = { base_model: "tinkex/tiny", rank: 2 };

/** Every file below a directory, with the hash of its bytes. */
export const snapshot = (directory) =>
  Object.fromEntries(
    readdirSync(directory, { recursive: true })
      .filter((name) => statSync(join(directory, name)).isFile())
      .map((name) => [
        name,
        createHash("sha256")
          .update(readFileSync(join(directory, name)))
          .digest("hex"),
      ]),
  );
