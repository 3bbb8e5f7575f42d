// Starts the hook of the test runner that this process is. Any other program, such as npm, is left alone.
const RUNNERS = {
  vitest: /\/vitest\/(vitest\.mjs|dist\/cli\.js)$/,
  jest: /\/jest(-cli)?\/bin\/jest\.js$/,
  playwright: /\/(@playwright\/test|playwright)\/cli\.js$/,
};

function program() {
  try {
    return require.resolve(process.argv[1]).replaceAll("\\", "/");
  } catch {
    return ""; // As under `node -e`.
  }
}

if (process.env.GATE_RUN) {
  const file = program();
  const runner = Object.keys(RUNNERS).find((name) => RUNNERS[name].test(file));
  if (runner) {
    require(`./${runner}.cjs`).attach(file);
    // What the tests start, even a runner of their own, is no part of this run.
    delete process.env.GATE_RUN;
    process.env.NODE_OPTIONS = process.env.NODE_OPTIONS.replace(`--require ${JSON.stringify(__filename)}`, "").trim();
  }
}
