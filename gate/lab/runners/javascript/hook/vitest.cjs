// Mutes in Vitest's main process, as results arrive from the workers and before any reporter sees them.
const { readdirSync } = require("node:fs");
const { join } = require("node:path");
const { pathToFileURL } = require("node:url");
const Record = require("./record.cjs");

const CHOOSES_TESTS = /^(-t|--(shard|changed|test-?name-?pattern|project|dir|exclude|tags-?filter))(=|$)/i;
const OUTCOMES = { pass: "passed", fail: "failed" };

// A `--reporter` flag would replace the project's own reporters, so the way in is the class, which no entry point exports.
exports.attach = async (program) => {
  try {
    const chunks = join(program.slice(0, program.lastIndexOf("/vitest/")), "vitest/dist/chunks");
    const file = readdirSync(chunks).find((name) => name.startsWith("cli-api."));
    const exported = Object.values(await import(pathToFileURL(join(chunks, file))));
    const { prototype } = exported.find((each) => each?.name === "Vitest");
    const { start } = prototype;
    prototype.start = function (filters) {
      prototype.start = start;
      watch(this, filters);
      return start.call(this, filters);
    };
  } catch (error) {
    console.error(`gate: cannot mute inside this version of Vitest: ${error.message}`);
  }
};

function watch(vitest, filters) {
  const { state, config } = vitest;
  const isPartial = filters?.length || config.related || process.argv.some((word) => CHOOSES_TESTS.test(word));
  const record = new Record("vitest", isPartial);
  const mutedErrors = new Map();

  // A worker would bail at a failure that is yet to be muted, so failures are counted here.
  const bails = new Map(vitest.projects.map((project) => [project.config.name || "", project.config.bail]));
  for (const project of vitest.projects) project.config.bail = 0;

  const updateTasks = state.updateTasks.bind(state);
  state.updateTasks = (updates) => {
    updateTasks(updates);
    const tasks = updates.map(([id]) => state.idMap.get(id)).filter((task) => task?.result?.state === "fail");
    // A test has a duration once its last attempt is over.
    const failed = tasks.filter((task) => !task.tasks && task.result.duration !== undefined);
    const answers = record.ask(failed.map(identity));
    for (const test of failed.filter((_, index) => answers[index])) {
      mutedErrors.set(test.result, test.result.errors);
      test.mode = "skip";
      Object.assign(test.result, { state: "skip", errors: undefined, note: "failed, and is quarantined" });
    }
    tasks.filter((task) => task.tasks).forEach(forgive);
    const limits = failed.filter((_, index) => !answers[index]).map((task) => bails.get(task.file.projectName || ""));
    if (limits.some((limit) => limit && state.getCountOfFailedTests() >= limit)) vitest.cancelCurrentRun("test-failure");
  };

  // A block fails with any test in it. It has errors of its own only if a hook failed, or its file did not load.
  function forgive(block) {
    if (block.result?.state !== "fail" || block.result.errors?.length) return;
    block.tasks.filter((task) => task.tasks).forEach(forgive);
    const holdsMuted = testsIn(block).some((test) => mutedErrors.has(test.result));
    if (holdsMuted && !block.tasks.some((task) => task.result?.state === "fail")) block.result.state = "pass";
  }

  // Vitest 4 only logs a failed global teardown. Muting must not turn such a run from red to green.
  const logError = vitest.logger.error.bind(vitest.logger);
  vitest.logger.error = (...words) => {
    if (mutedErrors.size && words[0] === "error during close") process.exitCode = 1;
    logError(...words);
  };

  // Vitest's own listener may end the process at once.
  process.prependListener("exit", () => {
    for (const test of state.getFiles().flatMap(testsIn)) {
      const { result = {} } = test;
      const muted = mutedErrors.has(result);
      const outcome = muted ? "failed" : (OUTCOMES[result.state] ?? "skipped");
      const { file, titles } = identity(test);
      const isChosen = [" ", " > "].some((joint) => titles.join(joint).match(config.testNamePattern ?? ""));
      if (outcome === "skipped" && !isChosen) continue;
      // `test.fails` is retried for the very failure that it expects.
      const retried = Array(test.fails ? 0 : (result.retryCount ?? 0)).fill("failed");
      const message = (mutedErrors.get(result) ?? result.errors)?.at(-1)?.message;
      const attempts = [...retried, outcome];
      record.add({ file, titles, project: test.file.projectName, attempts, muted, message, milliseconds: result.duration });
    }
  });
}

function testsIn(task) {
  return task.tasks ? task.tasks.flatMap(testsIn) : [task];
}

function identity(test) {
  const titles = [];
  for (let task = test; task && !task.filepath; task = task.suite) titles.unshift(task.name);
  return { file: test.file.filepath, titles };
}
