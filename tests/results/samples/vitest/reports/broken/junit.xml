<?xml version="1.0" encoding="UTF-8" ?>
<testsuites name="vitest tests" tests="12" failures="7" errors="0" time="0.029684304">
    <testsuite name="test/orders.test.mjs" timestamp="2026-12-26T04:43:03.795Z" hostname="ci" tests="9" failures="5" errors="0" skipped="2" time="0.019238274">
        <testcase classname="test/orders.test.mjs" name="orders &gt; settles" time="0.005425512">
            <failure message="the flake" type="AssertionError">
AssertionError: the flake
 ❯ test/orders.test.mjs:7:32
            </failure>
        </testcase>
        <testcase classname="test/orders.test.mjs" name="orders &gt; settles twice" time="0.003497155">
            <failure message="broken" type="AssertionError">
AssertionError: broken

- Expected
+ Received

- true
+ false

 ❯ works test/orders.test.mjs:4:28
            </failure>
        </testcase>
        <testcase classname="test/orders.test.mjs" name="orders &gt; sums" time="0.000343893">
        </testcase>
        <testcase classname="test/orders.test.mjs" name="orders &gt; reads a card" time="0">
            <skipped/>
        </testcase>
        <testcase classname="test/orders.test.mjs" name="orders &gt; prints" time="0">
            <skipped/>
        </testcase>
        <testcase classname="test/orders.test.mjs" name="orders &gt; rounds 1" time="0.000269372">
        </testcase>
        <testcase classname="test/orders.test.mjs" name="orders &gt; rounds 2" time="0.000846963">
            <failure message="broken" type="AssertionError">
AssertionError: broken

- Expected
+ Received

- true
+ false

 ❯ works test/orders.test.mjs:4:28
            </failure>
        </testcase>
        <testcase classname="test/orders.test.mjs" name="orders &gt; refunds &gt; settles" time="0.000506836">
            <failure message="broken" type="AssertionError">
AssertionError: broken

- Expected
+ Received

- true
+ false

 ❯ works test/orders.test.mjs:4:28
            </failure>
        </testcase>
        <testcase classname="test/orders.test.mjs" name="opens" time="0.000924308">
            <failure message="broken" type="AssertionError">
AssertionError: broken

- Expected
+ Received

- true
+ false

 ❯ works test/orders.test.mjs:4:28
            </failure>
        </testcase>
    </testsuite>
    <testsuite name="test/stock.test.mjs" timestamp="2026-12-26T04:43:03.804Z" hostname="ci" tests="1" failures="1" errors="0" skipped="0" time="0">
        <testcase classname="test/stock.test.mjs" name="test/stock.test.mjs" time="0">
            <failure message="cannot load" type="Error">
Error: cannot load
 ❯ test/stock.test.mjs:4:31
            </failure>
        </testcase>
    </testsuite>
    <testsuite name="test/till.test.mjs" timestamp="2026-12-26T04:43:03.805Z" hostname="ci" tests="2" failures="1" errors="0" skipped="0" time="0.01044603">
        <testcase classname="test/till.test.mjs" name="till &gt; settles" time="0.007953453">
            <failure message="broken" type="AssertionError">
AssertionError: broken

- Expected
+ Received

- true
+ false

 ❯ test/till.test.mjs:5:32
            </failure>
        </testcase>
        <testcase classname="test/till.test.mjs" name="opens" time="0.000463702">
        </testcase>
    </testsuite>
</testsuites>
