<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="3" failures="1" errors="0" time="2.032245">
	<testsuite tests="3" failures="1" time="0.019000" name="example.org/shop/rr" timestamp="2026-12-26T19:15:53Z">
		<properties>
			<property name="go.version" value="go1.26.3 linux/amd64"></property>
		</properties>
		<testcase classname="example.org/shop/rr" name="TestOnce" time="0.000000">
			<failure message="Failed" type="">=== RUN   TestOnce&#xA;    rr_test.go:10: the first time&#xA;--- FAIL: TestOnce (0.00s)&#xA;</failure>
		</testcase>
		<testcase classname="example.org/shop/rr" name="TestSum" time="0.000000"></testcase>
		<testcase classname="example.org/shop/rr" name="TestOnce" time="0.000000"></testcase>
	</testsuite>
</testsuites>