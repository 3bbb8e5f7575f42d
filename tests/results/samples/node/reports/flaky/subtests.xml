<?xml version="1.0" encoding="utf-8"?>
<testsuites>
	<testsuite name="closes" time="0.002387" disabled="0" errors="0" tests="1" failures="0" skipped="0" hostname="ci">
		<testcase name="counts the cash" time="0.001043" classname="test"/>
	</testsuite>
	<testcase name="prints &amp;quot;paid&amp;quot;" time="0.001081" classname="test" failure="not written">
		<skipped type="todo" message="true"/>
		<failure type="testCodeFailure" message="not written">
[Error [ERR_TEST_FAILURE]: not written] {
  code: 'ERR_TEST_FAILURE',
  failureType: 'testCodeFailure',
  cause: AssertionError [ERR_ASSERTION]: not written
      at TestContext.&lt;anonymous> (file:///shop/subtests.mjs:9:52)
      at Test.runInAsyncScope (node:async_hooks:206:9)
      at Test.run (node:internal/test_runner/test:796:25)
      at Test.processPendingSubtests (node:internal/test_runner/test:526:18)
      at Test.postRun (node:internal/test_runner/test:889:19)
      at Test.run (node:internal/test_runner/test:835:12)
      at async Test.processPendingSubtests (node:internal/test_runner/test:526:7) {
    generatedMessage: false,
    code: 'ERR_ASSERTION',
    actual: undefined,
    expected: undefined,
    operator: 'fail'
  }
}
		</failure>
	</testcase>
	<!-- tests 3 -->
	<!-- suites 0 -->
	<!-- pass 2 -->
	<!-- fail 0 -->
	<!-- cancelled 0 -->
	<!-- skipped 0 -->
	<!-- todo 1 -->
	<!-- duration_ms 164.608315 -->
</testsuites>
