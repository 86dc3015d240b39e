import type { MessageInitShape } from "@bufbuild/protobuf";
import type { Numbers } from "../../../generated/client.js";
import { DType, type Tensor as TensorMessage, type TensorSchema } from "../../../generated/tinker_pb.js";
import { isBigInts, toInt32, toNumbers } from "../model-input.js";
import { sizeOf, type Tensor, type TensorData } from "../tensor.js";

const bytesOf = (array: ArrayBufferView): Uint8Array =>
  new Uint8Array(array.buffer, array.byteOffset, array.byteLength);

export const packInt32 = (values: Numbers): Uint8Array =>
  bytesOf(values instanceof Int32Array ? values : toInt32(values));

export const packFloat32 = (values: Numbers): Uint8Array =>
  bytesOf(values instanceof Float32Array ? values : new Float32Array(toNumbers(values)));

export function packInt64(values: Numbers): Uint8Array {
  if (isBigInts(values)) return bytesOf(values);
  // Writing the two halves is some fifteen times as fast as going through BigInt.
  const halves = new Int32Array(values.length * 2);
  for (let i = 0; i < values.length; i++) {
    const value = values[i] as number;
    halves[2 * i] = value;
    halves[2 * i + 1] = Math.floor(value / 2 ** 32);
  }
  return bytesOf(halves);
}

interface Element {
  width: number;
  dtype: TensorData["dtype"];
  read: (view: DataView, at: number) => number;
}

const scratch = new DataView(new ArrayBuffer(4));

/** A view reads at any offset. Typed arrays need an alignment that a message's bytes seldom have. */
const ELEMENTS: Partial<Record<DType, Element>> = {
  [DType.DTYPE_FLOAT32]: { width: 4, dtype: "float32", read: (view, at) => view.getFloat32(at, true) },
  [DType.DTYPE_INT32]: { width: 4, dtype: "int64", read: (view, at) => view.getInt32(at, true) },
  [DType.DTYPE_INT64]: {
    width: 8,
    dtype: "int64",
    read: (view, at) => view.getInt32(at + 4, true) * 2 ** 32 + view.getUint32(at, true),
  },
  [DType.DTYPE_BFLOAT16]: {
    width: 2,
    dtype: "float32",
    read(view, at) {
      scratch.setUint16(0, view.getUint16(at, true));
      return scratch.getFloat32(0);
    },
  },
};

function elementOf(dtype: DType, name: string): Element {
  const element = ELEMENTS[dtype];
  if (!element) throw new Error(`${name} has the unknown dtype ${dtype}`);
  return element;
}

export const dtypeName = (dtype: DType, name: string): TensorData["dtype"] => elementOf(dtype, name).dtype;

export function unpack(bytes: Uint8Array, dtype: DType, name: string): number[] {
  const { width, read } = elementOf(dtype, name);
  if (bytes.length % width !== 0)
    throw new Error(`${name} has ${bytes.length} bytes, which is no multiple of ${width}`);
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const values = new Array<number>(bytes.length / width);
  for (let i = 0; i < values.length; i++) values[i] = read(view, i * width);
  return values;
}

export const unpackInt32 = (bytes: Uint8Array, name: string): number[] => unpack(bytes, DType.DTYPE_INT32, name);
export const unpackInt64 = (bytes: Uint8Array, name: string): number[] => unpack(bytes, DType.DTYPE_INT64, name);
export const unpackFloat32 = (bytes: Uint8Array, name: string): number[] => unpack(bytes, DType.DTYPE_FLOAT32, name);

export function packTensor(tensor: Tensor): MessageInitShape<typeof TensorSchema> {
  const { data, dtype, shape, sparse_crow_indices: rows, sparse_col_indices: columns } = tensor;
  const values = dtype === "int64" ? packInt64(data) : packFloat32(data);
  return {
    dtype: dtype === "int64" ? DType.DTYPE_INT64 : DType.DTYPE_FLOAT32,
    shape: toNumbers(shape ?? []).map(BigInt),
    encoding:
      rows && columns
        ? { case: "sparseCsr", value: { values, crowIndices: packInt64(rows), colIndices: packInt64(columns) } }
        : { case: "dense", value: values },
  };
}

export function unpackTensor(tensor: TensorMessage | undefined, name: string): TensorData {
  if (!tensor?.encoding.case) throw new Error(`${name} has no values`);
  const { encoding } = tensor;
  const data = unpack(encoding.case === "dense" ? encoding.value : encoding.value.values, tensor.dtype, name);
  const shape = tensor.shape.length > 0 ? tensor.shape.map(Number) : [data.length];
  const dense = { data, dtype: dtypeName(tensor.dtype, name), shape };
  const misfit = (): Error => new Error(`${name} has ${data.length} values, which do not fit its shape [${shape}]`);
  if (shape.some((size) => size < 0)) throw misfit();
  if (encoding.case === "dense") {
    if (sizeOf(shape) !== data.length) throw misfit();
    return dense;
  }
  const rows = unpackInt64(encoding.value.crowIndices, name);
  const columns = unpackInt64(encoding.value.colIndices, name);
  if (shape.length !== 2 || rows.length - 1 !== shape[0] || columns.length !== data.length) throw misfit();
  return { ...dense, sparse_crow_indices: rows, sparse_col_indices: columns };
}
