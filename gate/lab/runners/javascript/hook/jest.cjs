// Mutes in Jest's main process, as a file's result is added up: before reporters, `--bail` and the exit code read it.
const Module = require("node:module");
const Record = require("./record.cjs");

const CHOOSES_TESTS = `shard onlyChanged changedSince lastCommit onlyFailures testNamePattern selectProjects
  ignoreProjects testPathPattern testPathPatterns testPathIgnorePatterns`.split(/\s+/);
const OUTCOMES = { passed: "passed", failed: "failed" };

let record, pattern;

// Flags would replace the project's own settings, so two of Jest's functions are wrapped as it loads them.
exports.attach = () => {
  const load = Module._load;
  Module._load = function (request, ...rest) {
    const loaded = load.call(this, request, ...rest);
    const wrapped = (name, wrap) => Object.create(loaded, { [name]: { value: wrap.bind(null, loaded[name]) } });
    if (request === "jest-config") return wrapped("readConfigs", readConfigs);
    if (request === "@jest/test-result") return wrapped("addResult", addResult);
    return loaded;
  };
};

async function readConfigs(original, argv, ...rest) {
  const read = await original(argv, ...rest);
  if (argv.showConfig || argv.listTests || argv.clearCache || argv.collectTests) return read;
  record ??= new Record("jest", argv._?.length || CHOOSES_TESTS.some((flag) => argv[flag]));
  pattern = new RegExp(read.globalConfig.testNamePattern ?? "", "i");
  const testRunner = require.resolve("./jest_worker.cjs");
  const watched = (config) => Object.freeze({ ...config, testRunner, ownTestRunner: config.testRunner });
  return { ...read, configs: read.configs.map((config) => (/\.c?js$/.test(config.testRunner) ? watched(config) : config)) };
}

function addResult(original, total, result) {
  if (record) mute(result);
  return original(total, result);
}

function mute(result) {
  const { histories = [], hasStrayError } = result.seenByGate ?? {};
  delete result.seenByGate;
  const identity = (test) => ({ file: result.testFilePath, titles: [...test.ancestorTitles, test.title] });
  const failed = hasStrayError ? [] : result.testResults.filter((test) => test.status === "failed");
  const answers = record.ask(failed.map(identity));
  const muted = failed.filter((_, index) => answers[index]);

  for (const test of result.testResults) {
    const outcome = OUTCOMES[test.status] ?? "skipped";
    if (outcome === "skipped" && !pattern.test(test.fullName)) continue;
    const index = histories.findIndex(({ name }) => name === [...test.ancestorTitles, test.title].join(" > "));
    const earlier = index < 0 ? [] : histories.splice(index, 1)[0].attempts.slice(0, -1);
    record.add({
      ...identity(test),
      project: result.displayName?.name,
      attempts: [...earlier, outcome],
      muted: muted.includes(test),
      message: test.failureMessages[0],
      milliseconds: test.duration,
    });
  }

  for (const test of muted) Object.assign(test, { status: "pending", failureMessages: [], failureDetails: [] });
  result.numFailingTests -= muted.length;
  result.numPendingTests += muted.length;
  // A snapshot that did not match fails the run by itself.
  if (muted.length && !result.numFailingTests) result.snapshot.unmatched = 0;
}
