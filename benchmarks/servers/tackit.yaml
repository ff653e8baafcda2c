package: {pypi: [tackit==0.9.2]}
setup: [tackit, init]
backend: {command: tackit, args: [mcp]}
seed:
  - {tool: add, args: {name: Totals, kind: design, description: Old}}
watch:
  - {tool: ls}
calls:
  - {tool: add, args: {name: New, kind: design}}
  - {tool: edit, args: {id: 1, delta: Renamed, name: New}}
  - {tool: edit_append, args: {id: 1, delta: Longer, content: New}}
  - {tool: edit_replace_substring, args: {id: 1, delta: Reworded, old_string: Old, new_string: New}}
  - {tool: label_add, args: {id: 1, label: new}}
