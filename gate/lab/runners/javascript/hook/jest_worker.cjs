// Runs a file with the project's own `testRunner`, and adds what Jest's result leaves out: how each attempt ended,
// and whether a test was blamed for a stray error, such as a failed `beforeAll` or an unhandled rejection.
module.exports = (globalConfig, config, environment, ...rest) => {
  const histories = new Map();
  let hasStrayError = false;

  const handleTestEvent = environment.handleTestEvent?.bind(environment);
  environment.handleTestEvent = (event, state) => {
    const { name, test, hook, error } = event;
    if (name === "hook_failure" && hook.type === "beforeAll") hasStrayError = true;
    // An `expect` that fails in a callback is uncaught too, but it is a test's own.
    if (name === "error" && !error?.matcherResult) hasStrayError = true;
    if (name === "test_start" && !histories.has(test)) histories.set(test, { name: titlesOf(test).join(" > "), attempts: [] });
    if (name === "test_done") histories.get(test)?.attempts.push(test.errors.length ? "failed" : "passed");
    return handleTestEvent?.(event, state);
  };

  const own = require(config.ownTestRunner);
  // With `await`, this file would show in the stack of every failure.
  return Promise.resolve((own.default ?? own)(globalConfig, config, environment, ...rest)).then((result) => ({
    ...result,
    seenByGate: { histories: [...histories.values()], hasStrayError },
  }));
};

function titlesOf(node) {
  return node.parent ? [...titlesOf(node.parent), node.name] : [];
}
