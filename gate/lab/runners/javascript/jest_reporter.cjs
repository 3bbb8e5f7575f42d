// Notes each test as it starts and ends. Jest writes its own report only at the end, which a crash never reaches.
const { appendFileSync } = require("node:fs");

function note({ path }, { ancestorTitles, title, status = "unfinished", failureMessages = [] }) {
  const line = JSON.stringify({ path, ancestorTitles, title, status, failureMessages });
  appendFileSync(process.env.GATE_LAB_PROGRESS, `${line}\n`);
}

module.exports = class Reporter {
  onTestCaseStart(file, test) {
    note(file, test);
  }

  onTestCaseResult(file, test) {
    note(file, test);
  }
};
