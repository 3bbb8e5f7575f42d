<?xml version="1.0" encoding="UTF-8" ?>
<testsuites name="vitest tests" tests="12" failures="1" errors="0" time="0.018408688">
    <testsuite name="test/orders.test.mjs" timestamp="2026-12-26T04:52:29.940Z" hostname="ci" tests="9" failures="1" errors="0" skipped="2" time="0.008836931">
        <testcase classname="test/orders.test.mjs" name="orders &gt; settles" time="0.005398312">
            <failure message="the flake" type="AssertionError">
AssertionError: the flake
 ❯ test/orders.test.mjs:7:32
            </failure>
        </testcase>
        <testcase classname="test/orders.test.mjs" name="orders &gt; settles twice" time="0.000371594">
        </testcase>
        <testcase classname="test/orders.test.mjs" name="orders &gt; sums" time="0.00017456">
        </testcase>
        <testcase classname="test/orders.test.mjs" name="orders &gt; reads a card" time="0">
            <skipped/>
        </testcase>
        <testcase classname="test/orders.test.mjs" name="orders &gt; prints" time="0">
            <skipped/>
        </testcase>
        <testcase classname="test/orders.test.mjs" name="orders &gt; rounds 1" time="0.000185496">
        </testcase>
        <testcase classname="test/orders.test.mjs" name="orders &gt; rounds 2" time="0.000205677">
        </testcase>
        <testcase classname="test/orders.test.mjs" name="orders &gt; refunds &gt; settles" time="0.000099669">
        </testcase>
        <testcase classname="test/orders.test.mjs" name="opens" time="0.000091947">
        </testcase>
    </testsuite>
    <testsuite name="test/stock.test.mjs" timestamp="2026-12-26T04:52:29.948Z" hostname="ci" tests="1" failures="0" errors="0" skipped="0" time="0.003908089">
        <testcase classname="test/stock.test.mjs" name="stock &gt; counts" time="0.001939854">
        </testcase>
    </testsuite>
    <testsuite name="test/till.test.mjs" timestamp="2026-12-26T04:52:29.948Z" hostname="ci" tests="2" failures="0" errors="0" skipped="0" time="0.005663668">
        <testcase classname="test/till.test.mjs" name="till &gt; settles" time="0.002745234">
        </testcase>
        <testcase classname="test/till.test.mjs" name="opens" time="0.000178867">
        </testcase>
    </testsuite>
</testsuites>
