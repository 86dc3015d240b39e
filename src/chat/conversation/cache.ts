// A conversation is rendered again on every turn, but the text that it repeats is tokenized only once.
import type { EncodeOptions, Tokenizer } from "../../runtime/tokenizer/index.js";
import { createRenderer } from "../renderer.js";
import { rendererSources } from "../settings.js";
import type { Renderer } from "../types.js";

/** Characters in each of the cache's two generations, for each tokenizer. With their ids, both take about 30 MB. */
const GENERATION_SIZE = 4_000_000;
const ENTRY_OVERHEAD = 50;

const tokenizers = new WeakMap<Tokenizer, Tokenizer>();
const renderers = new WeakMap<Renderer, Renderer>();

/** The same renderer on a caching tokenizer. A renderer written by the user is returned as it is. */
export function cachingRenderer(renderer: Renderer): Renderer {
  const source = rendererSources.get(renderer);
  if (!source || cachingTokenizer(source.tokenizer) === source.tokenizer) return renderer;
  const { format, ...options } = source.settings;
  const caching = renderers.get(renderer) ?? createRenderer(format, cachingTokenizer(source.tokenizer), options);
  renderers.set(renderer, caching);
  return caching;
}

/** A tokenizer that remembers recent texts. All chats on one tokenizer share it, and so share their system prompts. */
export function cachingTokenizer(tokenizer: Tokenizer): Tokenizer {
  const known = tokenizers.get(tokenizer);
  if (known) return known;
  const { addedTokens, chatTemplate, specialTokens } = tokenizer;
  const decode: Tokenizer["decode"] = (ids, options) => tokenizer.decode(ids, options);
  const caching = { addedTokens, chatTemplate, specialTokens, decode, encode: cachedEncode(tokenizer) };
  tokenizers.set(tokenizer, caching).set(caching, caching);
  return caching;
}

function cachedEncode(tokenizer: Tokenizer): Tokenizer["encode"] {
  type Generation = Map<string, { signature: string; ids: number[] }>;
  let [recent, older]: [Generation, Generation] = [new Map(), new Map()];
  let size = 0;
  const signatures = new WeakMap<EncodeOptions, string>();

  return (text, options = {}) => {
    const signature = signatures.get(options) ?? JSON.stringify(options);
    signatures.set(options, signature);
    const hit = recent.get(text);
    if (hit?.signature === signature) return hit.ids.slice();
    const old = older.get(text);
    const entry = old?.signature === signature ? old : { signature, ids: tokenizer.encode(text, options) };
    size += text.length + ENTRY_OVERHEAD;
    if (size > GENERATION_SIZE) [recent, older, size] = [new Map(), recent, text.length];
    recent.set(text, entry);
    return entry.ids.slice();
  };
}
