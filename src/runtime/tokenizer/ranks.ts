import type { BPE } from "@huggingface/tokenizers";

/** The library's record of one token of a word that is being merged. */
interface Link {
  token: string;
  next: Link;
  /** Below 1, and growing along the word, so that the leftmost of equal pairs merges first. */
  bias: number;
  score?: number;
}

/** How early two neighbouring tokens merge, or undefined if they never do. */
export type RankOf = (left: string, right: string) => number | undefined;

/**
 * Tells the library's merge loop where to look a pair up. Left to itself it writes every pair as JSON to make a key,
 * which takes longer than the merging. `add_node` is private, which is one reason why the library's version is pinned.
 */
export function rankPairsBy(model: BPE, rankOf: RankOf): void {
  model.bpe_ranks.clear();
  Object.assign(model, {
    add_node(queue: { push(link: Link): void }, link: Link): void {
      const rank = rankOf(link.token, link.next.token);
      if (rank === undefined) return;
      link.score = rank + link.bias;
      queue.push(link);
    },
  });
}

/** Ranks pairs by their place in a list of merges. */
export function placeIn(merges: readonly [string, string][]): RankOf {
  const byLeft = new Map<string, Map<string, number>>();
  for (const [rank, [left, right]] of merges.entries()) {
    byLeft.set(left, (byLeft.get(left) ?? new Map()).set(right, rank));
  }
  return (left, right) => byLeft.get(left)?.get(right);
}
