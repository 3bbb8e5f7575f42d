import assert from "node:assert";
import { describe, test } from "vitest";

if (process.env.BROKEN) throw new Error("cannot load");

describe("stock", () => {
  test("counts", () => assert.ok(true));
});
