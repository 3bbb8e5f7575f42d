<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="rspec" tests="2" skipped="0" failures="1" errors="0" time="0.061129" timestamp="2026-12-26T19:15:55+00:00" hostname="ci">
<properties>
<property name="seed" value="3802"/>
</properties>
<testcase classname="spec.orders_spec" name="orders settles" file="./spec/orders_spec.rb" time="0.056202"><failure message="
expected: 31
     got: 30

(compared using ==)
" type="RSpec::Expectations::ExpectationNotMetError">Failure/Error: it(&apos;settles&apos;) { expect(30).to eq 31 }

  expected: 31
       got: 30

  (compared using ==)
./spec/orders_spec.rb:2:in `block (2 levels) in &lt;top (required)&gt;&apos;</failure></testcase>
<testcase classname="spec.orders_spec" name="orders sums" file="./spec/orders_spec.rb" time="0.000305"></testcase>
</testsuite>
