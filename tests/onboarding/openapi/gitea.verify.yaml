# For the policy that `init --openapi` drafts. It needs ops/verified, with an issue and a protected `main`.
policy: cutonce.yaml
watch:
  - {tool: issueListIssues, args: {owner: ops, repo: verified, state: all}}
  - {tool: issueListLabels, args: {owner: ops, repo: verified}}
  - {tool: issueGetMilestonesList, args: {owner: ops, repo: verified}}
  - {tool: repoListHooks, args: {owner: ops, repo: verified}}
calls:
  - {tool: repoEdit, args: {owner: ops, repo: verified, description: New, has_wiki: false}}
  - {tool: repoUpdateTopics, args: {owner: ops, repo: verified, topics: [one, two]}}
  - {tool: repoEditBranchProtection, args: {owner: ops, repo: verified, name: main, required_approvals: 2}}
  - {tool: issueEditIssue, args: {owner: ops, repo: verified, index: 1, title: Fast, state: closed}}
  - {tool: issueCreateIssue, args: {owner: ops, repo: verified, title: New}}
  - {tool: issueCreateComment, args: {owner: ops, repo: verified, index: 1, body: New}}
  - {tool: issueCreateLabel, args: {owner: ops, repo: verified, name: bug, color: "#00aabb"}}
  - {tool: issueCreateMilestone, args: {owner: ops, repo: verified, title: v1}}
  - tool: repoCreateHook
    args: {owner: ops, repo: verified, type: gitea, config: {url: "http://127.0.0.1:1", content_type: json}}
