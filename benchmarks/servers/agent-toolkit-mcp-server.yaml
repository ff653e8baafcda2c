# Kept apart from tuning.
package: {pypi: [agent-toolkit-mcp-server==0.4.0, mcp<2]}
backend: {command: agent-toolkit-mcp-server}
seed:
  - {tool: project_register, args: {name: shop, path: $folder, description: Old}}
  - {tool: project_doc_write, args: {project: shop, name: plan, content: Old}}
  - {tool: note_write, args: {name: plan, content: "## Steps\nOld"}}
  - {tool: template_create, args: {name: greeting, template: Old, description: Old}}
  - {tool: todo_create, args: {text: Totals}, keep: {todo: '(?<="id": ")[^"]+'}}
  - {tool: todo_create, args: {text: Taxes}, keep: {other: '(?<="id": ")[^"]+'}}
calls:  # Only creations watch a list. A list is one text here, with the time of each update in it.
  - {tool: note_write, args: {name: plan, content: New}}
  - {tool: note_rename, args: {name: plan, new_name: new}}
  - {tool: note_add_tags, args: {name: plan, tags: new}}
  - {tool: note_append, args: {name: plan, content: New}}
  - {tool: note_append_section, args: {name: plan, heading: Steps, content: New}}
  - {tool: note_edit, args: {name: plan, section: Steps, content: New}}
  - {tool: todo_create, args: {text: New}, watch: [{tool: todo_list}]}
  - {tool: todo_update, args: {id: "$todo", text: New}}
  - {tool: todo_add_tag, args: {id: "$todo", tag: new}}
  - {tool: todo_add_blocker, args: {id: "$todo", blocker_id: "$other"}}
  - {tool: todo_set_blockers, args: {id: "$todo", blockers: "$other"}}
  - {tool: todo_transfer, args: {ids: "$todo", target_project: shop}}
  - {tool: project_register, args: {name: new, path: $folder}}
  - {tool: project_update, args: {name: shop, description: New}}
  - {tool: project_doc_write, args: {project: shop, name: plan, content: New}}
  - {tool: template_create, args: {name: new, template: New}, watch: [{tool: template_list}]}
  - {tool: template_update, args: {id_or_name: greeting, template: New}}
