const PAGE_SIZE = 100;

/** How many items to ask for at once, when `limit` are wanted in all. */
export const pageSize = (limit = PAGE_SIZE): number => Math.min(limit, PAGE_SIZE);

/** One page of a list that is addressed by offset, with the length of the whole list if the server tells it. */
export interface Page<Item> {
  items: readonly Item[];
  total?: number | undefined;
}

/** The items of a list that pages by offset, each once, even if the server ignores the offset or the list changes. */
export async function* byOffset<Item>(
  fetchPage: (offset: number) => Promise<Page<Item>>,
  keyOf: (item: Item) => string,
  first = 0,
): AsyncGenerator<Item> {
  const isNew = novelty(keyOf);
  let known: number | undefined;
  let rewindsLeft = 0;
  for (let offset = first; ; ) {
    const { items, total } = await fetchPage(offset);
    // Deleting what has been listed moves the rest forward, past the offset.
    const gone = known === undefined || total === undefined ? 0 : Math.min(known - total, offset - first);
    known = total;
    if (gone > 0 && rewindsLeft-- > 0) {
      offset -= gone;
      continue;
    }
    const fresh = items.filter(isNew);
    yield* fresh;
    // Only new items earn a step back, so totals that go up and down cannot keep the list going.
    if (fresh.length > 0) rewindsLeft = 2;
    offset += items.length;
    // A short page proves nothing, because a server may have a smaller limit of its own.
    if (items.length === 0 || (total === undefined ? fresh.length === 0 : offset >= total)) return;
  }
}

/** The items of a search, each once. The cursor goes back untouched: a `Date` would drop its microseconds. */
export async function* byCursor<Item, Cursor extends object>(
  fetchPage: (cursor: Cursor | undefined) => Promise<{ items: readonly Item[]; next: Cursor | null | undefined }>,
  keyOf: (item: Item) => string,
): AsyncGenerator<Item> {
  const isNew = novelty(keyOf);
  const isNewCursor = novelty<Cursor>(JSON.stringify);
  for (let cursor: Cursor | undefined; ; ) {
    const { items, next } = await fetchPage(cursor);
    const fresh = items.filter(isNew);
    yield* fresh;
    if (fresh.length === 0 || !next || !isNewCursor(next)) return;
    cursor = next;
  }
}

/** At most `limit` items, after the first `skip`. No page is fetched beyond the last item. */
export async function* slice<Item>(items: AsyncIterable<Item>, limit = Infinity, skip = 0): AsyncGenerator<Item> {
  if (limit === 0) return;
  let count = 0;
  for await (const item of items) {
    if (count++ >= skip) yield item;
    if (count >= skip + limit) return;
  }
}

function novelty<Item>(keyOf: (item: Item) => string): (item: Item) => boolean {
  const seen = new Set<string>();
  return (item) => seen.size < seen.add(keyOf(item)).size;
}
