package: {pypi: [runloq==0.1.1, mcp<2]}
setup: [runloq, init]
backend: {command: runloq-mcp, env: {RUNLOQ_CONFIG: $folder/runloq.config.toml}}
seed:
  - {tool: create_issue, args: {title: Slow, description: Old}, keep: {issue: '[A-Z]+-\d+'}}
watch:
  - {tool: list_issues}
calls:
  - {tool: create_issue, args: {title: New}}
  - {tool: update_issue, args: {id: $issue, title: Fast, description: New, priority: P0}}
