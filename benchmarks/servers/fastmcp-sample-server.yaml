# Kept apart from tuning.
package: {pypi: [fastmcp-sample-server==0.4.1, mcp<2]}
backend: {command: sample-mcp-server, args: [--transport, stdio], env: {FASTMCP_CHECK_FOR_UPDATES: "off"}}
seed:
  - {tool: note_add, args: {title: Plan, body: Old}}
watch:
  - {tool: note_list}
calls:
  - {tool: note_add, args: {title: New, body: New}}
  - {tool: note_update, args: {note_id: 1, title: New, body: New}}
