<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="nextest-run" tests="2" failures="1" errors="0" uuid="1eaf3b4b-3850-4142-9626-be173ae575a1" timestamp="2026-12-26T19:15:47.305+00:00" time="0.308">
    <testsuite name="shop" tests="2" disabled="0" errors="0" failures="1">
        <testcase name="orders::tests::sums" classname="shop" timestamp="2026-12-26T19:15:47.313+00:00" time="0.044">
        </testcase>
        <testcase name="orders::tests::settles" classname="shop" timestamp="2026-12-26T19:15:47.313+00:00" time="0.295">
            <failure message="thread &apos;orders::tests::settles&apos; (6716) panicked at src/orders.rs:1:47" type="test failure with exit code 101">thread &apos;orders::tests::settles&apos; (6716) panicked at src/orders.rs:1:47:
late
stack backtrace:
   0: __rustc::rust_begin_unwind
             at /rustc/59807616e1fa2540724bfbac14d7976d7e4a3860/library/std/src/panicking.rs:689:5
   1: core::panicking::panic_fmt
             at /rustc/59807616e1fa2540724bfbac14d7976d7e4a3860/library/core/src/panicking.rs:80:14
   2: shop::orders::tests::settles
             at ./src/orders.rs:1:47
   3: shop::orders::tests::settles::{{closure}}
             at ./src/orders.rs:1:46
   4: core::ops::function::FnOnce::call_once
             at /rustc/59807616e1fa2540724bfbac14d7976d7e4a3860/library/core/src/ops/function.rs:250:5
   5: &lt;fn() -&gt; core::result::Result&lt;(), alloc::string::String&gt; as core::ops::function::FnOnce&lt;()&gt;&gt;::call_once
             at /rustc/59807616e1fa2540724bfbac14d7976d7e4a3860/library/core/src/ops/function.rs:250:5
note: Some details are omitted, run with `RUST_BACKTRACE=full` for a verbose backtrace.</failure>
            <system-out>
running 1 test
test orders::tests::settles ... FAILED

failures:

failures:
    orders::tests::settles

test result: FAILED. 0 passed; 1 failed; 0 ignored; 0 measured; 1 filtered out; finished in 0.27s

</system-out>
            <system-err>
thread &apos;orders::tests::settles&apos; (6716) panicked at src/orders.rs:1:47:
late
stack backtrace:
   0: __rustc::rust_begin_unwind
             at /rustc/59807616e1fa2540724bfbac14d7976d7e4a3860/library/std/src/panicking.rs:689:5
   1: core::panicking::panic_fmt
             at /rustc/59807616e1fa2540724bfbac14d7976d7e4a3860/library/core/src/panicking.rs:80:14
   2: shop::orders::tests::settles
             at ./src/orders.rs:1:47
   3: shop::orders::tests::settles::{{closure}}
             at ./src/orders.rs:1:46
   4: core::ops::function::FnOnce::call_once
             at /rustc/59807616e1fa2540724bfbac14d7976d7e4a3860/library/core/src/ops/function.rs:250:5
   5: &lt;fn() -&gt; core::result::Result&lt;(), alloc::string::String&gt; as core::ops::function::FnOnce&lt;()&gt;&gt;::call_once
             at /rustc/59807616e1fa2540724bfbac14d7976d7e4a3860/library/core/src/ops/function.rs:250:5
note: Some details are omitted, run with `RUST_BACKTRACE=full` for a verbose backtrace.
</system-err>
        </testcase>
    </testsuite>
</testsuites>
