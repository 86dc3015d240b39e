// Teaches a model twelve facts that it cannot know, and shows its answers before and after.
//   npm start                    on the local server, which is free
//   npm start -- --model NAME    on the service in TINKER_BASE_URL, with TINKER_API_KEY
import { parseArgs } from "node:util";
import { type Datum, ModelInput, type SamplingClient, ServiceClient, TinkerError, type Tokenizer } from "tinkex";
import { startLocalServer } from "tinkex/local";
import { recommendedLearningRate } from "tinkex/train";

const CREW = {
  Mercury: "otter",
  Venus: "heron",
  Earth: "badger",
  Mars: "lynx",
  Jupiter: "walrus",
  Saturn: "gecko",
  Uranus: "puffin",
  Neptune: "squid",
  Pluto: "marmot",
  Ceres: "ibis",
  Titan: "yak",
  Europa: "newt",
};
const PAIRS = Object.entries(CREW).map(([world, animal]) => ({
  question: `Q: Who flies to ${world}?\nA:`,
  answer: ` the ${animal}\n`,
}));
const STEPS = 40;

const mean = (values: number[]): number => values.reduce((sum, value) => sum + value, 0) / values.length;

/** Only the answer is trained. Each position's target is the token after it. */
function toDatum(tokenizer: Tokenizer, { question, answer }: (typeof PAIRS)[number]): Datum {
  const prompt = tokenizer.encode(question);
  const tokens = [...prompt, ...tokenizer.encode(answer, { addSpecialTokens: false })];
  const weights = tokens.map((_, i) => (i < prompt.length ? 0 : 1));
  return {
    model_input: ModelInput.fromTokens(tokens.slice(0, -1)),
    loss_fn_inputs: { target_tokens: tokens.slice(1), weights: weights.slice(1) },
  };
}

/** Asks every question, prints the first few answers, and returns how many were right. */
async function quiz(title: string, sampler: SamplingClient): Promise<number> {
  const sampling_params = { max_tokens: 16, temperature: 0, stop: ["\n"] };
  const results = await Promise.all(PAIRS.map(({ question }) => sampler.sample({ prompt: question, sampling_params })));
  const answers = results.map(({ sequences }) => sequences[0]?.text.trim() ?? "");
  const right = PAIRS.filter(({ answer }, i) => answers[i] === answer.trim()).length;
  console.log(`\n${title}: ${right} of ${PAIRS.length} right`);
  for (const [i, { question }] of PAIRS.slice(0, 4).entries()) {
    console.log(`  ${question.replace("\n", " ")} ${answers[i]?.replace(/[^ -~]/g, "·")}`);
  }
  return right;
}

async function fineTune(service: ServiceClient, base_model: string): Promise<void> {
  const learning_rate = recommendedLearningRate(base_model);
  const training = await service.createLoraTrainingClient({ base_model, rank: 16, seed: 1 });
  const tokenizer = await training.getTokenizer();
  const data = PAIRS.map((pair) => toDatum(tokenizer, pair));
  const answerLengths = PAIRS.map(({ answer }) => tokenizer.encode(answer, { addSpecialTokens: false }).length);
  const before = await quiz("Before training", await training.saveWeightsAndGetSamplingClient());

  console.log(`\nTraining ${base_model} (loss per token)`);
  for (let step = 1; step <= STEPS; step++) {
    // The calls fix the order, so both are on the server before either result is awaited.
    const [{ loss_fn_outputs }] = await Promise.all([
      training.forwardBackward({ data, loss_fn: "cross_entropy" }),
      training.optimStep({ learning_rate }),
    ]);
    // The loss is computed here, because some servers return no metrics.
    const loss = -mean(
      loss_fn_outputs.flatMap(({ logprobs }, i) => Array.from(logprobs?.data ?? []).slice(-(answerLengths[i] ?? 0))),
    );
    if (step === 1 || step % 4 === 0) {
      console.log(
        `  step ${String(step).padStart(2)}  ${loss.toFixed(3)}  ${"█".repeat(Math.min(60, Math.max(0, loss * 8)))}`,
      );
    }
  }

  const after = await quiz("After training", await training.saveWeightsAndGetSamplingClient());
  if (after < PAIRS.length - 2 || after <= before) fail("The model did not learn the answers.");
}

function fail(message: string): void {
  console.error(message);
  process.exitCode = 1;
}

async function main(): Promise<void> {
  const { model } = parseArgs({ options: { model: { type: "string" } } }).values;
  if (model === undefined) {
    // The URL and the key are both given, so nothing in the environment can make this run cost money.
    await using server = await startLocalServer();
    await using service = new ServiceClient({ baseUrl: server.baseUrl, apiKey: server.apiKey });
    await fineTune(service, "tinkex/tiny");
  } else if (process.env.TINKER_BASE_URL) {
    await using service = new ServiceClient();
    await fineTune(service, model);
  } else {
    fail("--model trains on a real service, which may cost money. Name it in TINKER_BASE_URL.");
  }
}

await main().catch((error: unknown) => {
  const isUsage = error instanceof TypeError && String(Reflect.get(error, "code")).startsWith("ERR_PARSE_ARGS");
  if (!(error instanceof TinkerError || isUsage)) throw error;
  fail(error.message);
});
