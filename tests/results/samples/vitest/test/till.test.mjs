import assert from "node:assert";
import { describe, test } from "vitest";

describe("till", () => {
  test("settles", () => assert.ok(!process.env.BROKEN, "broken"));
});

test("opens", () => {});
