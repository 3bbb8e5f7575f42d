<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="11" failures="8" errors="0" time="42.991377">
	<testsuite tests="0" failures="0" time="0.000000" name="" timestamp="2026-12-26T19:15:09Z">
		<properties>
			<property name="go.version" value="go1.26.3 linux/amd64"></property>
		</properties>
	</testsuite>
	<testsuite tests="2" failures="1" time="0.014000" name="example.org/shop/boom" timestamp="2026-12-26T19:15:09Z">
		<properties>
			<property name="go.version" value="go1.26.3 linux/amd64"></property>
		</properties>
		<testcase classname="example.org/shop/boom" name="TestTake" time="0.000000">
			<failure message="Failed" type="">=== RUN   TestTake&#xA;--- FAIL: TestTake (0.00s)&#xA;panic: empty [recovered, repanicked]&#xA;&#xA;goroutine 7 [running]:&#xA;testing.tRunner.func1.2({0x550fc0, 0x5945d0})&#xA;&#x9;/go/src/testing/testing.go:1974 +0x232&#xA;testing.tRunner.func1()&#xA;&#x9;/go/src/testing/testing.go:1977 +0x349&#xA;panic({0x550fc0?, 0x5945d0?})&#xA;&#x9;/go/src/runtime/panic.go:860 +0x13a&#xA;example.org/shop/boom.TestTake(0x84bd83e4488?)&#xA;&#x9;/shop/boom/boom_test.go:7 +0x25&#xA;testing.tRunner(0x84bd83e4488, 0x592e60)&#xA;&#x9;/go/src/testing/testing.go:2036 +0xea&#xA;created by testing.(*T).Run in goroutine 1&#xA;&#x9;/go/src/testing/testing.go:2101 +0x4c5&#xA;</failure>
		</testcase>
		<testcase classname="example.org/shop/boom" name="TestSum" time="0.000000"></testcase>
	</testsuite>
	<testsuite tests="0" failures="0" time="0.000000" name="example.org/shop/nb" timestamp="2026-12-26T19:15:09Z">
		<properties>
			<property name="go.version" value="go1.26.3 linux/amd64"></property>
		</properties>
		<testcase classname="" name="TestMain" time="0.000000">
			<failure message="Failed" type="">FAIL&#x9;example.org/shop/nb [build failed]&#xA;</failure>
		</testcase>
	</testsuite>
	<testsuite tests="0" failures="0" time="0.000000" name="example.org/shop/none" timestamp="2026-12-26T19:15:09Z">
		<properties>
			<property name="go.version" value="go1.26.3 linux/amd64"></property>
		</properties>
	</testsuite>
	<testsuite tests="7" failures="5" time="0.015000" name="example.org/shop/queue" timestamp="2026-12-26T19:15:09Z">
		<properties>
			<property name="go.version" value="go1.26.3 linux/amd64"></property>
		</properties>
		<testcase classname="example.org/shop/queue" name="TestSettle/eur/in_cash" time="0.000000">
			<failure message="Failed" type="">=== RUN   TestSettle/eur/in_cash&#xA;    queue_test.go:6: late&#xA;--- FAIL: TestSettle/eur/in_cash (0.00s)&#xA;</failure>
		</testcase>
		<testcase classname="example.org/shop/queue" name="TestSettle/eur" time="0.000000">
			<failure message="Failed" type="">=== RUN   TestSettle/eur&#xA;--- FAIL: TestSettle/eur (0.00s)&#xA;</failure>
		</testcase>
		<testcase classname="example.org/shop/queue" name="TestSettle" time="0.000000">
			<failure message="Failed" type="">=== RUN   TestSettle&#xA;--- FAIL: TestSettle (0.00s)&#xA;</failure>
		</testcase>
		<testcase classname="example.org/shop/queue" name="TestOwn/eur" time="0.000000">
			<failure message="Failed" type="">=== RUN   TestOwn/eur&#xA;    queue_test.go:11: late&#xA;--- FAIL: TestOwn/eur (0.00s)&#xA;</failure>
		</testcase>
		<testcase classname="example.org/shop/queue" name="TestOwn" time="0.000000">
			<failure message="Failed" type="">=== RUN   TestOwn&#xA;    queue_test.go:12: the parent&#39;s own&#xA;--- FAIL: TestOwn (0.00s)&#xA;</failure>
		</testcase>
		<testcase classname="example.org/shop/queue" name="TestSettle/usd" time="0.000000"></testcase>
		<testcase classname="example.org/shop/queue" name="TestSum" time="0.000000"></testcase>
	</testsuite>
	<testsuite tests="2" failures="1" time="0.011000" name="example.org/shop/rr" timestamp="2026-12-26T19:15:09Z">
		<properties>
			<property name="go.version" value="go1.26.3 linux/amd64"></property>
		</properties>
		<testcase classname="example.org/shop/rr" name="TestOnce" time="0.000000">
			<failure message="Failed" type="">=== RUN   TestOnce&#xA;    rr_test.go:10: the first time&#xA;--- FAIL: TestOnce (0.00s)&#xA;</failure>
		</testcase>
		<testcase classname="example.org/shop/rr" name="TestSum" time="0.000000"></testcase>
	</testsuite>
</testsuites>