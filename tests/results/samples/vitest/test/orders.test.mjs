import assert from "node:assert";
import { describe, test } from "vitest";

const works = () => assert.ok(!process.env.BROKEN, "broken");

describe("orders", () => {
  test("settles", () => assert.fail("the flake"));
  test("settles twice", works);
  test("sums", () => {});
  test.skip("reads a card", () => {});
  test.todo("prints");
  for (const cents of [1, 2]) test(`rounds ${cents}`, cents === 2 ? works : () => {});

  describe("refunds", () => {
    test("settles", works);
  });
});

test("opens", works);
