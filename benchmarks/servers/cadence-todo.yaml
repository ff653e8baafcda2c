package: {pypi: [cadence-todo==0.2.41, mcp<2]}
backend: {command: cadence, args: [mcp], env: {CADENCE_DB_PATH: $folder/tasks.db}}
seed:
  - {tool: add_task, args: {title: Totals, due: "2030-01-01", priority: low}}
watch:
  - {tool: list_tasks}
calls:
  - {tool: add_task, args: {title: New}}
  - {tool: schedule_task, args: {id: 1, due: "2031-01-01"}}
  - {tool: reprioritise_task, args: {id: 1, priority: high}}
