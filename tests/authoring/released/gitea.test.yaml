# cutonce test policies/examples/gitea.test.yaml
policy: gitea.yaml

# Only the operations that the policy itself calls, with the arguments that it passes.
catalogs:
  gitea:
    - name: repoGet
      inputSchema: &arguments
        type: object
        properties:
          owner: {type: string}
          repo: {type: string}
          id: {type: integer}
          title: {type: string}
          name: {type: string}
          color: {type: string}
          branch: {type: string}
          new_branch_name: {type: string}
        required: [owner, repo]
    - {name: repoDelete, inputSchema: *arguments}
    - {name: repoEdit, inputSchema: *arguments}
    - {name: repoGetBranch, inputSchema: *arguments}
    - {name: repoCreateBranch, inputSchema: *arguments}
    - {name: repoDeleteBranch, inputSchema: *arguments}
    - {name: issueCreateLabel, inputSchema: *arguments}
    - {name: issueDeleteLabel, inputSchema: *arguments}
    - {name: issueCreateMilestone, inputSchema: *arguments}
    - {name: issueDeleteMilestone, inputSchema: *arguments}

mocks:
  - {tool: gitea.repoGet, data: {full_name: ops/shop, open_issues_count: 4, forks_count: 0}}
  - {tool: gitea.issueCreateMilestone, data: {id: 7}}
  - {tool: gitea.issueCreateLabel, data: {id: 8}}
  - {tool: gitea.repoCreateBranch, data: &branch {name: release/1.2, commit: {id: abc}}}
  - {tool: gitea.repoGetBranch, data: *branch}
  - {tool: gitea.repoDelete, text: HTTP 204 No Content}
  - {tool: gitea.repoDeleteBranch, text: HTTP 204 No Content}
  - {tool: gitea.issueDeleteLabel, text: HTTP 204 No Content}
  - {tool: gitea.issueDeleteMilestone, text: HTTP 204 No Content}

tests:
  - name: a release is started, and can be undone
    steps:
      - &start
        call: start_release
        args: {owner: ops, repo: shop, version: "1.2"}
        expect: {status: planned}
        writes: []
      - approve: true
        expect: {status: applied, result: {milestone: 7, branch: release/1.2}}
      - undo: true
        writes:
          - {tool: gitea.repoDeleteBranch, args: {owner: ops, repo: shop, branch: release/1.2}}
          - &label {tool: gitea.issueDeleteLabel, args: {owner: ops, repo: shop, id: 8}}
          - &milestone {tool: gitea.issueDeleteMilestone, args: {owner: ops, repo: shop, id: 7}}

  - name: a branch that exists takes the label and the milestone back
    mocks:
      - {tool: gitea.repoCreateBranch, error: "HTTP 409 Conflict"}
    steps:
      - *start
      - approve: true
        expect: {status: rolled_back, reason: {contains: "409"}}
        writes:
          - {tool: gitea.issueCreateMilestone}
          - {tool: gitea.issueCreateLabel}
          - {tool: gitea.repoCreateBranch}
          - *label
          - *milestone

  - name: an undo spares a branch that has moved
    mocks:
      - {tool: gitea.repoGetBranch, data: {commit: {id: def}}}
    steps:
      - *start
      - approve: true
      - undo: true
        expect: {status: failed, reason: {contains: Someone has pushed}}
        writes: []

  - name: deleting a repository waits for a person
    steps:
      - call: delete_repository
        args: {owner: ops, repo: shop}
        expect: {status: needs_approval, impact: {repository: ops/shop, openIssues: 4}}
        writes: []
      - approve: true
        writes:
          - {tool: gitea.repoDelete, args: {owner: ops, repo: shop}}

  - name: the main branch and unlisted operations are out of reach
    steps:
      - call: repoDeleteBranch
        args: {owner: ops, repo: shop, branch: main}
        expect: {status: denied, reason: The main branch stays.}
      - call: repoEdit
        args: {owner: ops, repo: shop}
        expect: {status: denied}
