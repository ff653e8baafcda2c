# cutonce test policies/examples/gitea.test.yaml
policy: gitea.yaml

# Only the operations that the policy itself calls.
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
        additionalProperties: true
    - {name: repoDelete, inputSchema: *arguments}
    - {name: repoEdit, inputSchema: *arguments}
    - {name: repoGetBranch, inputSchema: *arguments}
    - {name: repoCreateBranch, inputSchema: *arguments}
    - {name: repoDeleteBranch, inputSchema: *arguments}
    - {name: issueCreateLabel, inputSchema: *arguments}
    - {name: issueDeleteLabel, inputSchema: *arguments}
    - {name: issueCreateMilestone, inputSchema: *arguments}
    - {name: issueDeleteMilestone, inputSchema: *arguments}
    - {name: issueListIssues, inputSchema: *arguments}
    - {name: issueEditIssue, inputSchema: *arguments}
    - {name: repoGetCombinedStatusByRef, inputSchema: *arguments}
    - {name: repoCreatePullRequest, inputSchema: *arguments}
    - {name: repoGetPullRequest, inputSchema: *arguments}
    - {name: repoMergePullRequest, inputSchema: *arguments}
    - {name: createCurrentUserRepo, inputSchema: *arguments}
    - {name: repoListBranches, inputSchema: *arguments}
    - {name: repoCreateBranchProtection, inputSchema: *arguments}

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

  - name: stale issues are closed on every page, and reopened if one cannot be
    now: "2030-04-01T00:00:00Z"
    mocks:
      - {tool: gitea.issueListIssues, data: []}
    steps:
      - &close
        call: close_stale_issues
        args: {owner: ops, repo: shop}
        mocks:
          - tool: gitea.issueListIssues
            args: {page: 1, before: "2030-01-01T00:00:00Z"}
            data: [{number: 9, title: Slow}]
          - {tool: gitea.issueListIssues, args: {page: 2}, data: [{number: 9, title: Slow}, {number: 4, title: Typo}]}
          - {tool: gitea.issueEditIssue, data: {}}
        expect: {status: planned, plan: ["#9 Slow", "#4 Typo"]}
      - approve: true
        expect: {status: applied, result: {closed: [9, 4]}}
      - *close
      - approve: true
        mocks:
          - {tool: gitea.issueEditIssue, args: {index: 4}, error: HTTP 412 Precondition Failed}
        expect: {status: rolled_back}
        writes:
          - {tool: gitea.issueEditIssue, args: {owner: ops, repo: shop, index: 9, state: closed}}
          - {tool: gitea.issueEditIssue, args: {owner: ops, repo: shop, index: 4, state: closed}}
          - {tool: gitea.issueEditIssue, args: {owner: ops, repo: shop, index: 9, state: open}}

  - name: a merge waits for the checks, and then for a person
    mocks:
      - &pull {tool: gitea.repoGetPullRequest, data: {title: Fix, head: {sha: abc}, base: {ref: main}}}
      - {tool: gitea.repoMergePullRequest, text: HTTP 200 OK}
      - tool: gitea.repoGetCombinedStatusByRef
        data: {state: pending}
        then:
          - tool: gitea.repoGetCombinedStatusByRef
            data: {state: success, sha: abc, statuses: [{context: build, status: success}]}
    steps:
      - call: merge_pull_request
        args: {owner: ops, repo: shop, index: 5}
        expect: {status: needs_approval, impact: {checks: {passed: [build]}}}
        writes: []
      - approve: true
        writes:
          - tool: gitea.repoMergePullRequest
            args: {owner: ops, repo: shop, index: 5, Do: merge, head_commit_id: abc}

  - name: a failed check refuses the merge
    mocks:
      - *pull
      - tool: gitea.repoGetCombinedStatusByRef
        data: {state: failure, statuses: [{context: build, status: failure}]}
    steps:
      - call: merge_pull_request
        args: {owner: ops, repo: shop, index: 5}
        expect: {status: denied, reason: {contains: build}}

  - name: checks that never end are given up on
    mocks:
      - {tool: gitea.repoGetCombinedStatusByRef, data: {state: pending}}
    steps:
      - call: wait_for_checks
        args: {owner: ops, repo: shop, ref: main}
        expect: {status: failed, reason: {contains: 300 times}}

  - name: a failed onboarding is taken back by one delete
    mocks:
      - {tool: gitea.createCurrentUserRepo, data: {name: shop, owner: {login: ops}}}
      - {tool: gitea.repoListBranches, data: [*branch]}
      - {tool: gitea.repoGet, data: {open_issues_count: 0}}
      - {tool: gitea.repoCreateBranchProtection, error: HTTP 422 Unprocessable Entity}
    steps:
      - call: onboard_repository
        args: {name: shop, reviewers: [nobody]}
      - approve: true
        expect: {status: rolled_back}
        writes:
          - {tool: gitea.createCurrentUserRepo}
          - {tool: gitea.issueCreateLabel}
          - {tool: gitea.issueCreateLabel}
          - {tool: gitea.issueCreateLabel}
          - {tool: gitea.issueCreateMilestone}
          - {tool: gitea.repoCreateBranchProtection}
          - {tool: gitea.repoDelete, args: {owner: ops, repo: shop}}
