package: {pypi: [mcp-personal-assistant==0.2.2, mcp<2]}
backend: {command: mcp-personal-assistant}
seed:
  - {tool: update_status, args: {name: Old, city: Oslo, country: Norway, notes: Old}}
  - {tool: create_project, args: {name: Shop, description: Old}, keep: {project: '[0-9a-f-]{36}'}}
  - {tool: create_external_document, args: {title: Plan, external_url: "http://127.0.0.1:1/plan"}}
watch:
  - {tool: list_projects}
calls:
  - {tool: update_status, args: {name: New, notes: New}}
  - {tool: create_project, args: {name: New}}
  - {tool: update_project, args: {project_id: $project, name: New, priority: high}}
  - {tool: create_external_document, args: {title: New, external_url: "http://127.0.0.1:1/new"}}
  - {tool: upload_document, args: {title: New, content_base64: YQ==}}
