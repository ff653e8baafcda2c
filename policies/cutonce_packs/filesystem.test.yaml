# cutonce test policies/cutonce_packs/filesystem.test.yaml
policy:
  version: 1
  backends:
    fs: {command: unused, pack: filesystem, vars: {protected: [/srv/keep]}}

catalogs:
  fs:
    tools:
      - {name: read_text_file, inputSchema: &path {properties: {path: &text {type: string}}, required: [path]}}
      - {name: get_file_info, inputSchema: *path}
      - {name: list_directory, inputSchema: *path}
      - {name: directory_tree, inputSchema: *path}
      - {name: create_directory, inputSchema: *path}
      - {name: search_files, inputSchema: {properties: {path: *text, pattern: *text, excludePatterns: {type: array}}}}
      - {name: write_file, inputSchema: {properties: {path: *text, content: *text}}}
      - {name: edit_file, inputSchema: {properties: {path: *text, edits: {type: array}, dryRun: {type: boolean}}}}
      - {name: move_file, inputSchema: {properties: {source: *text, destination: *text}}}

mocks:
  - {tool: fs.get_file_info, args: {path: /srv/new}, error: "ENOENT: no such file"}
  - {tool: fs.get_file_info, text: "size: 4\nisFile: true"}
  - {tool: fs.read_text_file, args: {path: /srv/latin}, text: "old\uFFFD"}
  - {tool: fs.read_text_file, text: "old\n"}
  - {tool: fs.write_file, args: {path: /srv/locked}, error: "EACCES: permission denied"}
  - tool: fs.write_file
    text: written
    then: [{tool: fs.read_text_file, args: {path: /srv/a}, text: "new\n"}]

tests:
  - name: a write shows its diff, and its undo puts the old text back
    steps:
      - &write
        call: write_file
        args: {path: /srv/a, content: "new\n"}
        expect: {status: planned, impact: {contains: "-old\n+new\n"}}
        writes: []
      - approve: true
        writes: [{tool: fs.write_file, args: {path: /srv/a, content: "new\n"}}]
      - undo: true
        writes: [{tool: fs.write_file, args: {path: /srv/a, content: "old\n"}}]

  - name: an undo refuses if the file has changed since
    steps:
      - *write
      - approve: true
      - undo: true
        mocks: [{tool: fs.read_text_file, text: "newer\n"}]
        expect: {status: failed, reason: {contains: has changed since}}
        writes: []

  - name: a file that is not UTF-8 waits for a person
    steps:
      - call: write_file
        args: {path: /srv/latin, content: new}
        expect: {status: needs_approval, impact: {contains: not UTF-8}}
        writes: []

  - name: so does a write to a Git hook, even through a symlink
    mocks:
      - tool: fs.list_directory
        args: {path: /srv/link}
        error: "ENOTDIR: not a directory, scandir '/srv/.git/hooks/pre-commit'"
    steps:
      - {call: write_file, args: {path: /srv/link, content: new}, expect: {status: needs_approval}, writes: []}

  - name: a protected folder cannot be reached by way of another, or moved with its parent
    steps:
      - {call: write_file, args: {path: /srv/pub/../keep/a, content: new}, expect: {status: denied}}
      - {call: move_file, args: {source: /srv, destination: /old}, expect: {status: denied}}

  - name: a replacement that fails in one file is taken back in the others
    mocks:
      - {tool: fs.search_files, text: "/srv/a\n/srv/locked"}
    steps:
      - call: replace_text
        args: {path: /srv, pattern: "*", oldText: old, newText: new}
        expect: {status: planned, plan: [{path: /srv/a, replacements: 1}, {path: /srv/locked, replacements: 1}]}
      - approve: true
        expect: {status: rolled_back}
        writes:
          - {tool: fs.write_file, args: {path: /srv/a, content: "new\n"}}
          - {tool: fs.write_file, args: {path: /srv/locked, content: "new\n"}}
          - {tool: fs.write_file, args: {path: /srv/a, content: "old\n"}}

  - name: no file moves if one destination is taken
    mocks:
      - {tool: fs.list_directory, args: {path: /srv/a}, error: "ENOTDIR: not a directory, scandir '/srv/a'"}
    steps:
      - call: move_files
        args:
          moves: [{source: /srv/a, destination: /srv/new}, {source: /srv/b, destination: /srv/c}]
        expect: {status: failed, reason: /srv/c already exists.}
        writes: []
