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
      - gitea.issueGetIssue
      - gitea.issueGetMilestonesList
      - gitea.issueListIssues
      - gitea.issueListLabels
    risk: read
  - tools: [gitea.issueCreateIssue, gitea.issueCreateLabel, gitea.issueCreateMilestone, gitea.repoCreateBranch]
    risk: reversible
  - tools: [gitea.repoDelete, gitea.repoDeleteBranch, gitea.issueDeleteLabel, gitea.issueDeleteMilestone]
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
          - id: now
            call: gitea.repoGetBranch
            with: &branch
              <<: *repository
              branch: ${{ result.data.name }}
          - require: now.data.commit.id == result.data.commit.id
            message: Someone has pushed to the branch, so it stays.
          - call: gitea.repoDeleteBranch
            with: *branch
    returns:
      milestone: ${{ milestone.data.id }}
      branch: ${{ branch.data.name }}
