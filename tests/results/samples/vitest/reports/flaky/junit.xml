<?xml version="1.0" encoding="UTF-8" ?>
<testsuites name="vitest tests" tests="12" failures="1" errors="0" time="0.020788254">
    <testsuite name="test/orders.test.mjs" timestamp="2026-12-26T04:43:02.094Z" hostname="ci" tests="9" failures="1" errors="0" skipped="2" time="0.010516265">
        <testcase classname="test/orders.test.mjs" name="orders &gt; settles" time="0.006052156">
            <failure message="the flake" type="AssertionError">
AssertionError: the flake
 ❯ test/orders.test.mjs:7:32
            </failure>
        </testcase>
        <testcase classname="test/orders.test.mjs" name="orders &gt; settles twice" time="0.000438214">
        </testcase>
        <testcase classname="test/orders.test.mjs" name="orders &gt; sums" time="0.00019483">
        </testcase>
        <testcase classname="test/orders.test.mjs" name="orders &gt; reads a card" time="0">
            <skipped/>
        </testcase>
        <testcase classname="test/orders.test.mjs" name="orders &gt; prints" time="0">
            <skipped/>
        </testcase>
        <testcase classname="test/orders.test.mjs" name="orders &gt; rounds 1" time="0.00016757">
        </testcase>
        <testcase classname="test/orders.test.mjs" name="orders &gt; rounds 2" time="0.000251495">
        </testcase>
        <testcase classname="test/orders.test.mjs" name="orders &gt; refunds &gt; settles" time="0.000812993">
        </testcase>
        <testcase classname="test/orders.test.mjs" name="opens" time="0.000146849">
        </testcase>
    </testsuite>
    <testsuite name="test/stock.test.mjs" timestamp="2026-12-26T04:43:02.103Z" hostname="ci" tests="1" failures="0" errors="0" skipped="0" time="0.006300346">
        <testcase classname="test/stock.test.mjs" name="stock &gt; counts" time="0.002221133">
        </testcase>
    </testsuite>
    <testsuite name="test/till.test.mjs" timestamp="2026-12-26T04:43:02.103Z" hostname="ci" tests="2" failures="0" errors="0" skipped="0" time="0.003971643">
        <testcase classname="test/till.test.mjs" name="till &gt; settles" time="0.001968126">
        </testcase>
        <testcase classname="test/till.test.mjs" name="opens" time="0.000199838">
        </testcase>
    </testsuite>
</testsuites>
