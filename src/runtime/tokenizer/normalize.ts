import { type Normalizer, SequenceNormalizer } from "@huggingface/tokenizers";

/** The two halfwidth sound marks are letters that NFKC turns into combining marks. */
const MANY_MARKS = /(?<![\p{M}\uff9e\uff9f])[\p{M}\uff9e\uff9f]{64,}/gu;

/**
 * Vowel signs from Unicode 16 that compose with themselves, which takes the runtime quadratic time. The Rust library's
 * tables are older, so it leaves them alone too.
 */
const SELF_COMPOSING = /([\u{113c2}-\u{113c8}\u{1611e}-\u{16129}\u{16d67}\u{16d68}])/u;

/** Runs a normaliser, without the quadratic time that the runtime takes to put a long run of accents in order. */
export function normalize(stage: Normalizer | null, text: string): string {
  if (!stage) return text;
  if (stage instanceof SequenceNormalizer) return stage.normalizers.reduce((done, next) => normalize(next, done), text);
  if (!("form" in stage)) return stage.normalize(text);
  const form = String(stage.form).replace("C", "D");
  const ordered = (part: string): string => part.replace(MANY_MARKS, (run) => inCanonicalOrder(run, form));
  return text
    .split(SELF_COMPOSING)
    .map((part, i) => (i % 2 === 1 ? part : stage.normalize(ordered(part))))
    .join("");
}

function inCanonicalOrder(run: string, form: string): string {
  const marks = Array.from(run).flatMap((mark) => Array.from(mark.normalize(form)));
  // JavaScript does not tell a mark's combining class, but normalising two marks shows which comes first.
  const swaps = (a: string, b: string): boolean => (a + b).normalize("NFD") !== a + b;
  const movable = [...new Set(marks)]
    .filter((mark) => swaps("\u0345", mark) || swaps(mark, "\u0334"))
    .sort((a, b) => Number(swaps(a, b)) - Number(swaps(b, a)));
  let rank = 0;
  const ranks = new Map(movable.map((mark, i) => [mark, swaps(mark, movable[i - 1] ?? mark) ? ++rank : rank]));
  let ordered = "";
  let byRank: string[] = [];
  for (const mark of marks) {
    const at = ranks.get(mark);
    if (at === undefined) {
      ordered += byRank.join("") + mark;
      byRank = [];
    } else byRank[at] = (byRank[at] ?? "") + mark;
  }
  return ordered + byRank.join("");
}
