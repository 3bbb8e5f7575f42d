<?xml version="1.0" encoding="UTF-8"?>
<testsuite xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:noNamespaceSchemaLocation="https://maven.apache.org/surefire/maven-surefire-plugin/xsd/surefire-test-report.xsd" name="shop.TillTest" time="0.045" tests="2" errors="0" skipped="0" failures="1">
  <testcase name="settles" classname="shop.TillTest" time="0.023"/>
  <testcase name="shop.TillTest" classname="shop.TillTest" time="0.032">
    <failure message="the drawer is stuck ==&gt; expected: &lt;false&gt; but was: &lt;true&gt;" type="org.opentest4j.AssertionFailedError"><![CDATA[org.opentest4j.AssertionFailedError: the drawer is stuck ==> expected: <false> but was: <true>
	at shop.TillTest.close(TillTest.java:11)
]]></failure>
  </testcase>
</testsuite>