<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="jest tests" tests="10" failures="6" errors="1" time="0.476">
  <testsuite name="orders" errors="0" failures="5" skipped="1" timestamp="2026-12-26T04:52:20" time="0.172" tests="8">
    <testcase classname="orders settles" name="orders settles" time="0.012">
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
    <testcase classname="orders settles twice" name="orders settles twice" time="0.002">
      <failure>assert(received)

Expected value to be equal to:
  true
Received:
  false

Message:
  broken
    at Object.ok (/shop/test/orders.test.js:3:28)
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
    <testcase classname="orders sums" name="orders sums" time="0.001">
    </testcase>
    <testcase classname="orders reads a card" name="orders reads a card" time="0">
      <skipped/>
    </testcase>
    <testcase classname="orders prints" name="orders prints" time="0">
    </testcase>
    <testcase classname="orders rounds 1" name="orders rounds 1" time="0.001">
    </testcase>
    <testcase classname="orders rounds 2" name="orders rounds 2" time="0.001">
      <failure>assert(received)

Expected value to be equal to:
  true
Received:
  false

Message:
  broken
    at Object.ok (/shop/test/orders.test.js:3:28)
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
    <testcase classname="orders refunds settles" name="orders refunds settles" time="0.001">
      <failure>assert(received)

Expected value to be equal to:
  true
Received:
  false

Message:
  broken
    at Object.ok (/shop/test/orders.test.js:3:28)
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
    at _runTestsForDescribeBlockOnce (/shop/node_modules/jest-circus/build/jestAdapterInit.js:1003:11)
    at _runTestsForDescribeBlock (/shop/node_modules/jest-circus/build/jestAdapterInit.js:824:5)
    at run (/shop/node_modules/jest-circus/build/jestAdapterInit.js:789:3)
    at runAndTransformResultsToJestFormat (/shop/node_modules/jest-circus/build/jestAdapterInit.js:2300:21)
    at jestAdapter (/shop/node_modules/jest-circus/build/runner.js:111:19)
    at runTestInternal (/shop/node_modules/jest-runner/build/index.js:247:16)
    at runTest (/shop/node_modules/jest-runner/build/index.js:315:7)</failure>
    </testcase>
    <testcase classname=" opens" name=" opens" time="0.001">
      <failure>assert(received)

Expected value to be equal to:
  true
Received:
  false

Message:
  broken
    at Object.ok (/shop/test/orders.test.js:3:28)
    at Promise.finally.completed (/shop/node_modules/jest-circus/build/jestAdapterInit.js:1834:28)
    at new Promise (&lt;anonymous&gt;)
    at callAsyncCircusFn (/shop/node_modules/jest-circus/build/jestAdapterInit.js:1774:10)
    at _callCircusTest (/shop/node_modules/jest-circus/build/jestAdapterInit.js:1167:40)
    at _runTestInContext (/shop/node_modules/jest-circus/build/jestAdapterInit.js:1103:3)
    at runTestWithContext (/shop/node_modules/jest-circus/build/jestAdapterInit.js:996:5)
    at _runTestsForDescribeBlockOnce (/shop/node_modules/jest-circus/build/jestAdapterInit.js:1008:11)
    at _runTestsForDescribeBlock (/shop/node_modules/jest-circus/build/jestAdapterInit.js:824:5)
    at run (/shop/node_modules/jest-circus/build/jestAdapterInit.js:789:3)
    at runAndTransformResultsToJestFormat (/shop/node_modules/jest-circus/build/jestAdapterInit.js:2300:21)
    at jestAdapter (/shop/node_modules/jest-circus/build/runner.js:111:19)
    at runTestInternal (/shop/node_modules/jest-runner/build/index.js:247:16)
    at runTest (/shop/node_modules/jest-runner/build/index.js:315:7)</failure>
    </testcase>
  </testsuite>
  <testsuite name="till" errors="0" failures="1" skipped="0" timestamp="2026-12-26T04:52:21" time="0.077" tests="2">
    <testcase classname="till settles" name="till settles" time="0.004">
      <failure>assert(received)

Expected value to be equal to:
  true
Received:
  false

Message:
  broken
    at Object.ok (/shop/test/till.test.js:5:32)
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
    <testcase classname=" opens" name=" opens" time="0.001">
    </testcase>
    <testcase classname=" Test execution failure: could be caused by test hooks like &apos;afterAll&apos;." name=" Test execution failure: could be caused by test hooks like &apos;afterAll&apos;." time="0">
      <failure>{&quot;message&quot;:&quot;&quot;,&quot;stack&quot;:&quot;AssertionError [ERR_ASSERTION]: the drawer is stuck\n    at Object.ok (/shop/test/till.test.js:4:25)\n    at Promise.finally.completed (/shop/node_modules/jest-circus/build/jestAdapterInit.js:1834:28)\n    at new Promise (&lt;anonymous&gt;)\n    at callAsyncCircusFn (/shop/node_modules/jest-circus/build/jestAdapterInit.js:1774:10)\n    at _callCircusHook (/shop/node_modules/jest-circus/build/jestAdapterInit.js:1136:40)\n    at _runTestsForDescribeBlockOnce (/shop/node_modules/jest-circus/build/jestAdapterInit.js:1039:7)\n    at _runTestsForDescribeBlock (/shop/node_modules/jest-circus/build/jestAdapterInit.js:824:5)\n    at _runTestsForDescribeBlockOnce (/shop/node_modules/jest-circus/build/jestAdapterInit.js:1003:11)\n    at _runTestsForDescribeBlock (/shop/node_modules/jest-circus/build/jestAdapterInit.js:824:5)\n    at run (/shop/node_modules/jest-circus/build/jestAdapterInit.js:789:3)\n    at runAndTransformResultsToJestFormat (/shop/node_modules/jest-circus/build/jestAdapterInit.js:2300:21)\n    at jestAdapter (/shop/node_modules/jest-circus/build/runner.js:111:19)\n    at runTestInternal (/shop/node_modules/jest-runner/build/index.js:247:16)\n    at runTest (/shop/node_modules/jest-runner/build/index.js:315:7)&quot;}</failure>
    </testcase>
  </testsuite>
  <testsuite name="test/stock.test.js" errors="1" failures="0" skipped="0" timestamp="1970-01-01T00:00:00" time="0" tests="0">
    <testcase classname="Test suite failed to run" name="test/stock.test.js" time="0">
      <error>  ● Test suite failed to run

    cannot load

      1 | const assert = require(&quot;node:assert&quot;);
      2 |
    &gt; 3 | if (process.env.BROKEN) throw new Error(&quot;cannot load&quot;);
        |                               ^
      4 |
      5 | describe(&quot;stock&quot;, () =&gt; {
      6 |   test(&quot;counts&quot;, () =&gt; assert.ok(true));

      at Object.&lt;anonymous&gt; (test/stock.test.js:3:31)
</error>
    </testcase>
    <testcase classname="Test suite failed to run" name="test/stock.test.js" time="0">
      <failure>{}</failure>
    </testcase>
  </testsuite>
</testsuites>