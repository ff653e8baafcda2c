# For PyPI's mcp-server-git.
#
# The server's commit takes whatever is staged, and it has no tool that takes a commit back.
# So `git_commit` lists all that it would take, and `commit_files` starts from a clean index.
# Only a checkout changes the work tree, so only its `touches` can name the repository's folder.
version: 1

scopedBy: []  # No variable tells this server where its data is.

rules:
  - tools: [self.git_status, self.git_diff*, self.git_log, self.git_show, self.git_branch]
    risk: read
  - tools: [self.git_add, self.git_commit, self.git_create_branch, self.git_checkout, self.git_reset]
    risk: reversible

tools:
  # Plans read the status and never a diff: the server stops answering if a diff is not UTF-8.
  self.git_commit:
    plan: &index
      - &status
        id: status
        call: self.git_status
        with: &repo {repo_path: "${{ args.repo_path }}"}
      # In any other format, a full index would look like an empty one.
      - &legible
        require: >-
          status.text.matches(r'^.*\n(On branch|HEAD detached|Not currently on|(interactive )?rebase in progress)')
          && !status.text.contains('\x1b')
        message: >-
          Cannot tell what is staged, as `git status` is not in its default format. In this repository, set
          status.short and status.displayCommentPrefix to false, and color.status to auto.
      # A file from `git add -N` is listed as unstaged and new, but the server would commit it.
      - &staged
        id: staged
        value: >-
          ${{ regex.extract(status.text, r'(?m)^Changes to be committed:((?:\n.+)+)')
                .optMap(section, regex.extractAll(section, r'\n\t(.+)')).orValue([])
            + regex.extract(status.text, r'(?m)^Changes not staged for commit:((?:\n.+)+)')
                .optMap(section, regex.extractAll(section, r'\n\t(new file:.+)')).orValue([]) }}
    touches:
      - &touched index:${{ cleanPath(args.repo_path) }}
      - branch:${{ cleanPath(args.repo_path) }}:${{ regex.extract(status.text, r'\nOn branch (.+)').orValue('HEAD') }}
    impact:
      head: ${{ status.text.split('\n')[1] }}
      commits: ${{ staged }}
    # The status names a file in the same way whatever is in it.
    pin: ["${{ status.text.split('\\n')[1] }}", "${{ staged }}", "${{ gitStamp(status.text, args.repo_path, []) }}"]

  self.git_reset:
    plan: *index
    touches: *touched
    # What was staged and then edited again exists nowhere but in the index, and neither does a conflict.
    destructiveWhen: staged != [] || status.text.matches('(?m)^Unmerged paths:')
    impact: {unstages: "${{ staged }}"}

  self.git_add:
    plan:
      - *status
      - *legible
      - *staged
      - id: adds
        value: ${{ gitAdds(status.text, args.repo_path, args.files) }}
    touches: *touched
    destructiveWhen: adds.replaces != []
    impact: "${{ {'stages': adds.stages, ?'losesStagedVersionOf': optional.ofNonZeroValue(adds.replaces)} }}"
    pin: ["${{ adds }}", "${{ gitStamp(status.text, args.repo_path, args.files) }}"]
    # An add that fails may still stage files. Reading these back shows that.
    changes: >-
      ${{ args.files == [':(exclude)*'] ? null : {
            'resource': 'index' + cleanPath('/' + args.repo_path),
            'before': {'staged': staged, 'editedSinceStaged': adds.replaces},
            'after': {'editedSinceStaged': [], 'staged': added == null ? '(known after apply)'
              : regex.extract(added.text, r'(?m)^Changes to be committed:((?:\n.+)+)')
                  .optMap(section, regex.extractAll(section, r'\n\t(.+)')).orValue([])}} }}
    after: &added {<<: *status, id: added}
    # The server can only unstage everything.
    undo:
      - require: staged == []
        message: Other changes were staged already, and would be unstaged too.
      - require: "!status.text.matches('(?m)^Unmerged paths:')"
        message: Unstaging cannot bring a conflict back.
      - require: "!status.text.matches('(?m)^No commits yet$')"
        message: The server cannot unstage before the first commit.
      - {<<: *status, id: now}
      - require: now.text == added.text
        message: The status of the repository has changed since.
      - &reset
        call: self.git_reset
        with: *repo
        idempotent: true

  self.git_create_branch:
    touches: branch:${{ cleanPath(args.repo_path) }}:${{ args.branch_name }}
    leaves: The branch ${{ args.branch_name }}.

  self.git_checkout:
    plan:
      - &branches
        id: branches
        call: self.git_branch
        with: {repo_path: "${{ args.repo_path }}", branch_type: local}
      - id: current
        value: ${{ regex.extract(branches.text, r'(?m)^\* (\S+)$').orValue('') }}
      - id: known
        value: ${{ current != '' && branches.text.split('\n').exists(line, line.substring(2) == args.branch_name) }}
      # Two branches that hold each other's tips are at one commit, and a move between them changes no file.
      - &ahead
        id: ahead
        when: known
        call: self.git_branch
        with: {repo_path: "${{ args.repo_path }}", branch_type: local, contains: "refs/heads/${{ current }}"}
      - &behind
        id: behind
        when: known
        call: self.git_branch
        with: {repo_path: "${{ args.repo_path }}", branch_type: local, contains: "refs/heads/${{ args.branch_name }}"}
      - id: level
        value: >-
          ${{ known && ahead.text.split('\n').exists(line, line.substring(2) == args.branch_name)
            && behind.text.split('\n').exists(line, line.substring(2) == current) }}
      # Git overwrites an ignored file without a word, and no undo brings it back.
      - id: overwrites
        value: "${{ known && !level ? gitOverwrites(args.repo_path, args.branch_name) : [] }}"
    touches: ["${{ level ? '' : cleanPath(args.repo_path) }}", *touched]
    # Commits made on a detached HEAD belong to no branch, and are left behind by the next checkout.
    destructiveWhen: "!known || overwrites != []"
    impact:
      from: "${{ current == '' ? 'no branch' : current }}"
      to: ${{ args.branch_name }}
      overwrites: "${{ known && overwrites != null ? overwrites : 'any ignored file that it has a version of' }}"
    leaves: >-
      ${{ known && overwrites == [] ? '' : known && overwrites != null
        ? 'It overwrote ' + overwrites.join(', ') + ', of which git has no copy.' : 'Any ignored file that it overwrote.' }}
    undo:
      - require: current != ''
        message: There is no branch to go back to.
      - {<<: *branches, id: now}
      - require: ('* ' + args.branch_name) in now.text.split('\n')
        message: HEAD is not on the branch ${{ args.branch_name }}.
      # The checkout passed its gate as one that changes no file, so its undo may not change any.
      - {<<: *ahead, id: stillAhead, when: level}
      - {<<: *behind, id: stillBehind, when: level}
      - when: level
        require: >-
          stillAhead.text.split('\n').exists(line, line.substring(2) == args.branch_name)
          && stillBehind.text.split('\n').exists(line, line.substring(2) == current)
        message: One of the branches has moved since. Check out ${{ current }} to go back.
      # It names `now` so that it is worked out at the undo, and not at the checkout.
      - require: level || (now.text != '' && gitOverwrites(args.repo_path, current) in [[], null])
        message: Going back to ${{ current }} would overwrite files of which git has no copy.
      - call: self.git_checkout
        with: {repo_path: "${{ args.repo_path }}", branch_name: "${{ current }}"}

intents:
  commit_files:
    description: Stage these files and commit them, and nothing else. If that fails, nothing stays staged.
    input:
      type: object
      properties:
        repo_path: {type: string}
        files: {type: array, items: {type: string, minLength: 1}, minItems: 1}
        message: {type: string, minLength: 1}
      required: [repo_path, files, message]
      additionalProperties: false
    plan:
      - *status
      - *legible
      - *staged
      - require: staged == []
        message: Other changes are staged, and would be swept into this commit. Commit or unstage them first.
      - require: "!status.text.matches('(?m)^(Unmerged paths:|All conflicts fixed)')"
        message: A merge is in progress, and this commit would conclude it.
      - &head
        id: head
        call: self.git_log
        with: {repo_path: "${{ args.repo_path }}", max_count: 1}
        allowError: does not exist  # No commit yet.
      # To git, `[id].tsx` would be a pattern.
      - id: literal
        forEach: args.files
        value: ":(literal)${{ item }}"
    apply:
      # A `git_add` that fails may still stage files, and a write that failed is not undone.
      # This one stages nothing, so that there is an earlier write whose undo cleans up.
      - call: self.git_add
        with: {repo_path: "${{ args.repo_path }}", files: [":(exclude)*"]}
        show: Unstage everything again if a later step fails.
        undo: &unstage
          - {<<: *head, id: now}
          - require: now.text == head.text
            message: The commit was made, although the server reported an error.
          - {<<: *status, id: left}
          - {<<: *reset, when: "left.text.contains('Changes to be committed:')"}
      - call: self.git_add
        with: {repo_path: "${{ args.repo_path }}", files: "${{ literal }}"}
        show:
          stage: ${{ args.files }}
          selects: ${{ gitAdds(status.text, args.repo_path, literal).stages }}
        after: *added
        undo: *unstage
      - id: commit
        call: self.git_commit
        with: {repo_path: "${{ args.repo_path }}", message: "${{ args.message }}"}
        show: {commit: "${{ args.message }}"}
    impact: ${{ status.text }}
    pin: ["${{ status.text }}", "${{ gitStamp(status.text, args.repo_path, literal) }}"]
    returns: ${{ commit.text }}
