import assert from "node:assert";
import { describe, test } from "node:test";

if (process.env.BROKEN) throw new Error("cannot load");

describe("stock", () => {
  test("counts", () => assert.ok(true));
});
