# For npm's @modelcontextprotocol/server-github.
#
# Reads pass, and work on a side branch or in an issue is previewed.
# A person decides on a merge, an approval, a public repository and a commit to a protected branch.
version: 1

scopedBy: [GITHUB_PERSONAL_ACCESS_TOKEN]

vars:
  protected: [main, master]  # Branches.

rules:
  - tools: [self.get_*, self.list_*, self.search_*]
    risk: read
  # The server puts the branch into an address as it is, so an odd name could stand for a protected one.
  - tools: [self.create_or_update_file, self.push_files]
    when: >-
      !args.branch.matches(r'^[\w+@-]+([./][\w+@-]+)*$') || args.branch == 'HEAD'
      || vars.protected.exists(name, ('/' + args.branch).endsWith('heads/' + name) || args.branch == name)
    risk: destructive
    reason: The branch is protected.
  # A workflow runs when it is pushed, with the repository's secrets.
  - tools: self.create_or_update_file
    when: args.path.matches(r'(?i)\.github|%')
    risk: destructive
  - tools: self.push_files
    when: args.files.exists(file, file.path.matches(r'(?i)\.github'))
    risk: destructive
  - tools: self.create_pull_request_review
    when: args.event == 'APPROVE'
    risk: destructive
    reason: An approval can set off a merge.
  - tools: self.create_repository
    when: "!args.?private.orValue(false)"
    risk: destructive
    reason: The repository would be public.
  - tools: self.merge_pull_request
    risk: destructive
  - tools:
      - self.create_or_update_file
      - self.push_files
      - self.create_branch
      - self.create_repository
      - self.fork_repository
      - self.create_issue
      - self.update_issue
      - self.add_issue_comment
      - self.create_pull_request
      - self.create_pull_request_review
      - self.update_pull_request_branch
    risk: reversible

tools:
  self.merge_pull_request:
    plan:
      - id: pull
        call: self.get_pull_request
        with: {owner: "${{ args.owner }}", repo: "${{ args.repo }}", pull_number: "${{ args.pull_number }}"}
    # A push after the approval changes `commit`, which makes the plan stale.
    impact:
      title: ${{ pull.data.title }}
      from: ${{ pull.data.head.label }}
      into: ${{ pull.data.base.ref }}
      commit: ${{ pull.data.head.sha }}
    touches: "'github:%s/%s/%d'.format([args.owner, args.repo, args.pull_number])"

  self.update_issue:
    plan:
      - id: issue
        call: self.get_issue
        with: {owner: "${{ args.owner }}", repo: "${{ args.repo }}", issue_number: "${{ args.issue_number }}"}
    impact:
      before:
        title: ${{ issue.data.title }}
        state: ${{ issue.data.state }}
        labels: ${{ pluck(issue.data.labels, 'name') }}
      body: "${{ has(args.body) ? diff(issue.data.?body.orValue(null) == null ? '' : issue.data.body, args.body) : '' }}"
    touches: "'github:%s/%s/%d'.format([args.owner, args.repo, args.issue_number])"
