package: {pypi: [gitea-mcp==0.5.1]}
backend: {command: gitea-mcp, env: {GITEA_URL: $url, GITEA_TOKEN: "$token", FASTMCP_CHECK_FOR_UPDATES: "off"}}
seed:
  - {tool: create_issue, args: {owner: ops, repo: shop, title: Slow, body: Old}}
watch:
  - {tool: list_issues, args: {owner: ops, repo: shop, state: all}}
calls:
  - {tool: create_issue, args: {owner: ops, repo: shop, title: New}}
  - {tool: update_issue, args: {owner: ops, repo: shop, issue_number: 1, title: Fast, state: closed}}
  - {tool: create_pr, args: {owner: ops, repo: shop, head: fix, base: main, title: New}}
  - {tool: commit_changes, args: {owner: ops, repo: shop, branch: main, path: README.md, content: New, message: New}}
