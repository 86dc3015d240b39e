import { TinkerError } from "tinkex";
import { checkServer } from "./flow.js";

// There is no default URL, because a run on the hosted service costs money.
const missing = ["TINKER_BASE_URL", "TINKER_MODEL"].filter((name) => !process.env[name]?.trim());
if (missing.length > 0) {
  console.error(
    `Set ${missing.join(" and ")}. This trains and samples for real, on the server and model that you name.`,
  );
  process.exit(2);
}

await checkServer({}, process.env.TINKER_MODEL, ({ name, required, problem }) => {
  console.log(problem === undefined ? `yes     ${name}` : `${required ? "FAILED" : "no    "}  ${name}: ${problem}`);
  if (required && problem !== undefined) process.exitCode = 1;
}).catch((error) => {
  if (!(error instanceof TinkerError)) throw error;
  console.error(error.message);
  process.exitCode = 1;
});
