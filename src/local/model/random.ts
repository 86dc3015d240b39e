/** Draws uniformly from [0, 1). */
export type Random = () => number;

function scramble(value: number): number {
  let x = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  x = Math.imul(x ^ (x >>> 13), 0xc2b2ae35);
  return (x ^ (x >>> 16)) >>> 0;
}

/** A generator for each `stream` of a seed, so that one consumer's draws do not shift another's. */
export function createRandom(seed: number, stream: string): Random {
  let key = 0;
  // Hashing the digits keeps seeds apart that differ only above bit 32.
  for (const character of `${seed}/${stream}`) key = scramble(key + character.charCodeAt(0));
  let counter = 0;
  return () => scramble(key ^ scramble(++counter)) / 2 ** 32;
}
