# For npm's @modelcontextprotocol/server-filesystem.
#
# A write shows its diff and keeps the old text, so that it can be undone.
# Where the old text cannot be kept exactly, the write waits for a person.
version: 1

scopedBy: []  # No variable tells this server where its data is.

vars:
  protected: []              # Absolute paths of folders and files that nothing may change.
  maxSnapshotBytes: 1000000  # A larger file is not kept.
  maxSearchBytes: 2000000    # The largest file that `replace_text` may search.
  maxFiles: 500              # The most that one `replace_text` may search.

rules:
  - tools: [self.read_*, self.list_*, self.directory_tree, self.search_files, self.get_file_info]
    risk: read
  - tools: [self.write_file, self.edit_file, self.move_file, self.create_directory]
    risk: reversible

deny:
  - tools: [self.write_file, self.edit_file, self.create_directory]
    when: vars.protected.exists(kept, under(args.path, kept))
    reason: This path is protected.
  - tools: self.move_file
    when: >-
      vars.protected.exists(kept,
        under(args.source, kept) || under(args.destination, kept) || under(kept, args.source))
    reason: This move would change a protected path.

tools:
  self.write_file:
    plan: &snapshot
      - id: info
        call: self.get_file_info
        with: {path: "${{ args.path }}"}
        allowError: ^ENOENT
      - require: "!info.ok || info.text.contains('isFile: true')"
        message: ${{ args.path }} is not a regular file.
      - id: length
        value: "${{ int(regex.extract(info.text, '^size: ([0-9]+)').orValue('0')) }}"
      - id: before
        when: info.ok && length <= vars.maxSnapshotBytes
        call: self.read_text_file
        with: {path: "${{ args.path }}"}
      # The server reads each byte that is not UTF-8 as U+FFFD, and would write that back.
      - id: loss
        value: >-
          ${{ !info.ok ? ''
            : before == null ? 'it is too large to keep'
            : before.text.contains('\uFFFD') ? 'it is not UTF-8' : '' }}
    destructiveWhen: loss != ''
    impact: >-
      ${{ loss == '' ? diff(info.ok ? before.text : '', args.content)
        : 'Replaces a file of %d bytes for good: %s.'.format([length, loss]) }}
    undo:
      - &kept
        require: loss == ''
        message: "The old contents of ${{ args.path }} are gone: ${{ loss }}."
      - &look
        id: now
        call: self.read_text_file
        with: {path: "${{ args.path }}"}
        allowError: ^ENOENT
      - require: now.ok && now.text == args.content
        message: &changed ${{ args.path }} has changed since. Undoing the write would lose that change.
      - &restore
        when: info.ok
        call: self.write_file
        with: {path: "${{ args.path }}", content: "${{ before.text }}"}
        idempotent: true
      # The server cannot delete.
      - when: "!info.ok"
        call: self.move_file
        with: {source: "${{ args.path }}", destination: "${{ args.path }}.undone-${{ planId }}"}
    leaves: "${{ info.ok ? '' : 'The new file ' + args.path + ', renamed to end in .undone-<plan id>.' }}"

  self.edit_file:
    plan: *snapshot
    nativeDryRun:
      with: {dryRun: true}
    destructiveWhen: loss != ''
    # The server's diff leaves out what the edit does to the rest of the file.
    impact: >-
      ${{ preview.text
        + (loss != '' ? 'This cannot be undone, and corrupts any bytes that are not UTF-8: ' + loss + '.'
          : before.text.contains('\r\n') ? 'This also turns every CRLF in the file into LF.' : '') }}
    after:
      id: edited
      when: loss == ''
      call: self.read_text_file
      with: {path: "${{ args.path }}"}
    undo:
      - *kept
      - *look
      - require: now.ok && now.text == edited.text
        message: *changed
      - *restore

  self.move_file:
    plan:
      - id: info
        call: self.get_file_info
        with: {path: "${{ args.source }}"}
      - id: taken
        call: self.get_file_info
        with: {path: "${{ args.destination }}"}
        allowError: ^ENOENT
      - require: "!taken.ok"
        message: ${{ args.destination }} already exists.
      # Given a symlink, the server moves its target. It names the target only in the error of a failed listing.
      - id: listing
        call: self.list_directory
        with: {path: "${{ args.source + (info.text.contains('isDirectory: true') ? '/.cutonce' : '') }}"}
        allowError: ^(ENOTDIR|ENOENT)
      - id: real
        value: ${{ regex.extract(listing.text, r"(?s)scandir '(.*?)(?:/\.cutonce)?'$").orValue(args.source) }}
    impact: Moves ${{ real }} to ${{ args.destination }}.
    undo:
      - id: now
        call: self.get_file_info
        with: {path: "${{ real }}"}
        allowError: ^ENOENT
      - require: "!now.ok"
        message: Something else is at ${{ real }} now.
      - id: moved
        call: self.get_file_info
        with: {path: "${{ args.destination }}"}
        allowError: ^ENOENT
      - require: moved.ok
        message: ${{ args.destination }} is gone.
      - call: self.move_file
        with: {source: "${{ args.destination }}", destination: "${{ real }}"}

  self.create_directory:
    leaves: The folder ${{ args.path }}.

intents:
  move_files:
    description: >-
      Move or rename several files or folders, all or nothing. Missing folders are created.
      Every source must exist and every destination must be free before the first move.
    input:
      type: object
      properties:
        moves:
          type: array
          items:
            type: object
            properties:
              source: {type: string}
              destination: {type: string}
            required: [source, destination]
      required: [moves]
      additionalProperties: false
    plan:
      - require: >-
          size(args.moves.map(move, move.source).distinct()) == size(args.moves)
          && size(args.moves.map(move, move.destination).distinct()) == size(args.moves)
        message: Two moves have the same source or the same destination.
      - id: folders
        value: ${{ args.moves.map(move, regex.extract(move.destination, '(?s)^(.+)/[^/]').orValue('.')).distinct() }}
      - id: found
        forEach: folders
        call: self.get_file_info
        with: {path: "${{ item }}"}
        allowError: ^ENOENT
      - id: missing
        value: ${{ folders.transformList(i, folder, !found[i].ok, folder) }}
      - forEach: missing
        require: "!args.moves.exists(move, (item + '/').startsWith(move.destination + '/'))"
        message: ${{ item }} comes from one move and takes another. Make the moves in two calls.
    apply:
      - forEach: missing
        call: self.create_directory
        with: {path: "${{ item }}"}
        show: {create: "${{ item }}"}
      - forEach: args.moves
        call: self.move_file
        with: {source: "${{ item.source }}", destination: "${{ item.destination }}"}
        show: {from: "${{ item.source }}", to: "${{ item.destination }}"}

  replace_text:
    description: Replace every occurrence of a text in the files under a folder, all or nothing.
    input:
      type: object
      properties:
        path: {type: string, description: The folder to search.}
        pattern: {type: string, description: "A glob relative to the folder, such as **/*.md."}
        excludePatterns: {type: array, items: {type: string}, default: [], description: Globs to leave out.}
        oldText: {type: string, minLength: 1, description: "Exact text, not a regular expression."}
        newText: {type: string}
      required: [path, pattern, oldText, newText]
      additionalProperties: false
    plan:
      - id: search
        call: self.search_files
        with:
          path: ${{ args.path }}
          pattern: ${{ args.pattern }}
          excludePatterns: ${{ args.excludePatterns + ['**/.git'] }}
      - id: paths
        value: "${{ search.text == 'No matches found' ? [] : search.text.split('\\n') }}"
      - require: size(paths) <= vars.maxFiles
        message: The pattern matches ${{ size(paths) }} paths, and the limit is ${{ vars.maxFiles }}. Narrow it.
      - id: infos
        forEach: paths
        call: self.get_file_info
        with: {path: "${{ item }}"}
      - id: huge
        value: >-
          ${{ paths.transformList(i, path,
                int(regex.extract(infos[i].text, '^size: ([0-9]+)').orValue('0')) > vars.maxSearchBytes, path) }}
      - require: huge == []
        message: "Too large to search: ${{ huge.join(', ') }}. Leave them out with excludePatterns."
      - id: reads
        forEach: paths
        call: self.read_text_file
        with: {path: "${{ item }}"}
        allowError: ^EISDIR
      # Agents write LF. In a file whose lines all end in CRLF, both texts are taken to end theirs that way too.
      - id: lf
        value: ${{ [args.oldText, args.newText] }}
      - id: crlf
        value: ${{ lf.map(text, regex.replace(text, r'\r?\n', '\r\n')) }}
      - id: files
        value: >-
          ${{ reads.transformList(i, read, read.ok, cel.bind(
                texts, read.text.contains('\r\n') && !read.text.matches(r'(^|[^\r])\n') ? crlf : lf,
                {'path': paths[i], 'before': read.text, 'after': read.text.replace(texts[0], texts[1]), 'old': texts[0]}
              )).filter(file, file.after != file.before) }}
      - forEach: files
        require: "!item.before.contains('\\uFFFD') && size(bytes(item.before)) <= vars.maxSnapshotBytes"
        message: ${{ item.path }} is not UTF-8, or too large to put back. Leave it out with excludePatterns.
    apply:
      - forEach: files
        call: self.write_file
        with: {path: "${{ item.path }}", content: "${{ item.after }}"}
        show:
          path: ${{ item.path }}
          replacements: ${{ size(item.before.split(item.old)) - 1 }}
    impact: "${{ files.map(file, {'path': file.path, 'diff': diff(file.before, file.after)}) }}"
