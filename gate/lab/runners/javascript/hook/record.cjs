// A hook's side of the exchange with `gate run`. In gate/muting/, verdict.py has the question, and hooks.py the record.
const { execFileSync } = require("node:child_process");
const { randomUUID } = require("node:crypto");
const { appendFileSync, readFileSync } = require("node:fs");
const { join, sep } = require("node:path");
const { stripVTControlCharacters } = require("node:util");

const RUN = process.env.GATE_RUN;
const FOLDER = process.cwd();
// How the runner was started. A path into the project is made relative, since a rerun happens in a copy.
const WORDS = process.argv.slice(2).map((word) => word.replace(FOLDER + sep, ""));
const ENV = { ...process.env };

// The record of one runner's process. A test is `{file, titles}`, with the titles of its blocks and then its own.
module.exports = class Record {
  file = join(RUN, `${randomUUID()}.jsonl`);
  namesakes = new Map();

  constructor(runner, isPartial) {
    this.runner = runner;
    appendFileSync(this.file, isPartial ? `${JSON.stringify({ runner, partial: true })}\n` : "");
  }

  // Whether each of these failed tests is muted.
  ask(tests) {
    if (!tests.length) return [];
    try {
      const [program, ...words] = JSON.parse(readFileSync(join(RUN, "ask.json"), "utf8"));
      const input = JSON.stringify(tests.map(({ file, titles }) => ({ file, name: nameOf(titles) })));
      return JSON.parse(execFileSync(program, words, { input, cwd: FOLDER }));
    } catch (error) {
      console.error(`gate: nothing is muted, since the ledger could not be asked: ${error.message}`);
      return [];
    }
  }

  add({ file, titles, project, attempts, muted, message, milliseconds, rerun }) {
    const name = nameOf(titles);
    const key = JSON.stringify([file, name, project]);
    const count = (this.namesakes.get(key) ?? 0) + 1;
    this.namesakes.set(key, count);
    const line = {
      runner: this.runner,
      folder: FOLDER,
      file,
      name,
      variant: [project, count > 1 && `#${count}`].filter(Boolean).join(" "),
      attempts,
      muted: Boolean(muted),
      message: stripVTControlCharacters(String(message ?? "")),
      seconds: (milliseconds ?? 0) / 1000,
      ...(muted && { env: ENV, words: [...process.execArgv, this.runner, ...WORDS], ...rerun }),
    };
    appendFileSync(this.file, `${JSON.stringify(line)}\n`);
  }
};

function nameOf(titles) {
  return titles.filter(Boolean).join(" > ");
}
