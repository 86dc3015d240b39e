import { expect, test } from "vitest";
import { IMAGE_TOKENS } from "../../src/chat/image-tokens.js";

const SIZES = "1x1 80x60 224x224 400x300 640x480 1000x37 1920x1080 3024x4032 8192x8192".split(" ");
const COUNTS = {
  inkling: [1, 6, 36, 88, 204, 26, 1323, 7676, 42025],
  inkling2: [1, 4, 36, 80, 192, 25, 1296, 7676, 42025],
  kimi_k26: [1, 9, 64, 165, 414, 72, 2691, 4144, 4096],
  kimi_k31: [1, 9, 64, 165, 414, 72, 2691, 15552, 16384],
  glm5_3: [16, 20, 64, 165, 414, 72, 2691, 7931, 7921],
  deepseek_v4_1: [184, 194, 184, 194, 206, 209, 968, 1010, 994],
  qwen3_6: [64, 70, 64, 108, 300, 84, 2040, 11844, 16384],
  nemotron3_5: [256, 280, 256, 266, 300, 296, 2040, 3300, 3306],
  qwen3_8: [64, 70, 64, 108, 300, 84, 2040, 11844, 16384],
};

test.each(Object.entries(COUNTS))("%s counts the tokens of an image from its size", (family, counts) => {
  const sizes = SIZES.map((size) => size.split("x").map(Number));
  expect(sizes.map(([width, height]) => IMAGE_TOKENS[family]({ width, height }))).toEqual(counts);
});
