# Both hooks ask git for the change themselves, because pre-commit's file list leaves out deletions.
# Without `verbose`, pre-commit would hide the warnings of a run that passes.
- id: quarantine-gate
  name: quarantine gate
  description: Stop a push that changes code whose test is quarantined.
  entry: gate check --pre-push
  language: python
  stages: [pre-push]
  always_run: true
  pass_filenames: false
  verbose: true
  minimum_pre_commit_version: "3.2.0"

- id: quarantine-gate-staged
  name: quarantine gate (staged)
  description: Stop a commit that changes code whose test is quarantined.
  entry: gate check --staged
  language: python
  stages: [pre-commit]
  always_run: true
  pass_filenames: false
  verbose: true
  minimum_pre_commit_version: "3.2.0"
