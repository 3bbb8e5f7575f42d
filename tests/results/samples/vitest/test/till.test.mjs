import assert from "node:assert";
import { afterAll, describe, test } from "vitest";

describe("till", () => {
  afterAll(() => assert.ok(!process.env.BROKEN, "the drawer is stuck"));
  test("settles", () => assert.ok(!process.env.BROKEN, "broken"));
});

test("opens", () => {});
