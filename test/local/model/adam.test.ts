import { expect, test } from "vitest";
import { Adam } from "../../../src/local/model/adam.js";
import { adam } from "./support.js";

const matrix = (...values) => ({ rows: 1, cols: values.length, data: Float64Array.from(values) });
const close = (...values) => values.map((value) => expect.closeTo(value, 12));

test("two steps apply bias correction, eps, decoupled decay and global clipping", () => {
  const [x, y] = [matrix(1), matrix(-2)];
  const optimizer = new Adam(Object.entries({ x, y }));
  const params = { learning_rate: 0.1, beta1: 0.5, beta2: 0.75, eps: 1, weight_decay: 0.5, grad_clip_norm: 5 };

  // Clipped to (3, -4), which is also the corrected mean and, in size, the corrected root mean square.
  expect(optimizer.step([matrix(6), matrix(-8)], params)).toBe(10);
  expect([...x.data, ...y.data]).toEqual(close(0.95 - 0.1 * (3 / 4), -1.9 + 0.1 * (4 / 5)));

  // Not clipped. The means become (1.25, -1) and the squares (1.9375, 3), corrected by 0.75 and 0.4375.
  expect(optimizer.step([matrix(1), matrix(0)], params)).toBe(1);
  expect([...x.data, ...y.data]).toEqual(
    close(
      0.875 * 0.95 - (0.1 * (1.25 / 0.75)) / (Math.sqrt(1.9375 / 0.4375) + 1),
      -1.82 * 0.95 + (0.1 * (1 / 0.75)) / (Math.sqrt(3 / 0.4375) + 1),
    ),
  );
});

test("with eps 0, a weight that has no gradient stays where it is", () => {
  const x = matrix(1, 1);
  new Adam([["x", x]]).step([matrix(0, 100)], adam({ eps: 0 }));
  expect([...x.data]).toEqual(close(1, 0.99));
});
