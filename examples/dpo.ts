// Teaches a model to prefer the polite one of two replies. The margin says by how much it does.
//   npx tsx examples/dpo.ts
import { trainDpo } from "tinkex/train";
import { runExample } from "./setup.js";

const rows = ["Tea", "Jam", "Pie", "Egg", "Ham", "Rye", "Fig", "Cod"].map((food) => ({
  prompt: `${food}?`,
  chosen: "Yes, please.",
  rejected: "Gimme.",
}));

await runExample((common, { signal }) =>
  trainDpo({ ...common, data: rows.slice(2), evalData: rows.slice(0, 2), batchSize: 2, epochs: 2 }, { signal }),
);
