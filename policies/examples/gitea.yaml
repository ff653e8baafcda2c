# A Gitea, from the description that it publishes. Of its hundreds of operations, the agent sees those named here.
#
#   GITEA_URL=https://git.example GITEA_TOKEN=... cutonce serve -c policies/examples/gitea.yaml
version: 1

backends:
  gitea:
    openapi: ${GITEA_URL}/swagger.v1.json
    url: ${GITEA_URL}/api/v1
    headers:
      Authorization: token ${GITEA_TOKEN}
    timeout: 30s

unlisted: deny
rules:
  - tools:
      - gitea.repoSearch
      - gitea.repoGet
      - gitea.repoGetContents
      - gitea.repoGetBranch
      - gitea.repoListBranches
      - gitea.repoGetCombinedStatusByRef
      - gitea.repoGetPullRequest
      - gitea.issueGetIssue
      - gitea.issueGetMilestonesList
      - gitea.issueListIssues
      - gitea.issueListLabels
    risk: read
  - tools:
      - gitea.createCurrentUserRepo
      - gitea.issueCreateIssue
      - gitea.issueCreateLabel
      - gitea.issueCreateMilestone
      - gitea.issueEditIssue
      - gitea.repoCreateBranch
      - gitea.repoCreateBranchProtection
      - gitea.repoCreatePullRequest
    risk: reversible
  - tools:
      - gitea.repoDelete
      - gitea.repoDeleteBranch
      - gitea.repoMergePullRequest
      - gitea.issueDeleteLabel
      - gitea.issueDeleteMilestone
    risk: destructive

deny:
  - tools: gitea.repoDeleteBranch
    when: args.branch in ['main', 'master']
    reason: The main branch stays.

tools:
  gitea.repoDelete:
    name: delete_repository
    plan:
      - id: found
        call: gitea.repoGet
        with: &repository
          owner: ${{ args.owner }}
          repo: ${{ args.repo }}
    impact:
      repository: ${{ found.data.full_name }}
      openIssues: ${{ found.data.open_issues_count }}
      forks: ${{ found.data.forks_count }}
  gitea.repoCreatePullRequest:
    name: open_pull_request
    undo:
      call: gitea.issueEditIssue
      with:
        <<: *repository
        index: ${{ result.data.number }}
        state: closed
    leaves: A closed pull request.
  # Only the intents call these.
  gitea.createCurrentUserRepo: {hidden: true}
  gitea.issueEditIssue: {hidden: true}
  gitea.repoCreateBranchProtection: {hidden: true}
  gitea.repoMergePullRequest: {hidden: true}

intents:
  start_release:
    description: Start a release, with its milestone, its backport label and its branch.
    input:
      type: object
      properties:
        owner: {type: string}
        repo: {type: string}
        version: {type: string, description: Like 1.2}
      required: [owner, repo, version]
    apply:
      - id: milestone
        call: gitea.issueCreateMilestone
        with:
          <<: *repository
          title: v${{ args.version }}
        undo: &remove
          call: gitea.issueDeleteMilestone
          with:
            <<: *repository
            id: ${{ result.data.id }}
      - call: gitea.issueCreateLabel
        with:
          <<: *repository
          name: backport/${{ args.version }}
          color: "#0e8a16"
        undo:
          <<: *remove
          call: gitea.issueDeleteLabel
      - id: branch
        call: gitea.repoCreateBranch
        with:
          <<: *repository
          new_branch_name: release/${{ args.version }}
        undo:
          - id: current
            call: gitea.repoGetBranch
            with: &branch
              <<: *repository
              branch: ${{ result.data.name }}
          - require: current.data.commit.id == result.data.commit.id
            message: Someone has pushed to the branch, so it stays.
          - call: gitea.repoDeleteBranch
            with: *branch
    returns:
      milestone: ${{ milestone.data.id }}
      branch: ${{ branch.data.name }}

  close_stale_issues:
    description: Close every open issue that nobody has touched for some days.
    input:
      type: object
      properties:
        owner: {type: string}
        repo: {type: string}
        days: {type: integer, minimum: 1, default: 90}
      required: [owner, repo]
    plan:
      - id: pages
        call: gitea.issueListIssues
        with:
          <<: *repository
          state: open
          type: issues
          before: ${{ now - duration(string(args.days * 24) + 'h') }}
          limit: 50
          page: ${{ attempt }}
        repeat: {until: size(result.data) == 0, max: 21}
    apply:
      - id: closed
        # An issue that is opened between two reads pushes another onto a second page.
        forEach: unique(pages.map(page, page.data).flatten(), 'number')
        call: gitea.issueEditIssue
        with:
          <<: &issue
            <<: *repository
            index: ${{ item.number }}
          state: closed
        show: "#${{ item.number }} ${{ item.title }}"
        undo:
          call: gitea.issueEditIssue
          with: {<<: *issue, state: open}
          idempotent: true
        leaves: Each issue's history shows that it was closed and reopened.
    returns:
      closed: ${{ closed.map(each, each.item.number) }}

  wait_for_checks:
    description: Wait until the checks of a commit or a branch pass, for up to ten minutes. Fails if one of them does.
    input:
      type: object
      properties:
        owner: {type: string}
        repo: {type: string}
        ref: {type: string}
      required: [owner, repo, ref]
    plan:
      - id: polls
        call: gitea.repoGetCombinedStatusByRef
        with:
          <<: *repository
          ref: ${{ args.ref }}
        repeat: {until: "!(result.data.state in ['', 'pending'])", max: 300, every: 2s}
      - id: checks
        value: ${{ polls[size(polls) - 1].data }}
      - require: checks.state == 'success'
        deny: true
        message: "These checks did not pass: ${{ checks.statuses.filter(s, s.status != 'success').map(s, s.context) }}"
    returns:
      commit: ${{ checks.sha }}
      passed: ${{ checks.statuses.map(each, each.context) }}

  merge_pull_request:
    description: Wait until the checks of a pull request pass, and merge it.
    input:
      type: object
      properties:
        owner: {type: string}
        repo: {type: string}
        index: {type: integer}
      required: [owner, repo, index]
    plan:
      - id: pull
        call: gitea.repoGetPullRequest
        with: &pull
          <<: *repository
          index: ${{ args.index }}
      - id: checks
        call: wait_for_checks
        with:
          <<: *repository
          ref: ${{ pull.data.head.sha }}
    impact:
      title: ${{ pull.data.title }}
      into: ${{ pull.data.base.ref }}
      checks: ${{ checks.data }}
    apply:
      - call: gitea.repoMergePullRequest
        with:
          <<: *pull
          Do: merge
          head_commit_id: ${{ pull.data.head.sha }}  # What was approved, and no later push.

  onboard_repository:
    description: Create a repository with its labels, a first milestone and a protected main branch.
    input:
      type: object
      properties:
        name: {type: string}
        reviewers: {type: array, items: {type: string}, default: [], description: Whose approval counts.}
      required: [name]
    apply:
      - id: made
        call: gitea.createCurrentUserRepo
        with: {name: "${{ args.name }}", private: true, auto_init: true, default_branch: main}
        after:
          - id: first
            call: gitea.repoListBranches
            with: &made
              owner: ${{ result.data.owner.login }}
              repo: ${{ result.data.name }}
        undo:
          - {id: branches, call: gitea.repoListBranches, with: *made}
          - {id: found, call: gitea.repoGet, with: *made}
          - require: >-
              branches.data.map(each, each.commit.id) == first.data.map(each, each.commit.id)
              && found.data.open_issues_count == 0
            message: Someone has pushed or opened an issue, so the repository stays.
          - {call: gitea.repoDelete, with: *made}
      - forEach: "[['bug', '#d73a4a'], ['feature', '#0e8a16'], ['question', '#d876e3']]"
        call: gitea.issueCreateLabel
        with:
          <<: &new
            owner: ${{ made.data.owner.login }}
            repo: ${{ made.data.name }}
          name: ${{ item[0] }}
          color: ${{ item[1] }}
        undo: covered
      - call: gitea.issueCreateMilestone
        with: {<<: *new, title: First release}
        undo: covered
      - call: gitea.repoCreateBranchProtection
        with:
          <<: *new
          rule_name: main
          required_approvals: 1
          enable_approvals_whitelist: ${{ size(args.reviewers) > 0 }}
          approvals_whitelist_username: ${{ args.reviewers }}
        undo: covered
    returns: ${{ made.data.html_url }}
