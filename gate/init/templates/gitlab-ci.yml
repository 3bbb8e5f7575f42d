include:
  - local: .gitlab/quarantine-gate.yml

# A branch with an open merge request gets that request's pipeline alone, unless the branch is protected.
workflow:
  rules:
    - if: $CI_MERGE_REQUEST_IID
    - if: $CI_OPEN_MERGE_REQUESTS && $CI_PIPELINE_SOURCE == "push" && $CI_COMMIT_REF_PROTECTED != "true"
      when: never
    - when: always
