// Loads a file, then reads rows from all over it, as a shuffled run does.
import { loadDataset } from "tinkex/train";
import { peakMb } from "../peak.js";

const start = process.cpuUsage();
const dataset = await loadDataset(process.argv[2] ?? "");
const { user, system } = process.cpuUsage(start);
const seconds = (user + system) / 1e6;
for (let i = 0; i < 10_000; i++) {
  const index = (i * 1_000_003) % dataset.length;
  const [row] = await dataset.read([index]);
  if (row?.messages[0]?.content !== `Question ${index}?`) throw new Error(`Row ${index} came back wrong.`);
}
await dataset.close();
console.log(JSON.stringify({ rows: dataset.length, seconds, megabytes: peakMb() }));
