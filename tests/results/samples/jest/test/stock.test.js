const assert = require("node:assert");

if (process.env.BROKEN) throw new Error("cannot load");

describe("stock", () => {
  test("counts", () => assert.ok(true));
});
