# cutonce test policies/cutonce_packs/github.test.yaml
policy:
  version: 1
  backends:
    gh: {command: unused, pack: github}

catalogs:
  gh:
    - {name: get_issue, inputSchema: &any {type: object}}
    - {name: get_pull_request, inputSchema: *any}
    - {name: update_issue, inputSchema: *any}
    - {name: merge_pull_request, inputSchema: *any}
    - {name: push_files, inputSchema: *any}
    - {name: create_or_update_file, inputSchema: *any}
    - {name: create_repository, inputSchema: *any}
    - {name: create_pull_request_review, inputSchema: *any}

mocks:
  - {tool: gh.get_issue, data: {title: Crash, state: open, body: null, labels: [{name: bug}]}}
  - {tool: gh.get_pull_request, data: {title: Fix, head: {label: "ann:fix", sha: abc}, base: {ref: main}}}
  - {tool: gh.merge_pull_request, data: {merged: true}}

tests:
  - name: a side branch is previewed, and a protected one or a workflow waits
    steps:
      - {call: push_files, args: {branch: fix/main, files: [{path: a.py}]}, expect: {status: planned}}
      - {call: push_files, args: {branch: main, files: []}, expect: &held {status: needs_approval}}
      - {call: push_files, args: {branch: x/../main, files: []}, expect: *held}
      - {call: push_files, args: {branch: fix, files: [{path: .github/workflows/ci.yml}]}, expect: *held}
      - {call: create_or_update_file, args: {branch: refs/heads/main, path: a.py}, expect: *held}
      - {call: create_or_update_file, args: {branch: fix, path: a.py}, expect: {status: planned}, writes: []}

  - name: approving and publishing wait
    steps:
      - {call: create_pull_request_review, args: {event: COMMENT}, expect: {status: planned}}
      - {call: create_pull_request_review, args: {event: APPROVE}, expect: *held}
      - {call: create_repository, args: {name: a, private: true}, expect: {status: planned}}
      - {call: create_repository, args: {name: a}, expect: *held}

  - name: a change to an issue shows what was there
    steps:
      - call: update_issue
        args: {owner: o, repo: r, issue_number: 1, body: Steps, labels: []}
        expect: {status: planned, impact: {before: {title: Crash, labels: [bug]}}}

  - name: the approver of a merge sees its commit
    steps:
      - call: merge_pull_request
        args: &merge {owner: o, repo: r, pull_number: 7}
        expect: {status: needs_approval, impact: {title: Fix, into: main, commit: abc}}
        writes: []
      - approve: true
        writes: [{tool: gh.merge_pull_request, args: *merge}]
