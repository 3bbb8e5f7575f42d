<?xml version="1.0" encoding="utf-8"?>
<testsuites>
	<testsuite name="orders" time="0.008633" disabled="0" errors="0" tests="8" failures="1" skipped="2" hostname="ci">
		<testcase name="settles" time="0.002079" classname="test" failure="the flake">
			<failure type="testCodeFailure" message="the flake">
Error [ERR_TEST_FAILURE]: the flake
    at new Promise (&lt;anonymous>)
    at Array.map (&lt;anonymous>) {
  code: 'ERR_TEST_FAILURE',
  failureType: 'testCodeFailure',
  cause: AssertionError [ERR_ASSERTION]: the flake
      at TestContext.&lt;anonymous> (file:///shop/test/orders.test.mjs:7:32)
      at Test.runInAsyncScope (node:async_hooks:206:9)
      at Test.run (node:internal/test_runner/test:796:25)
      at Test.start (node:internal/test_runner/test:702:17)
      at node:internal/test_runner/test:1133:71
      at node:internal/per_context/primordials:482:82
      at new Promise (&lt;anonymous>)
      at new SafePromise (node:internal/per_context/primordials:450:29)
      at node:internal/per_context/primordials:482:9
      at Array.map (&lt;anonymous>) {
    generatedMessage: false,
    code: 'ERR_ASSERTION',
    actual: undefined,
    expected: undefined,
    operator: 'fail'
  }
}
			</failure>
		</testcase>
		<testcase name="settles twice" time="0.000352" classname="test"/>
		<testcase name="sums" time="0.000225" classname="test"/>
		<testcase name="reads a card" time="0.000143" classname="test">
			<skipped type="skipped" message="true"/>
		</testcase>
		<testcase name="prints" time="0.002383" classname="test">
			<skipped type="todo" message="true"/>
		</testcase>
		<testcase name="rounds 1" time="0.000282" classname="test"/>
		<testcase name="rounds 2" time="0.000196" classname="test"/>
		<testsuite name="refunds" time="0.000566" disabled="0" errors="0" tests="1" failures="0" skipped="0" hostname="ci">
			<testcase name="settles" time="0.000188" classname="test"/>
		</testsuite>
	</testsuite>
	<testcase name="opens" time="0.000241" classname="test"/>
	<testsuite name="stock" time="0.002221" disabled="0" errors="0" tests="1" failures="0" skipped="0" hostname="ci">
		<testcase name="counts" time="0.000969" classname="test"/>
	</testsuite>
	<testsuite name="till" time="0.002168" disabled="0" errors="0" tests="1" failures="0" skipped="0" hostname="ci">
		<testcase name="settles" time="0.000994" classname="test"/>
	</testsuite>
	<testcase name="opens" time="0.000300" classname="test"/>
	<!-- tests 12 -->
	<!-- suites 4 -->
	<!-- pass 9 -->
	<!-- fail 1 -->
	<!-- cancelled 0 -->
	<!-- skipped 1 -->
	<!-- todo 1 -->
	<!-- duration_ms 495.152905 -->
</testsuites>
