# For npm's @modelcontextprotocol/server-filesystem.
#
# A write shows its diff and keeps the old text, so that it can be undone.
# Where the old text cannot be kept exactly, the write waits for a person.
# So does any change to the settings of Git or of a client.
version: 1

scopedBy: []  # No variable tells this server where its data is.

vars:
  protected: []              # Absolute paths of folders and files that nothing may change.
  maxSnapshotBytes: 1000000  # A larger file is not kept.
  maxCompareBytes: 4000000   # A larger file is compared by its size and times, as one answer could not hold it.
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
    plan:
      - &path {id: path, value: "${{ args.path }}"}
      - &info
        id: info
        call: self.get_file_info
        with: {path: "${{ path }}"}
        allowError: ^ENOENT
      - &folder
        id: folder
        value: "${{ info.ok && info.text.contains('isDirectory: true') }}"
      - &regular
        require: "!info.ok || info.text.contains('isFile: true')"
        message: ${{ args.path }} is not a regular file.
      # The server follows symlinks, and says where they led only in the error of a call that fails.
      - &listing
        id: listing
        when: info.ok
        call: self.list_directory
        with: {path: "${{ folder ? path + '/.cutonce-absent' : path }}"}
        allowError: ^(ENOTDIR|ENOENT)
      - &real
        id: real
        value: >-
          ${{ regex.extract(info.ok ? listing.text : info.text, "(?s)^E[^']*, (?:stat|scandir) '(.*)"
                + (folder ? r"..cutonce-absent'$" : "'$")).orValue(path) }}
      # `deny` sees only the text of a path. A symlink may be on the way to it, or on the way to a protected one.
      - &probes
        id: probes
        forEach: vars.protected.map(kept, [kept, kept + '/.cutonce-absent']).flatten()
        call: self.list_directory
        with: {path: "${{ item }}"}
        allowError: ^(ENOTDIR|ENOENT|Access denied|Parent directory)
      - &guarded
        id: guarded
        value: >-
          ${{ vars.protected + probes.filter(probe, !probe.ok).map(probe,
                regex.extractAll(probe.text, r"(?s)^E[^']*, scandir '(.*?)(?:/[.]cutonce-absent)?'$")).flatten() }}
      - &unprotected
        require: "!guarded.exists(kept, under(real, kept))"
        message: This path leads to a protected one.
        deny: true
      - &settings
        id: settings
        value: ${{ settingsAmong([path, real]) != [] }}
      - &length
        id: length
        value: "${{ int(regex.extract(info.text, '^size: ([0-9]+)').orValue('0')) }}"
      - &before
        id: before
        when: info.ok && length <= vars.maxSnapshotBytes
        call: self.read_text_file
        with: {path: "${{ args.path }}"}
      # The server reads each byte that is not UTF-8 as U+FFFD, and would write that back.
      - &loss
        id: loss
        value: >-
          ${{ !info.ok ? (size(bytes(real)) > 4000 ? 'its path is too long to move it aside' : '')
            : before == null ? 'it is too large to keep'
            : before.text.contains('\uFFFD') ? 'it is not UTF-8' : '' }}
      # With no diff to go stale, something else must tell that the file has changed.
      - &raw
        id: raw
        when: info.ok && loss != '' && length <= vars.maxCompareBytes
        call: self.read_media_file
        with: {path: "${{ args.path }}"}
        allowError: .  # Older servers fail on a file that is neither image nor sound.
      - &version
        id: version
        value: >-
          ${{ loss == '' ? ''
            : raw == null || !raw.ok || raw.data == null ? regex.replace(info.text, 'accessed:.*', '')
            : cel.bind(block, raw.data.content[0], sha256(has(block.data) ? block.data : block.resource.blob)) }}
      # The undo reads the new text back if an answer can hold it. JSON takes up to six bytes for a control character.
      - id: readable
        value: >-
          ${{ size(bytes(args.content)) <= vars.maxCompareBytes && size(bytes(
                regex.replace(args.content, r'[\x00-\x08\x0b\x0c\x0e-\x1f\x{10fffe}]', '......')
              )) <= vars.maxCompareBytes }}
      # The server cannot delete, so the undo renames a new file. A name has room for 255 bytes.
      - &aside
        id: aside
        value: >-
          ${{ cel.bind(name, regex.extract(real, r'[^/\\]*$').value(), size(bytes(name)) <= 200 ? real
                : real.substring(0, size(real) - size(name) + 40) + '-' + sha256(name).substring(0, 16)) }}
    touches: real
    destructiveWhen: loss != '' || settings
    impact: >-
      ${{ (settings ? 'This changes the settings of Git or of a client: ' + real + '\n' : '')
        + (loss == '' ? diff(info.ok ? before.text : '', args.content)
          : info.ok ? 'Replaces a file of %d bytes for good: %s.'.format([length, loss])
          : 'Makes a file for good: ' + loss + '.') }}
    pin: ["${{ real }}", "${{ version }}", "${{ before == null ? null : sha256(before.text) }}"]
    changes:
      resource: file${{ real }}
      before: &old "${{ !info.ok ? null : loss == '' ? {'text': before.text} : {'bytes': length} }}"
      after: {text: "${{ args.content }}"}
    after: &written
      id: written
      when: "!readable"
      call: self.get_file_info
      with: {path: "${{ args.path }}"}
    undo:
      - &kept
        require: loss == ''
        message: "The old contents of ${{ args.path }} are gone: ${{ loss }}."
      - &look
        id: now
        when: readable
        call: self.read_text_file
        with: {path: "${{ args.path }}"}
        allowError: ^ENOENT
      - when: readable
        require: now.ok && now.text == args.content
        message: &changed ${{ args.path }} has changed since. Undoing the write would lose that change.
      - &glance {<<: *written, id: latest, allowError: ^ENOENT}
      - &untouched
        when: "!readable"
        require: regex.replace(latest.text, 'accessed:.*', '') == regex.replace(written.text, 'accessed:.*', '')
        message: *changed
      - &restore
        when: info.ok
        call: self.write_file
        with: {path: "${{ args.path }}", content: "${{ before.text }}"}
        idempotent: true
      - when: "!info.ok"
        call: self.move_file
        with: {source: "${{ args.path }}", destination: "${{ aside }}.undone-${{ planId }}"}
    leaves: "${{ info.ok ? '' : 'The new file ' + args.path + ', renamed to end in .undone-<plan id>.' }}"

  self.edit_file:
    plan:
      - *path
      - *info
      - *folder
      - *regular
      - *listing
      - *real
      - *probes
      - *guarded
      - *unprotected
      - *settings
      - *length
      - *before
      - *loss
      - *raw
      - *version
      - id: readable
        value: >-
          ${{ loss == '' && size(bytes(regex.replace((info.ok ? before.text : '') + pluck(args.edits, 'newText').join(),
                r'[\x00-\x08\x0b\x0c\x0e-\x1f\x{10fffe}]', '......'))) <= vars.maxCompareBytes }}
    nativeDryRun:
      with: {dryRun: true}
    touches: real
    destructiveWhen: loss != '' || settings
    # The server's diff leaves out what the edit does to the rest of the file.
    impact: >-
      ${{ (settings ? 'This changes the settings of Git or of a client: ' + real + '\n' : '') + preview.text
        + (loss != '' ? 'This cannot be undone, and corrupts any bytes that are not UTF-8: ' + loss + '.'
          : before.text.contains('\r\n') ? 'This also turns every CRLF in the file into LF.' : '') }}
    pin: ["${{ version }}", "${{ preview.text }}", "${{ loss == '' && before.text.contains('\\r\\n') }}"]
    changes:
      resource: file${{ real }}
      before: *old
      after: {text: "${{ edited == null ? '(known after apply)' : edited.text }}"}
    after:
      - *written
      - id: edited
        when: readable
        call: self.read_text_file
        with: {path: "${{ args.path }}"}
    undo:
      - *kept
      - *look
      - when: readable
        require: now.ok && now.text == edited.text
        message: *changed
      - *glance
      - *untouched
      - *restore

  self.move_file:
    plan:
      - {id: path, value: "${{ args.source }}"}
      - {id: info, call: self.get_file_info, with: {path: "${{ path }}"}}
      - *folder
      - id: taken
        call: self.get_file_info
        with: {path: "${{ args.destination }}"}
        allowError: ^ENOENT
      - require: "!taken.ok"
        message: ${{ args.destination }} already exists.
      # Given a symlink, the server moves its target.
      - *listing
      - require: "!folder || listing.text.matches(r'(?s)^ENOENT.*[.]cutonce-absent.$')"
        message: Cannot tell where ${{ path }} leads, as it holds `.cutonce-absent`.
      - *real
      - id: target
        value: ${{ regex.extract(taken.text, r"(?s)^E[^']*, stat '(.*)'$").orValue(args.destination) }}
      - *probes
      - *guarded
      - require: "!guarded.exists(kept, under(real, kept) || under(target, kept) || under(kept, real))"
        message: This move would change a protected path.
        deny: true
      # A folder takes along what is in it, and that may be settings before the move or only after it.
      - id: search
        when: folder
        call: self.search_files
        with:
          path: ${{ real }}
          pattern: "**/{.*,hooks,copilot,git,*.[jJ][sS][oO][nN],*.code-workspace}"
          excludePatterns: ["**/node_modules", "**/.git/*"]
      - id: inside
        value: "${{ search == null ? '' : '\\n' + search.text }}"
      - id: settings
        value: >-
          ${{ settingsAmong([args.source, args.destination, real, target]
                + (inside + inside.replace('\n' + real, '\n' + target)).split('\n')) }}
    touches: "[real, target]"
    destructiveWhen: settings != []
    impact: >-
      Moves ${{ real }} to ${{ args.destination }}.${{
        settings == [] ? '' : ' This changes the settings of Git or of a client: ' + settings[0] }}
    changes:
      resource: file${{ real }}
      before: {path: "${{ real }}"}
      after: {path: "${{ target }}"}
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
    plan:
      - *path
      - *info
      - *folder
      - *listing
      - *real
      - *probes
      - *guarded
      - *unprotected
      - *settings
      - *aside
      # The server also makes the missing folders above this one.
      - id: above
        when: "!info.ok"
        forEach: >-
          cel.bind(parts, real.split('/'),
            parts.transformList(i, part, i > 1, parts.slice(0, i).join('/')))
        call: self.get_file_info
        with: {path: "${{ item }}"}
        allowError: ^(ENOENT|Access denied)
      - id: parents
        value: "${{ info.ok ? [] : above.filter(each, each.text.startsWith('ENOENT')).map(each, each.item) }}"
    # A folder that exists is not changed, and neither is anything in it.
    touches: "info.ok ? 'folder:' + real : real"
    destructiveWhen: settings && !info.ok
    impact: "${{ settings && !info.ok ? 'This changes the settings of Git or of a client: ' + real : null }}"
    changes:
      resource: file${{ real }}
      before: "${{ info.ok ? {'folder': true} : null }}"
      after: {folder: true}
    # A folder that holds anything but what other undos have moved aside stays where it is.
    undo:
      - id: now
        when: "!info.ok"
        call: self.list_directory
        with: {path: "${{ real }}"}
        allowError: ^(ENOENT|ENOTDIR)
      - when: "!info.ok && now.ok && regex.replace(now.text, r'(?m)^.*[.]undone-[0-9a-f]{16,32}$', '').trim() == ''"
        call: self.move_file
        with: {source: "${{ real }}", destination: "${{ aside }}.undone-${{ planId }}"}
    leaves: >-
      ${{ info.ok ? '' : 'The folder ' + args.path + ', renamed to end in .undone-<plan id> if it is unused.'
        + (parents == [] ? '' : ' The new folders above it: ' + parents.join(', ') + '.') }}

  self.read_text_file: &reads
    plannedRead:
      plan: [*path, *info, *folder, *listing, *real]
      resource: file${{ real }}
      data: "${{ has(state.text) && !has(args.head) && !has(args.tail) ? {'content': state.text} : null }}"
      text: ${{ state.text }}
  self.read_file: *reads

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
          size(unique(args.moves, 'source')) == size(args.moves)
          && size(unique(args.moves, 'destination')) == size(args.moves)
        message: Two moves have the same source or the same destination.
      - id: parents
        forEach: args.moves
        value: ${{ regex.extract(item.destination, '(?s)^(.+)/[^/]').orValue('.') }}
      - id: folders
        value: ${{ unique(parents) }}
      - id: found
        forEach: folders
        call: self.get_file_info
        with: {path: "${{ item }}"}
        allowError: ^ENOENT
      - id: missing
        value: ${{ pluck(whereIn(zip(folders, pluck(found, 'ok')), ['right'], [false]), 'left') }}
      - id: above
        forEach: missing
        value: ${{ cel.bind(parts, item.split('/'), parts.transformList(i, part, parts.slice(0, i + 1).join('/'))) }}
      - forEach: intersect(pluck(args.moves, 'destination'), above.flatten())
        require: "false"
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
      - id: large
        forEach: infos
        value: "${{ int(regex.extract(item.text, '^size: ([0-9]+)').orValue('0')) > vars.maxSearchBytes }}"
      - id: huge
        value: ${{ pluck(whereIn(zip(paths, large), ['right'], [true]), 'left') }}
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
      - id: texts
        forEach: reads
        value: {text: "${{ item.text }}", ok: "${{ item.ok }}"}
      - id: edits
        forEach: zip(paths, texts)
        value: >-
          ${{ cel.bind(text, item.right.text,
                cel.bind(pair, text.matches(r'\r\n') && !text.matches(r'(^|[^\r])\n') ? crlf : lf,
                  cel.bind(pieces, text.split(pair[0]),
                    item.right.ok && size(pieces) > 1 && pair[0] != pair[1]
                      ? [{'path': item.left, 'before': text, 'after': pieces.join(pair[1]), 'count': size(pieces) - 1}]
                      : []))) }}
      - id: files
        value: ${{ edits.flatten() }}
      - forEach: files
        require: "!item.before.contains('\\uFFFD') && size(bytes(item.before)) <= vars.maxSnapshotBytes"
        message: ${{ item.path }} is not UTF-8, or too large to put back. Leave it out with excludePatterns.
      - id: diffs
        forEach: files
        value:
          diff: >-
            ${{ (settingsAmong([item.path]) == [] ? '' : 'This changes the settings of Git or of a client.\n')
              + diff(item.before, item.after) }}
          path: ${{ item.path }}
    apply:
      - forEach: files
        call: self.write_file
        with: {path: "${{ item.path }}", content: "${{ item.after }}"}
        show: {path: "${{ item.path }}", replacements: "${{ item.count }}"}
    impact: ${{ diffs }}
