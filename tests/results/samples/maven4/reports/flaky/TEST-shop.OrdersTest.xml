<?xml version="1.0" encoding="UTF-8"?>
<testsuite xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:noNamespaceSchemaLocation="https://maven.apache.org/surefire/maven-surefire-plugin/xsd/surefire-test-report.xsd" name="shop.OrdersTest" time="0.049" tests="7" errors="0" skipped="1" failures="3">
  <testcase name="settlesTwice" classname="shop.OrdersTest" time="0.002"/>
  <testcase name="sums" classname="shop.OrdersTest" time="0.008"/>
  <testcase name="reads" classname="shop.OrdersTest" time="0">
    <skipped message="needs the card reader"/>
  </testcase>
  <testcase name="passesOnRetry" classname="shop.OrdersTest" time="0">
    <flakyFailure type="java.lang.AssertionError">
      <stackTrace>java.lang.AssertionError
	at shop.OrdersTest.passesOnRetry(OrdersTest.java:27)
</stackTrace>
    </flakyFailure>
  </testcase>
  <testcase name="settles" classname="shop.OrdersTest" time="0">
    <failure message="the flake" type="java.lang.AssertionError">java.lang.AssertionError: the flake
	at shop.OrdersTest.settles(OrdersTest.java:14)
</failure>
    <rerunFailure message="the flake" type="java.lang.AssertionError">
      <stackTrace>java.lang.AssertionError: the flake
	at shop.OrdersTest.settles(OrdersTest.java:14)
</stackTrace>
    </rerunFailure>
  </testcase>
</testsuite>