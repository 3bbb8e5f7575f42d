<?xml version="1.0" encoding="utf-8"?>
<testsuites>
	<testsuite name="orders" time="0.009438" disabled="0" errors="0" tests="8" failures="4" skipped="2" hostname="ci">
		<testcase name="settles" time="0.001982" classname="test" failure="the flake">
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
		<testcase name="settles twice" time="0.000419" classname="test" failure="broken">
			<failure type="testCodeFailure" message="broken">
Error [ERR_TEST_FAILURE]: broken
    at async Promise.all (index 0) {
  code: 'ERR_TEST_FAILURE',
  failureType: 'testCodeFailure',
  cause: AssertionError [ERR_ASSERTION]: broken
      at TestContext.works (file:///shop/test/orders.test.mjs:4:28)
      at Test.runInAsyncScope (node:async_hooks:206:9)
      at Test.run (node:internal/test_runner/test:796:25)
      at Suite.processPendingSubtests (node:internal/test_runner/test:526:18)
      at Test.postRun (node:internal/test_runner/test:889:19)
      at Test.run (node:internal/test_runner/test:835:12)
      at async Promise.all (index 0)
      at async Suite.run (node:internal/test_runner/test:1135:7)
      at async Test.processPendingSubtests (node:internal/test_runner/test:526:7) {
    generatedMessage: false,
    code: 'ERR_ASSERTION',
    actual: false,
    expected: true,
    operator: '=='
  }
}
			</failure>
		</testcase>
		<testcase name="sums" time="0.000196" classname="test"/>
		<testcase name="reads a card" time="0.000146" classname="test">
			<skipped type="skipped" message="true"/>
		</testcase>
		<testcase name="prints" time="0.002635" classname="test">
			<skipped type="todo" message="true"/>
		</testcase>
		<testcase name="rounds 1" time="0.000250" classname="test"/>
		<testcase name="rounds 2" time="0.000268" classname="test" failure="broken">
			<failure type="testCodeFailure" message="broken">
[Error [ERR_TEST_FAILURE]: broken] {
  code: 'ERR_TEST_FAILURE',
  failureType: 'testCodeFailure',
  cause: AssertionError [ERR_ASSERTION]: broken
      at TestContext.works (file:///shop/test/orders.test.mjs:4:28)
      at Test.runInAsyncScope (node:async_hooks:206:9)
      at Test.run (node:internal/test_runner/test:796:25)
      at Suite.processPendingSubtests (node:internal/test_runner/test:526:18)
      at Test.postRun (node:internal/test_runner/test:889:19)
      at Test.run (node:internal/test_runner/test:835:12)
      at async Suite.processPendingSubtests (node:internal/test_runner/test:526:7) {
    generatedMessage: false,
    code: 'ERR_ASSERTION',
    actual: false,
    expected: true,
    operator: '=='
  }
}
			</failure>
		</testcase>
		<testsuite name="refunds" time="0.001015" disabled="0" errors="0" tests="1" failures="1" skipped="0" hostname="ci">
			<testcase name="settles" time="0.000320" classname="test" failure="broken">
				<failure type="testCodeFailure" message="broken">
Error [ERR_TEST_FAILURE]: broken
    at new Promise (&lt;anonymous>)
    at Array.map (&lt;anonymous>) {
  code: 'ERR_TEST_FAILURE',
  failureType: 'testCodeFailure',
  cause: AssertionError [ERR_ASSERTION]: broken
      at TestContext.works (file:///shop/test/orders.test.mjs:4:28)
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
    actual: false,
    expected: true,
    operator: '=='
  }
}
				</failure>
			</testcase>
		</testsuite>
	</testsuite>
	<testcase name="opens" time="0.000310" classname="test" failure="broken">
		<failure type="testCodeFailure" message="broken">
[Error [ERR_TEST_FAILURE]: broken] {
  code: 'ERR_TEST_FAILURE',
  failureType: 'testCodeFailure',
  cause: AssertionError [ERR_ASSERTION]: broken
      at TestContext.works (file:///shop/test/orders.test.mjs:4:28)
      at Test.runInAsyncScope (node:async_hooks:206:9)
      at Test.run (node:internal/test_runner/test:796:25)
      at Test.processPendingSubtests (node:internal/test_runner/test:526:18)
      at Suite.postRun (node:internal/test_runner/test:889:19)
      at Suite.run (node:internal/test_runner/test:1150:10)
      at async Test.processPendingSubtests (node:internal/test_runner/test:526:7) {
    generatedMessage: false,
    code: 'ERR_ASSERTION',
    actual: false,
    expected: true,
    operator: '=='
  }
}
		</failure>
	</testcase>
	<testcase name="/shop/test/stock.test.mjs" time="0.124620" classname="test" failure="test failed">
		<failure type="testCodeFailure" message="test failed">
[Error: test failed] { code: 'ERR_TEST_FAILURE', failureType: 'testCodeFailure', cause: 'test failed', exitCode: 1, signal: null }
		</failure>
	</testcase>
	<testsuite name="till" time="0.003091" disabled="0" errors="0" tests="1" failures="1" skipped="0" hostname="ci">
		<testcase name="settles" time="0.001910" classname="test" failure="broken">
			<failure type="testCodeFailure" message="broken">
Error [ERR_TEST_FAILURE]: broken
    at new Promise (&lt;anonymous>)
    at Array.map (&lt;anonymous>) {
  code: 'ERR_TEST_FAILURE',
  failureType: 'testCodeFailure',
  cause: AssertionError [ERR_ASSERTION]: broken
      at TestContext.&lt;anonymous> (file:///shop/test/till.test.mjs:5:32)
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
    actual: false,
    expected: true,
    operator: '=='
  }
}
			</failure>
		</testcase>
	</testsuite>
	<testcase name="opens" time="0.000268" classname="test"/>
	<!-- tests 12 -->
	<!-- suites 3 -->
	<!-- pass 3 -->
	<!-- fail 7 -->
	<!-- cancelled 0 -->
	<!-- skipped 1 -->
	<!-- todo 1 -->
	<!-- duration_ms 459.49372 -->
</testsuites>
