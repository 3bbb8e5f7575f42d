// Mutes in Playwright, as one more reporter. It sees a result before `--max-failures` and the exit code count it.
const { relative, sep } = require("node:path");
const Record = require("./record.cjs");

const CHOOSES_TESTS = /^(-g|--(grep|shard|project|only-changed|last-failed|test-list))/;
const SHAPES_A_TEST = /^--(browser|timeout|tsconfig|headed|ignore-snapshots|no-deps)(=|$)/;
const TAKES_A_VALUE = /^(-[cj]|--(browser|(ts)?config|(global-)?timeout|max-failures|output|repeat-each|reporter|retries|trace|workers))$/;

module.exports = class Reporter {
  static attach() {
    // Unlike `--reporter`, this variable adds to the project's reporters.
    if (process.argv[2] === "test" && !process.argv.includes("--list")) process.env.PW_TEST_REPORTER ||= __filename;
  }

  attempts = new Map();
  muted = new Set();

  constructor() {
    delete process.env.PW_TEST_REPORTER;
    const words = process.argv.slice(3);
    const isPath = (word, index) => !word.startsWith("-") && !TAKES_A_VALUE.test(words[index - 1]);
    this.options = words.filter((word, index) => SHAPES_A_TEST.test(word.startsWith("-") || isPath(word, index) ? word : words[index - 1]));
    this.record = new Record("playwright", words.some(isPath) || words.some((word) => CHOOSES_TESTS.test(word)));
  }

  printsToStdio() {
    return false;
  }

  onBegin(config, suite) {
    this.failOnFlakyTests = config.failOnFlakyTests || process.argv.includes("--fail-on-flaky-tests");
    this.suite = suite;
    if (config.configFile) this.options.push(`--config=${relative(".", config.configFile)}`);
  }

  onTestEnd(test, result) {
    const failures = test.results.filter((each) => outcomeOf(test, each) === "failed");
    this.attempts.set(test, [...(this.attempts.get(test) ?? []), outcomeOf(test, result)]);
    const hasFailed = test.outcome() === "unexpected" && test.results.length > test.retries;
    if (!hasFailed && !(this.failOnFlakyTests && test.outcome() === "flaky")) return;
    if (!failures.every((each) => isOwnFailure(test, each)) || !this.record.ask([identity(test)])[0]) return;
    this.muted.add(test);
    for (const failure of failures) failure.status = "skipped";
    if (hasFailed) test.expectedStatus = "skipped";
  }

  onEnd({ status }) {
    const tests = this.suite?.allTests() ?? [];
    for (const test of tests) {
      const ran = (this.attempts.get(test) ?? []).filter((outcome) => outcome !== "skipped");
      const project = test.parent.project()?.name;
      this.record.add({
        ...identity(test),
        project,
        rerun: { words: this.commandFor(test, project), junit_variable: "PLAYWRIGHT_JUNIT_OUTPUT_FILE" },
        attempts: ran.length ? ran : ["skipped"],
        muted: this.muted.has(test),
        message: test.results.findLast((result) => result.error)?.error.message,
        milliseconds: test.results.at(-1)?.duration,
      });
    }
    // Playwright counts on a failure to fail the run for the rest of its serial group.
    const unrun = tests.filter((test) => test.outcome() === "skipped" && test.expectedStatus !== "skipped");
    if (status !== "passed" || !this.muted.size || !unrun.length) return undefined;
    console.error(`gate: a quarantined test failed, and kept "${unrun[0].title}" from running`);
    return { status: "failed" };
  }

  // A `[[runner]]` command for this test alone. Playwright empties its output folder, so that is not the user's.
  commandFor(test, project) {
    const path = relative(".", identity(test).file).split(sep).filter((step) => step !== "..").join("/");
    const only = [`/${path.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")}$`, "--grep={pattern}", ...(project ? [`--project=${project}`] : [])];
    const settings = ["--retries=0", "--reporter=list,junit", "--output=.gate-recheck"];
    return ["node", relative(".", process.argv[1]), "test", ...this.options, ...only, ...settings];
  }
};

function outcomeOf(test, { status }) {
  if (status === "skipped" || status === "interrupted") return "skipped";
  return status === test.expectedStatus ? "passed" : "failed";
}

// Playwright also blames a test for a crashed worker, and for a `beforeAll` or `afterAll` that failed next to it.
function isOwnFailure(test, { steps }) {
  const shared = suitesOf(test).flatMap((suite) => suite._hooks.filter((hook) => hook.type.endsWith("All")));
  const titles = ["Worker Cleanup", ...shared.map((hook) => hook.title)];
  const holdsSharedError = (step) => (step.error && titles.includes(step.title)) || step.steps.some(holdsSharedError);
  const hasEnded = steps.some((step) => step.title === "After Hooks" && step.duration >= 0);
  return hasEnded && !steps.some(holdsSharedError);
}

// From the outside in: the run, the project, the file, and then the blocks.
function suitesOf({ parent }) {
  return parent ? [...suitesOf(parent), parent] : [];
}

function identity(test) {
  const [, , file, ...blocks] = suitesOf(test);
  return { file: file.location.file, titles: [...blocks, test].map(({ title }) => title) };
}
