import pytest

from tests.source.files import state, suite

# Each has a test `a`, which takes the text under study, and a test `b`, which must stay as it is.
JS = ("x.test.ts", "a", "b", "describe('cart', () => {\n  %s\n  it('b', () => { go('}') })\n})\n")
JAVA = ("XTest.java", "a", "b", "class XTest {\n  @Test\n  %s\n  @Test void b() { go('}'); }\n}\n")
KOTLIN = ("XTest.kt", "a b", "b", "class XTest {\n  @Test\n  %s\n  @Test fun b() { go() }\n}\n")
GO = ("x_test.go", "TestA", "TestB", "func TestA(t *testing.T) {\n\t%s\n}\n\nfunc TestB(t *testing.T) {}\n")
RUST = ("x.rs", "a", "b", "mod tests {\n  #[test]\n  %s\n  fn a() {}\n  #[test]\n  fn b<'a>() {}\n}\n")

ROWS = [
    (JS, "frozen", "it.skip('a', () => {})"),
    (JS, "frozen", 'xit("a", () => {})'),
    (JS, "frozen", "test\n.concurrent\n.skip(`a`, async () => {})"),
    (JS, "frozen", "test.skip.each([1])('a', () => {})"),
    (JS, "frozen", "test.todo('a')"),
    (JS, "frozen", "test.failing('a', () => {})"),
    (JS, "frozen", "test.fixme('a', async ({ page }) => {})"),
    (JS, "frozen", "describe.skip('g', () => { it('a', () => {}) })"),
    (JS, "frozen", "test.skipIf(process.env.CI)('a', () => {})"),
    (JS, "frozen", "test('a', { retry: 2 }, () => {})"),
    (JS, "frozen", "test('a', { skip: 'later' }, () => {})"),
    (JS, "frozen", "it('a', function () { this.retries(2) })"),
    (JS, "frozen", "test('a', () => { test.skip(isWebkit, 'flaky') })"),
    (JS, "frozen", "test.describe('g', () => { test.describe.configure({ retries: 2 }); test('a', () => {}) })"),
    (JS, "frozen", "it('a', ({ skip }) => { skip() })"),
    (JS, "deliberate", "it('a', ({ skip }) => { if (isWindows) skip() })"),
    (JS, "plain", "it('a', () => { source.pipe(\n skip(1),\n); const p = { skip() {} } })"),
    (JS, "deliberate", "test.runIf(hasGpu)('a', () => {})"),
    (JS, "deliberate", "test('a', () => { test.skip(isWebkit, 'no clipboard') })"),
    (JS, "deliberate", "it('a', function () { if (isWindows) this.skip() })"),
    (JS, "deliberate", "(ready ? it : it.skip)('a', () => {})"),
    (JS, "plain", "/* it.skip */ it('a', () => { go('it.skip(') })"),
    (JS, "plain", "it('a', () => { query.skip(1); fetch(url, { retry: 2, skip: true }) })"),
    (JS, "plain", "test('a', { skip: false, retry: 0 }, () => {})"),
    (JAVA, "frozen", "@Disabled void a() {}"),
    (JAVA, "frozen", '@org.junit.Ignore("later") public void a() throws Exception {}'),
    (JAVA, "frozen", "@RetryingTest(3) void a() {}"),
    (JAVA, "frozen", '@DisabledIfEnvironmentVariable(named = "CI", matches = "true") void a() {}'),
    (JAVA, "frozen", '@DisabledOnOs(value = WINDOWS, disabledReason = "flaky") void a() {}'),
    (JAVA, "frozen", "void a() { assumeTrue(false); }"),
    (JAVA, "deliberate", "@EnabledOnOs({LINUX, MAC}) void a() {}"),
    (JAVA, "deliberate", "void a() { Assumptions.assumeTrue(hasDocker()); }"),
    (JAVA, "plain", '// @Disabled\n void a() { go("@Ignore"); }'),
    (KOTLIN, "frozen", "@Disabled fun `a b`() = runTest { go() }"),
    (GO, "frozen", 't.Skip("later")'),
    (GO, "frozen", "for _, c := range rows {\nt.Run(c.name, func(test *testing.T) {\ntest.Skip()\n})\n}"),
    (GO, "deliberate", "for _, c := range rows {\nt.Run(c.name, func(t *testing.T) {\nif c.slow { t.Skip() }\n})\n}"),
    (GO, "frozen", 'if os.Getenv("CI") != "" {\n\t\tt.SkipNow()\n\t}'),
    (GO, "frozen", 'if runtime.GOOS == "windows" {\n\t\tt.Skipf("flaky on %s", os)\n\t}'),
    (GO, "deliberate", 'if testing.Short() {\n\t\tt.Skip("slow")\n\t}'),
    (GO, "deliberate", "if _, err := look(); err != nil {\n\t\tt.Skip(err)\n\t}"),
    (GO, "plain", "reader.Skip(3) // t.Skip()"),
    (RUST, "frozen", "#[ignore]"),
    (RUST, "frozen", '#[ignore = "slow"]'),
    (RUST, "frozen", '#[cfg_attr(windows, ignore = "flaky")]'),
    (RUST, "deliberate", "#[cfg_attr(miri, ignore)]"),
    (RUST, "plain", "#[should_panic] // #[ignore]"),
]


@pytest.mark.parametrize(("language", "expected", "text"), ROWS)
def test_spellings(language, expected, text):
    path, one, other, template = language
    tests = {test.names[-1]: test for test in suite({path: template % text}).tests(path)}
    assert {name: state(test) for name, test in tests.items()} == {one: expected, other: "plain"}


def test_only_freezes_the_other_tests():
    tests = suite({JS[0]: JS[3] % "it.only('a', () => {})"}).tests(JS[0])
    assert [state(test) for test in tests] == ["plain", "frozen"]


@pytest.mark.parametrize(
    ("test", "expected"),
    [
        ("web/x.test.ts::cart > a", "frozen"),
        ("x.test.ts::cart b", "plain"),
        ("cart a::cart a", "frozen"),
        ("test::b", "plain"),
        ("org.shop.XTest::a", "frozen"),
        ("org.shop.XTest::b()", "plain"),
        ("example.test/shop/cart::TestA/row_1", "frozen"),
        ("example.test/shop/cart::TestB", "plain"),
        ("src/x.rs::tests::a", "frozen"),
    ],
)
def test_ids_of_other_runners(test, expected):
    files = {
        "web/x.test.ts": JS[3] % "xit('a', () => {})",
        "src/test/java/org/shop/XTest.java": JAVA[3] % "@Disabled void a() {}",
        "cart/x_test.go": GO[3] % "t.Skip()",
        "src/x.rs": RUST[3] % "#[ignore]",
    }
    found = suite(files).locate(test)
    assert (len(found.tests), state(found)) == (1, expected)


def test_a_file_cut_off_anywhere_is_read_and_never_absent():
    for (path, name, _, template), _, text in ROWS[::3]:
        source = template % text
        for end in range(0, len(source), 3):
            assert suite({path: source[:end]}).locate(f"{path}::{name}").presence != "absent"
