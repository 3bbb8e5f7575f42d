<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="jest tests" tests="11" failures="1" errors="0" time="0.434">
  <testsuite name="orders" errors="0" failures="1" skipped="1" timestamp="2026-12-26T04:52:19" time="0.151" tests="8">
    <testcase classname="orders settles" name="orders settles" time="0.012" file="test/orders.test.js">
      <failure>assert.fail(received, expected)

Message:
  the flake
    at Object.fail (/shop/test/orders.test.js:6:32)
    at Promise.finally.completed (/shop/node_modules/jest-circus/build/jestAdapterInit.js:1834:28)
    at new Promise (&lt;anonymous&gt;)
    at callAsyncCircusFn (/shop/node_modules/jest-circus/build/jestAdapterInit.js:1774:10)
    at _callCircusTest (/shop/node_modules/jest-circus/build/jestAdapterInit.js:1167:40)
    at _runTestInContext (/shop/node_modules/jest-circus/build/jestAdapterInit.js:1103:3)
    at runTestWithContext (/shop/node_modules/jest-circus/build/jestAdapterInit.js:996:5)
    at _runTestsForDescribeBlockOnce (/shop/node_modules/jest-circus/build/jestAdapterInit.js:1008:11)
    at _runTestsForDescribeBlock (/shop/node_modules/jest-circus/build/jestAdapterInit.js:824:5)
    at _runTestsForDescribeBlockOnce (/shop/node_modules/jest-circus/build/jestAdapterInit.js:1003:11)
    at _runTestsForDescribeBlock (/shop/node_modules/jest-circus/build/jestAdapterInit.js:824:5)
    at run (/shop/node_modules/jest-circus/build/jestAdapterInit.js:789:3)
    at runAndTransformResultsToJestFormat (/shop/node_modules/jest-circus/build/jestAdapterInit.js:2300:21)
    at jestAdapter (/shop/node_modules/jest-circus/build/runner.js:111:19)
    at runTestInternal (/shop/node_modules/jest-runner/build/index.js:247:16)
    at runTest (/shop/node_modules/jest-runner/build/index.js:315:7)</failure>
    </testcase>
    <testcase classname="orders settles twice" name="orders settles twice" time="0" file="test/orders.test.js">
    </testcase>
    <testcase classname="orders sums" name="orders sums" time="0" file="test/orders.test.js">
    </testcase>
    <testcase classname="orders reads a card" name="orders reads a card" time="0" file="test/orders.test.js">
      <skipped/>
    </testcase>
    <testcase classname="orders prints" name="orders prints" time="0" file="test/orders.test.js">
    </testcase>
    <testcase classname="orders rounds 1" name="orders rounds 1" time="0.001" file="test/orders.test.js">
    </testcase>
    <testcase classname="orders rounds 2" name="orders rounds 2" time="0.001" file="test/orders.test.js">
    </testcase>
    <testcase classname="orders refunds settles" name="orders refunds settles" time="0" file="test/orders.test.js">
    </testcase>
    <testcase classname=" opens" name=" opens" time="0" file="test/orders.test.js">
    </testcase>
  </testsuite>
  <testsuite name="till" errors="0" failures="0" skipped="0" timestamp="2026-12-26T04:52:19" time="0.066" tests="2">
    <testcase classname="till settles" name="till settles" time="0.001" file="test/till.test.js">
    </testcase>
    <testcase classname=" opens" name=" opens" time="0.001" file="test/till.test.js">
    </testcase>
  </testsuite>
  <testsuite name="stock" errors="0" failures="0" skipped="0" timestamp="2026-12-26T04:52:19" time="0.066" tests="1">
    <testcase classname="stock counts" name="stock counts" time="0.001" file="test/stock.test.js">
    </testcase>
  </testsuite>
</testsuites>