const assert = require("node:assert");

describe("till", () => {
  test("settles", () => assert.ok(!process.env.BROKEN, "broken"));
});

test("opens", () => {});
