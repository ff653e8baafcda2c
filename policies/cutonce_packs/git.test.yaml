# cutonce test policies/cutonce_packs/git.test.yaml
policy:
  version: 1
  backends:
    git: {command: unused, pack: git}

catalogs:
  git:
    tools:
      - {name: git_status, inputSchema: &repo {properties: {repo_path: &text {type: string}}}}
      - {name: git_diff, inputSchema: {properties: {repo_path: *text, target: *text}}}
      - {name: git_show, inputSchema: {properties: {repo_path: *text, revision: *text}}}
      - {name: git_log, inputSchema: {properties: {repo_path: *text, max_count: {type: integer}}}}
      - {name: git_branch, inputSchema: {properties: {repo_path: *text, branch_type: *text}}}
      - {name: git_add, inputSchema: {properties: {repo_path: *text, files: {type: array}}}}
      - {name: git_commit, inputSchema: {properties: {repo_path: *text, message: *text}}}
      - {name: git_create_branch, inputSchema: &branch {properties: {repo_path: *text, branch_name: *text}}}
      - {name: git_checkout, inputSchema: *branch}
      - {name: git_reset, inputSchema: *repo}

mocks:
  - {tool: git.git_status, text: "Status:\nOn branch main\nChanges not staged for commit:\n\tmodified:   a"}
  - {tool: git.git_log, text: "Commit: 1a2b"}
  - {tool: git.git_branch, text: "* main\n  side"}
  - {tool: git.git_add, text: staged}
  - {tool: git.git_commit, text: committed}
  - {tool: git.git_reset, text: unstaged}

tests:
  - name: committing stages the named files, then commits
    steps:
      - &commit
        call: commit_files
        args: {repo_path: /repo, files: [a], message: Fix a}
        expect: {status: planned}
        writes: []
      - approve: true
        expect: {status: applied, result: committed}
        writes:
          - {tool: git.git_add, args: {repo_path: /repo, files: [":(exclude)*"]}}
          - {tool: git.git_add, args: {repo_path: /repo, files: [":(literal)a"]}}
          - {tool: git.git_commit, args: {repo_path: /repo, message: Fix a}}

  - name: a failed add is cleaned up, as it may have staged some files
    mocks:
      - tool: git.git_add
        args: {files: [":(literal)a"]}
        error: ignored
        then: [{tool: git.git_status, text: "Status:\nOn branch main\nChanges to be committed:\n\tmodified:   a"}]
      - {tool: git.git_reset, text: unstaged, then: [{tool: git.git_status, text: "Status:\nOn branch main"}]}
    steps:
      - *commit
      - approve: true
        expect: {status: rolled_back}
        writes: [{tool: git.git_add}, {tool: git.git_add}, {tool: git.git_reset}]

  - name: what someone else staged is never swept in unseen
    mocks:
      - {tool: git.git_status, text: "Status:\nOn branch main\nChanges to be committed:\n\tmodified:   b"}
    steps:
      - {<<: *commit, expect: {status: failed, reason: {contains: Other changes are staged}}}
      - call: git_commit
        args: {repo_path: /repo, message: Fix b}
        expect: {status: planned, impact: {commits: ["modified:   b"]}}
      - {call: git_reset, args: {repo_path: /repo}, expect: {status: needs_approval}, writes: []}

  - name: only a switch between local branches is reversible
    steps:
      - {call: git_checkout, args: {repo_path: /repo, branch_name: side}, expect: {status: planned}}
      - {call: git_checkout, args: {repo_path: /repo, branch_name: 1a2b}, expect: {status: needs_approval}}
