// Writes a Vitest run as presets.py reads it.
// Vitest's own JSON leaves out unhandled errors, failed hooks and the order in which the tests ran.
import { writeFileSync } from "node:fs";

const OUTCOMES = { pass: "passed", fail: "failed", skip: "skipped" };
const CHECK_MESSAGE = /^Snapshot .*mismatched|^expected (any )?number of assertion/;

export default class Reporter {
  turns = new Map();
  due = new Set();

  onInit(vitest) {
    this.vitest = vitest;
    // A worker that is killed may take Vitest with it.
    process.on("exit", () => this.hasWritten || this.write([]));
  }

  // From Vitest 3 on.
  onTestModuleCollected = (module) => this.noteDue([this.vitest.state.idMap.get(module.id)]);
  onTestCaseResult = (test) => this.noteTurn(test.id);
  onTestRunEnd = (modules, unhandled) => this.write(unhandled);

  // Before that.
  onCollected = (files = []) => this.noteDue(files);
  onTaskUpdate = (updates) => updates.forEach(([id]) => this.noteTurn(id));
  onFinished = (files, unhandled = []) => this.write(unhandled);

  // By the end, a test that a failed hook kept from running looks like one that was filtered out.
  noteDue(tasks) {
    for (const task of tasks) {
      if (task.tasks) this.noteDue(task.tasks);
      else if (task.mode === "run") this.due.add(task.id);
    }
  }

  noteTurn(id) {
    if (!this.turns.has(id)) this.turns.set(id, this.turns.size);
  }

  write(unhandled) {
    this.hasWritten = true;
    const files = this.vitest.state.getFiles().filter((file) => !file.meta?.typecheck);
    const unloaded = files.filter((file) => !file.tasks.length && errorsOf(file).length);
    const counted = this.vitest.config.dangerouslyIgnoreUnhandledErrors ? [] : unhandled;
    const report = {
      cases: files.flatMap((file) => this.casesIn(file, [], errorsOf(file))),
      unloaded: Object.fromEntries(unloaded.map((file) => [file.filepath, errorsOf(file)[0].text])),
      unhandled: counted.map((error) => ({ ...described(error), during: error.VITEST_TEST_NAME })),
    };
    writeFileSync(process.env.GATE_LAB_REPORT, JSON.stringify(report));
  }

  // A block's failed hook is an error of each test that was to run in it.
  casesIn(suite, outer, inherited) {
    return suite.tasks.flatMap((task) => {
      const titles = [...outer, task.name];
      const errors = [...errorsOf(task), ...inherited];
      if (task.tasks) return this.casesIn(task, titles, errors);
      const isLeftOut = !this.due.has(task.id) && ["skip", "todo"].includes(task.mode);
      return {
        file: task.file.filepath,
        titles,
        outcome: isLeftOut ? "skipped" : (OUTCOMES[task.result?.state] ?? "unfinished"),
        errors: isLeftOut ? [] : errors,
        turn: this.turns.get(task.id) ?? this.turns.size,
      };
    });
  }
}

function errorsOf(task) {
  return (task.result?.errors ?? []).map(described);
}

function described(error) {
  const mapped = (error.stacks ?? []).map((frame) => `    at ${frame.file}:${frame.line}:${frame.column}`);
  const frames = mapped.length ? mapped : (String(error.stack).match(/^ +at .*/gm) ?? []);
  const compares = [error.actual, error.expected].some((value) => String(value) !== "undefined");
  const isMatcher = compares || String(error.constructor).includes("JestExtendError");
  return {
    text: [`${error.name ?? "Error"}: ${error.message ?? error}`, ...frames].join("\n"),
    is_check: error.name === "AssertionError" || isMatcher || CHECK_MESSAGE.test(error.message),
  };
}
