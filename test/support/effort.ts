// A test file that imports this module runs twice: briefly in `npm test`, and in full in `npm run test:slow`.
import { inject, test } from "vitest";

const thorough = inject("thorough") === true;

/** The number of runs of a seeded property: a fifth of them in `npm test`. */
export const runs = (full) => (thorough ? full : Math.ceil(full / 5));

/** The cases of a large table: every third in `npm test`. */
export const someOf = (cases) => cases.filter((_, i) => thorough || i % 3 === 0);

const omit = () => {};

/** A test that only `npm run test:slow` runs. It stays beside the tests whose set-up it shares. */
export const slowTest = thorough ? test : Object.assign(() => {}, { each: () => omit });
