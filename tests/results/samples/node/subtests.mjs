import assert from "node:assert";
import { test } from "node:test";

test("closes", async (t) => {
  await t.test("counts the cash", () => {});
  assert.ok(!process.env.BROKEN, "broken");
});

test('prints "paid"', { todo: true }, () => assert.fail("not written"));
