<testsuites id="" name="" tests="6" failures="2" skipped="0" errors="0" time="12.120801000000002">
<testsuite name="orders.spec.js" timestamp="2026-12-26T19:15:32.562Z" hostname="a" tests="3" failures="1" skipped="0" time="0.075" errors="0">
<testcase name="orders › settles" classname="orders.spec.js" time="0.053">
<system-out>
<![CDATA[
[[ATTACHMENT|test-results/orders-orders-settles-a/error-context.md]]
]]>
</system-out>
<failure message="expect(received).toBe(expected) // Object.is equality" type="expect.toBe">
<![CDATA[  [a] › orders.spec.js:3:3 › orders › settles ──────────────────────────────────────────────────────

    Error: expect(received).toBe(expected) // Object.is equality

    Expected: 31
    Received: 30

      1 | const { test, expect } = require('@playwright/test')
      2 | test.describe('orders', () => {
    > 3 |   test('settles', () => { expect(30).toBe(31) })
        |                                      ^
      4 |   test('sums', () => {})
      5 | })
      6 | test('', () => {})
        at /shop/pw/orders.spec.js:3:38

    Error Context: ../test-results/orders-orders-settles-a/error-context.md
]]>
</failure>
</testcase>
<testcase name="orders › sums" classname="orders.spec.js" time="0.012">
</testcase>
<testcase name="" classname="orders.spec.js" time="0.01">
</testcase>
</testsuite>
<testsuite name="orders.spec.js" timestamp="2026-12-26T19:15:32.562Z" hostname="b" tests="3" failures="1" skipped="0" time="0.065" errors="0">
<testcase name="orders › settles" classname="orders.spec.js" time="0.058">
<system-out>
<![CDATA[
[[ATTACHMENT|test-results/orders-orders-settles-b/error-context.md]]
]]>
</system-out>
<failure message="expect(received).toBe(expected) // Object.is equality" type="expect.toBe">
<![CDATA[  [b] › orders.spec.js:3:3 › orders › settles ──────────────────────────────────────────────────────

    Error: expect(received).toBe(expected) // Object.is equality

    Expected: 31
    Received: 30

      1 | const { test, expect } = require('@playwright/test')
      2 | test.describe('orders', () => {
    > 3 |   test('settles', () => { expect(30).toBe(31) })
        |                                      ^
      4 |   test('sums', () => {})
      5 | })
      6 | test('', () => {})
        at /shop/pw/orders.spec.js:3:38

    Error Context: ../test-results/orders-orders-settles-b/error-context.md
]]>
</failure>
</testcase>
<testcase name="orders › sums" classname="orders.spec.js" time="0.006">
</testcase>
<testcase name="" classname="orders.spec.js" time="0.001">
</testcase>
</testsuite>
</testsuites>