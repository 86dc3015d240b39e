import { type ModelInputLike, toTokens } from "../../runtime/wire/model-input.js";
import { toNumbers } from "../../runtime/wire/numbers.js";
import { sizeOf, type Tensor } from "../../runtime/wire/tensor.js";
import { notImplemented, Refusal } from "../refusal.js";

/** A sparse tensor can name a shape far larger than itself. */
const MAX_CELLS = 2 ** 22;

export function textTokens(input: ModelInputLike): number[] {
  if (input.chunks.some(({ type }) => type !== "encoded_text")) throw notImplemented("images or audio");
  return toTokens(input);
}

/** For each stored value of a checked tensor, its place in the dense form. */
export function cellsOf({ data, shape, sparse_crow_indices: rows, sparse_col_indices: columns }: Tensor): number[] {
  if (!rows || !columns) return Array.from({ length: data.length }, (_, i) => i);
  const [starts, indices, width] = [toNumbers(rows), toNumbers(columns), Number(shape?.[1])];
  return starts.slice(1).flatMap((end, row) => indices.slice(starts[row], end).map((column) => row * width + column));
}

export function densify(tensor: Tensor, fill: number): { shape: number[]; data: number[] } {
  const shape = toNumbers(tensor.shape ?? [tensor.data.length]);
  if (sizeOf(shape) > MAX_CELLS) throw new Refusal(400, `The local server takes tensors of up to ${MAX_CELLS} cells.`);
  const data = new Array<number>(sizeOf(shape)).fill(fill);
  for (const [i, cell] of cellsOf(tensor).entries()) data[cell] = Number(tensor.data[i]);
  return { shape, data };
}
