import pytest

from tests.source.files import state, suite

# Each has a test `a`, which takes the text under study, and a test `b`, which must stay as it is.
JS = ("x.test.ts", "a", "b", "describe('cart', () => {\n  %s\n  it('b', () => { go('}') })\n})\n")
JAVA = ("XTest.java", "a", "b", "class XTest {\n  @Test\n  %s\n  @Test void b() { go('}'); }\n}\n")
KOTLIN = ("XTest.kt", "a b", "b", "class XTest {\n  @Test\n  %s\n  @Test fun b() { go() }\n}\n")
GO = (
    "x_test.go",
    "TestA",
    "TestB",
    "package cart\nfunc TestA(t *testing.T) {\n\t%s\n}\n\nfunc TestB(t *testing.T) {}\n",
)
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
    (JS, "frozen", "const maybe = it.skip; maybe('a', () => {})"),
    (JS, "frozen", "it['skip']('a', () => {})"),
    (JS, "frozen", "const base = test.extend({}); base.skip('a', () => {})"),
    (JS, "frozen", "it.skip.each<Row>`\n n \n ${1}\n`('a', () => {})"),
    (JS, "frozen", "const re = /[/*'`]/; it.skip('a', () => {})"),
    (JS, "frozen", "const url = `${x(`/*`)}`; it.skip('a', () => {})"),
    (JS, "frozen", "it('a')"),
    (JS, "frozen", "const hosted = process.env.CI; it.skipIf(hosted)('a', () => {})"),
    (JS, "deliberate", "const maybe = ready ? it : it.skip; maybe('a', () => {})"),
    (JS, "deliberate", "it('a', (ctx) => { ready || ctx.skip() })"),
    (JS, "plain", "it.skipIf(false)('a', () => {})"),
    (JS, "plain", "it.each([1])('a', () => { /x/.test('y', z) })"),
    (KOTLIN, "frozen", "fun `a b`() { assumeTrue(false) }"),
    (KOTLIN, "frozen", '@DisabledOnOs(WINDOWS, disabledReason = "flaky") fun `a b`() {}'),
    (KOTLIN, "deliberate", 'fun `a b`() { if (slow) Assumptions.abort("slow") }'),
    (KOTLIN, "plain", 'fun `a b`() { go("${x("@Disabled")}") /* /* */ @Disabled */ }'),
    (JAVA, "frozen", 'void a() { later(); } void later() { off(); } void off() { Assumptions.abort("x"); }'),
    (JAVA, "deliberate", 'void a() { try { go(); } catch (E e) { throw new TestAbortedException("x"); } }'),
    (GO, "deliberate", 'switch runtime.GOOS {\ncase "plan9":\nt.Skip()\n}'),
    (GO, "frozen", "t.Run(name, func(sub *testing.T) { sub.Skip() })"),
    (RUST, "frozen", "#[cfg_attr(all(), ignore)]"),
    (RUST, "frozen", "/* /* */ */ #[ignore] // later"),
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
    (GO, "frozen", "((t).Skip)()"),
    (GO, "frozen", "t /* why. */ . // later\nSkip()"),
    (KOTLIN, "frozen", "fun `a b`() { Assumptions./* later */assumeTrue(false) }"),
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
        "cart/x_test.go": GO[3] % "t.Skip(); t.Run(row.name, check)",
        "src/x.rs": RUST[3] % "#[ignore]",
    }
    found = suite(files).locate(test)
    assert (len(found.tests), state(found)) == (1, expected)


def test_a_file_that_is_cut_off_says_so_and_proves_no_absence():
    broken = 0
    for (path, name, _, template), _, text in ROWS[::3]:
        source = template % text
        for end in range(0, len(source), 3):
            found = suite({path: source[:end]}).locate(f"{path}::{name}")
            assert not (found.unparsed and found.presence == "absent")
            broken += bool(found.unparsed)
        assert suite({path: source.rstrip("}\n)")}).unparsed(path)
    assert broken > 300


@pytest.mark.parametrize(
    ("path", "source"),
    [
        ("a.test.tsx", "it('a', () => { render(<p>image/* isn't `</p>) })\nit.skip('b', () => {})"),
        ("a.test.js", "it('a', () => { render(<p>image/*</p>) })\nit.skip('b', () => {})"),
        ("a.test.ts", "it('a', () => { go(<Cart>x) })\nit.skip('b', () => {})"),
        ("a.rs", "#[test] fn a() {}\nproptest! { #[test] #[ignore] fn b(n in 0..9) { go(n) } }"),
        ("ATest.kt", 'class A {\n@Test fun a() {}\n}; @Disabled("x") class B {\n@Test fun b() {}\n}'),
    ],
)
@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")], ids=["clean", "windows"])
def test_what_comes_before_a_mark_does_not_hide_it(path, source, saved):
    tests = suite({path: saved(source)})
    assert [(test.names[-1], state(test)) for test in tests.tests(path)] == [("a", "plain"), ("b", "frozen")]
    assert tests.unparsed(path) is None


PROJECT = {
    "go.mod": "module example.test/shop\n",
    "till_test.go": """package shop
func TestPlain(t *testing.T) { t.Run("one row", func(t *testing.T) { require.True(t, ok) }) }
func TestTable(t *testing.T) { for _, c := range rows { t.Run(c.name, func(t *testing.T) {}) } }
func ExampleSilent() {}
func BenchmarkSum(b *testing.B) { b.Run("small", func(b *testing.B) {}) }
func Testify(t *testing.T) {}
""",
    "cmd/shop/main_test.go": "package main\nfunc TestCommand(t *testing.T) {}",
    "pay.test.ts": """vi.mock('./bank', () => { connect() })
beforeEach(() => { reset() })
function contract() { it('refunds', () => {}) }
describe('pay', () => {
  it('by ' + 'card', () => {})
  it.each([1])('adds %i coins', () => {})
  for (const name of names) it(`takes ${name}`, () => {})
  contract()
})
describe('shared', () => { behavesLikeATill() })
""",
    "test/shop/CartTest.java": "class CartTest { @Test void adds() {} void testHelp() {} @Slow void own() {} }",
    "src/test/java/shop/HeirTest.java": "class HeirTest extends Base { public void testOld() {} }",
    "src/test/kotlin/TillTest.kt": "class TillTest {\n@Nested inner class Open {\n@Test fun `rings up`() {}\n}\n}",
    "src/cart.rs": "mod tests { #[test] fn adds() {} #[rstest] fn rows() {} fn help() {} } mod made { cases!(a); }",
}


@pytest.mark.parametrize(
    ("test", "presence"),
    [
        ("till_test.go::TestPlain/one_row", "present"),
        ("example.test/shop::TestPlain", "present"),
        ("example.test/shop/cmd/shop::TestCommand", "present"),
        ("till_test.go::TestTable/any", "unsure"),
        ("till_test.go::TestPlain/other", "absent"),
        ("till_test.go::TestInvented", "absent"),
        ("till_test.go::ExampleSilent", "absent"),
        ("till_test.go::Testify", "absent"),
        ("till_test.go::small", "absent"),
        ("shop.CartTest::testHelp", "absent"),
        ("shop.HeirTest::testOld", "present"),
        ("example.test/shop::TestCommand", "absent"),
        ("example.test/shop/nowhere::TestPlain", "absent"),
        ("example.test/elsewhere::TestInvented", "unsure"),
        ("pay.test.ts::pay > by card", "present"),
        ("pay.test.ts::pay > adds 3 coins", "unsure"),
        ("pay.test.ts::pay takes euros", "unsure"),
        ("pay.test.ts::pay > refunds", "unsure"),
        ("pay.test.ts::shared > anything", "unsure"),
        ("pay.test.ts::pay > adds 3 notes", "absent"),
        ("pay.test.ts::pay > by card (abroad)", "absent"),
        ("pay.test.ts::invented", "absent"),
        ("shop.CartTest::adds(int)[1]", "present"),
        ("shop.CartTest::own", "unsure"),
        ("test/shop/CartTest.java::invented", "absent"),
        ("shop.HeirTest::inherited", "unsure"),
        ("shop.TillTest$Open::rings up()", "present"),
        ("shop.TillTest$Open::invented", "absent"),
        ("src/cart.rs::cart::tests::adds", "present"),
        ("src/cart.rs::tests::rows::case_1", "unsure"),
        ("src/cart.rs::made::a", "unsure"),
        ("src/cart.rs::tests::help", "absent"),
    ],
)
def test_a_name_is_absent_only_if_the_file_cannot_declare_it(test, presence):
    assert suite(PROJECT).locate(test).presence == presence


@pytest.mark.parametrize(
    ("language", "plain", "marked"),
    [
        (JS, "it('a', () => { go('x') })", 'it.skip("a", { retry: 2 }, () => {\n if (CI) { ctx.skip() }\n go("x");})'),
        (GO, "go1()", "if slow {\nt.Skip()\n}\ngo1() // Why."),
        (JAVA, "void a() { go(); }", "@Disabled void a() { assumeTrue(x); go(); }"),
    ],
)
def test_marks_and_layout_are_no_part_of_a_tests_code(language, plain, marked):
    path, _, _, template = language
    one, other, edited = (
        suite({path: template % text}).tests(path)[0] for text in (plain, marked, plain.replace("go", "do"))
    )
    assert one.tokens() == other.tokens() != edited.tokens()


def test_a_test_keeps_its_node_and_its_line():
    test = suite({GO[0]: GO[3] % "add()"}).tests(GO[0])[0]
    assert (test.line, test.node.type) == (2, "function_declaration")


def test_deep_nesting_is_read():
    source = "it.skip('a', () => { go(" + "[" * 5000 + "]" * 5000 + ") })"
    (test,) = suite({"a.test.js": source}).tests("a.test.js")
    assert state(test) == "frozen" and len(test.tokens()) > 10_000
