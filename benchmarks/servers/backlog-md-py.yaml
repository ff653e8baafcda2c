package: {pypi: [backlog-md-py==2.2.0]}
setup: [backlog-py, init, --defaults, --no-git]
backend: {command: backlog-py-mcp}
seed:
  - {tool: task_create, args: {project: $folder, title: Totals, description: Old}}
  - {tool: document_create, args: {project: $folder, path: plan.md, title: Plan, content: Old}}
watch:
  - {tool: task_list, args: {project: $folder}}
  - {tool: document_list, args: {project: $folder}}
calls:
  - {tool: task_create, args: {project: $folder, title: New}}
  - {tool: task_edit, args: {project: $folder, task_id: TASK-1, title: New}}
  - {tool: document_create, args: {project: $folder, path: new.md, title: New, content: New}}
  - {tool: document_update, args: {project: $folder, path_or_id: plan.md, title: New}}
  - {tool: definition_of_done_defaults_upsert, args: {project: $folder, items: [Tested]}}
