package: {pypi: [ralph-mcp==0.1.0, mcp<2]}
backend: {command: ralph-mcp}
seed:
  - {tool: create_project, args: {project_id: shop, path: $folder}}
  - {tool: create_feature, args: {project_id: shop, name: Cart, description: Old}}
  - {tool: create_task, args: {project_id: shop, title: Totals, description: Old}}
watch:
  - {tool: list_features, args: {project_id: shop}}
  - {tool: list_tasks, args: {project_id: shop}}
calls:
  - {tool: create_project, args: {project_id: new, path: $folder}}
  - {tool: create_feature, args: {project_id: shop, name: New}}
  - {tool: create_task, args: {project_id: shop, title: New}}
  - {tool: update_feature, args: {feature_id: 1, name: New, description: New}}
  - {tool: update_task, args: {task_id: 1, title: New, description: New}}
