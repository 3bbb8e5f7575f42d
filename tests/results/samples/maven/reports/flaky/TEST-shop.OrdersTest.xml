<?xml version="1.0" encoding="UTF-8"?>
<testsuite xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:noNamespaceSchemaLocation="https://maven.apache.org/surefire/maven-surefire-plugin/xsd/surefire-test-report.xsd" name="shop.OrdersTest" time="0.108" tests="8" errors="0" skipped="1" failures="1">
  <testcase name="settlesTwice" classname="shop.OrdersTest" time="0"/>
  <testcase name="rounds{int}[1]" classname="shop.OrdersTest" time="0.037"/>
  <testcase name="rounds{int}[2]" classname="shop.OrdersTest" time="0.002"/>
  <testcase name="rounds{int}[3]" classname="shop.OrdersTest" time="0.001"/>
  <testcase name="sums" classname="shop.OrdersTest" time="0.002"/>
  <testcase name="reads" classname="shop.OrdersTest" time="0">
    <skipped message="needs the card reader"/>
  </testcase>
  <testcase name="settles" classname="shop.OrdersTest" time="0.011">
    <failure message="the flake ==&gt; expected: &lt;30&gt; but was: &lt;31&gt;" type="org.opentest4j.AssertionFailedError"><![CDATA[org.opentest4j.AssertionFailedError: the flake ==> expected: <30> but was: <31>
	at shop.OrdersTest.settles(OrdersTest.java:17)
]]></failure>
  </testcase>
  <testcase name="settles" classname="shop.OrdersTest$Refunds" time="0.002"/>
</testsuite>