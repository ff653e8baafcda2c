package: {pypi: [mcp-tasker==1.8.1, mcp<2]}
setup: [tasker, init]
backend: {command: tasker, args: [mcp]}
seed:
  - {tool: create_task, args: {title: Totals, description: Old}, keep: {task: 's\d+'}}
watch:
  - {tool: list_tasks}
calls:
  - {tool: create_task, args: {title: New}}
  - {tool: edit_task, args: {task_ref: $task, title: New}}
