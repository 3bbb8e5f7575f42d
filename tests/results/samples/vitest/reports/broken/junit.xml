<?xml version="1.0" encoding="UTF-8" ?>
<testsuites name="vitest tests" tests="13" failures="8" errors="0" time="0.018481194">
    <testsuite name="test/orders.test.mjs" timestamp="2026-12-26T04:52:31.433Z" hostname="ci" tests="9" failures="5" errors="0" skipped="2" time="0.010323347">
        <testcase classname="test/orders.test.mjs" name="orders &gt; settles" time="0.00443861">
            <failure message="the flake" type="AssertionError">
AssertionError: the flake
 ❯ test/orders.test.mjs:7:32
            </failure>
        </testcase>
        <testcase classname="test/orders.test.mjs" name="orders &gt; settles twice" time="0.002532888">
            <failure message="broken" type="AssertionError">
AssertionError: broken

- Expected
+ Received

- true
+ false

 ❯ works test/orders.test.mjs:4:28
            </failure>
        </testcase>
        <testcase classname="test/orders.test.mjs" name="orders &gt; sums" time="0.000228641">
        </testcase>
        <testcase classname="test/orders.test.mjs" name="orders &gt; reads a card" time="0">
            <skipped/>
        </testcase>
        <testcase classname="test/orders.test.mjs" name="orders &gt; prints" time="0">
            <skipped/>
        </testcase>
        <testcase classname="test/orders.test.mjs" name="orders &gt; rounds 1" time="0.000164525">
        </testcase>
        <testcase classname="test/orders.test.mjs" name="orders &gt; rounds 2" time="0.000514447">
            <failure message="broken" type="AssertionError">
AssertionError: broken

- Expected
+ Received

- true
+ false

 ❯ works test/orders.test.mjs:4:28
            </failure>
        </testcase>
        <testcase classname="test/orders.test.mjs" name="orders &gt; refunds &gt; settles" time="0.000344784">
            <failure message="broken" type="AssertionError">
AssertionError: broken

- Expected
+ Received

- true
+ false

 ❯ works test/orders.test.mjs:4:28
            </failure>
        </testcase>
        <testcase classname="test/orders.test.mjs" name="opens" time="0.000480267">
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
    <testsuite name="test/stock.test.mjs" timestamp="2026-12-26T04:52:31.440Z" hostname="ci" tests="1" failures="1" errors="0" skipped="0" time="0">
        <testcase classname="test/stock.test.mjs" name="test/stock.test.mjs" time="0">
            <failure message="cannot load" type="Error">
Error: cannot load
 ❯ test/stock.test.mjs:4:31
            </failure>
        </testcase>
    </testsuite>
    <testsuite name="test/till.test.mjs" timestamp="2026-12-26T04:52:31.441Z" hostname="ci" tests="3" failures="2" errors="0" skipped="0" time="0.008157847">
        <testcase classname="test/till.test.mjs" name="till &gt; settles" time="0.005394155">
            <failure message="broken" type="AssertionError">
AssertionError: broken

- Expected
+ Received

- true
+ false

 ❯ test/till.test.mjs:6:32
            </failure>
        </testcase>
        <testcase classname="test/till.test.mjs" name="opens" time="0.000225256">
        </testcase>
        <testcase classname="test/till.test.mjs" name="till" time="0.007118927">
            <failure message="the drawer is stuck" type="AssertionError">
AssertionError: the drawer is stuck

- Expected
+ Received

- true
+ false

 ❯ test/till.test.mjs:5:25
            </failure>
        </testcase>
    </testsuite>
</testsuites>
