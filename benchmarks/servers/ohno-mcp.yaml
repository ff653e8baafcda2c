package: {npm: ["@stevestomp/ohno-mcp@0.20.0"]}
backend: {command: ohno-mcp, env: {OHNO_DB_PATH: $folder/tasks.db}}
seed:
  - {tool: create_epic, args: {title: Shop, description: Old}, keep: {epic: 'epic-\w+'}}
  - {tool: create_story, args: {title: Cart, description: Old, epic_id: $epic}, keep: {story: 'story-\w+'}}
  - {tool: create_task, args: {title: Totals, description: Old, story_id: $story, estimate_hours: 1}, keep: {task: 'task-\w+'}}
  - {tool: create_task, args: {title: Taxes, description: Old, story_id: $story}, keep: {other: 'task-\w+'}}
watch:
  - {tool: get_task, args: {task_id: $task, fields: full}}  # `get_tasks` lists the last one changed first.
  - {tool: get_task, args: {task_id: $other, fields: full}}
  - {tool: get_epics}
  - {tool: list_stories}
calls:
  - {tool: create_epic, args: {title: New}}
  - {tool: create_story, args: {title: New}}
  - {tool: create_task, args: {title: New}}
  - {tool: update_epic, args: {epic_id: $epic, title: New, priority: P0}}
  - {tool: update_story, args: {story_id: $story, title: New, status: in_progress}}
  - {tool: update_task, args: {task_id: $task, title: New, estimate_hours: 3}}
  - {tool: update_task_status, args: {task_id: $task, status: in_progress}}
  - {tool: update_task_progress, args: {task_id: $task, progress_percent: 50}}
  - {tool: update_task_wip, args: {task_id: $task, wip_data: {phase: testing}}}
  - {tool: set_handoff_notes, args: {task_id: $task, notes: New}}
  - {tool: set_needs_rework, args: {task_id: $task, value: true}}
  - {tool: set_blocker, args: {task_id: $task, reason: New}}
  - {tool: set_task_handoff, args: {task_id: $task, status: PASS, summary: New}}
  - {tool: add_dependency, args: {task_id: $task, depends_on_task_id: $other}}
