import { inject } from "vitest";

/** A test file that imports this module runs twice: briefly in `npm test`, and in full in `npm run test:slow`. */
export const thorough = inject("thorough") === true;

/** The number of runs of a seeded property. */
export const runs = (full) => (thorough ? full : Math.ceil(full / 5));
