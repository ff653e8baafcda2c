# Version control. A checkpoint holds the project's refs, index, stash and files, so most of git can be taken back.
# `edits: ./` makes a command destructive in any other repository.

git:
  options: -C -c --git-dir --work-tree --output --namespace
  rules:
    - {chdir: -C --work-tree --git-dir, overwrites: --output}
    - reversible: push -n|--dry-run
    - destructive: [push -f|--force*|--mirror, push ... +*]
      reason: can drop commits from the remote
    - destructive: [push -d|--delete|--prune, "push ... :?*"]
      reason: deletes from the remote
    - {read: clean -n|--dry-run, options: -e}
    - {destructive: clean -x|-X $, options: -e, reason: "deletes ignored files, which no checkpoint holds"}
    - {destructive: clean -*f*f*, reason: deletes nested repositories}
    - {reversible: clean -x|-X, options: -e, deletes: all}
    # An earlier command may have changed the rules that it goes by.
    - {reversible: clean, options: -e, deletes: all/|./, ignored: true}
    - destructive: [reflog expire|delete|drop, gc --prune=now|all, prune, filter-branch|filter-repo, lfs prune]
      reason: drops history that no checkpoint holds
    - {destructive: submodule deinit -f|--force|--all, reason: drops the changes in a nested repository}
    - {reversible: submodule foreach, script: rest, where: remote}
    - {reversible: submodule deinit, deletes: all}
    - {reversible: submodule update -f|--force, edits: ./}
    # A worktree also goes by the end of its path.
    - destructive: worktree remove ... [!/]*
      reason: deletes the worktree's ignored files too, which no checkpoint holds
    - {reversible: worktree remove, deletes: all}
    # Git takes an ignored file for expendable when a commit has one of that name.
    - match:
        - checkout !-b
        - checkout -b * *
        - switch *
        - merge|pull|rebase|cherry-pick|revert|am|bisect|read-tree|checkout-index|sparse-checkout
        - reset --hard|--merge|--keep
        - restore -s|--source
        - stash pop|apply|branch
        - stash -a|--all
      ignored: true
    - {reversible: bisect run, runs: 1}
    - {reversible: rebase -x|--exec, options: -x --exec, script: -x --exec}
    - {reversible: [rm --cached, restore --staged|-S !--worktree|-W]}
    - {reversible: rm, deletes: all/}
    - {reversible: restore, options: -s --source, edits: all/}
    - reversible: checkout -b|--orphan|-t|--track !-f|--force
    - reversible:
        - reset --hard|--merge
        - checkout -f|--force|-B|--ours|--theirs
        - checkout ... .|*.*[a-z]|*/
        - checkout * *
        - switch -f|--force|--discard-changes
        - stash drop|clear
        - branch -D|-M|-f|--force
        - tag -d|--delete
        - update-ref|read-tree|checkout-index
      edits: ./
    - {reversible: clone, options: -b --branch --depth, adds: 2}
    - reversible: [-c=*pager*|*external*|*fsmonitor*|*command*|alias.*, grep -O|--open-files-in-pager, --ext-diff]
    - {read: rev-parse --show-toplevel, prints: root}
    - {read: [rev-parse --short|--abbrev-ref, branch --show-current], prints: name}
    - {read: [ls-files !-i|--ignored, diff --name-only, grep -l], prints: ./}
    - read:
        - status|log|diff|show|blame|annotate|grep|shortlog|describe|whatchanged|cherry|range-diff|help|version|var
        - rev-parse|rev-list|ls-files|ls-tree|ls-remote|cat-file|merge-base|name-rev|for-each-ref|show-ref|show-branch
        - check-ignore|check-attr|count-objects|diff-tree|diff-index|diff-files|verify-*|reflog
        - fsck !--lost-found
        - branch $ !-u|-c|-C|-m|--set-upstream*|--unset-upstream|--edit-description
        - branch|tag -l|--list|--contains|--merged|--no-merged|--points-at !-d|--delete
        - tag|remote|submodule $
        - remote show|get-url
        - stash|worktree|notes list|show
        - submodule|lfs status|summary|ls-files
        - config --get*|-l|--list
        - config get|list
        - config *.* $ !--unset*|--remove-section|-e|--edit
        - symbolic-ref HEAD $ !-d|--delete
        - apply --check|--stat !--apply
    - reversible:
        - add|commit|checkout|switch|branch|tag|merge|rebase|reset|revert|cherry-pick|stash|pull|fetch|push|init|mv
        - remote|config|apply|am|bisect|worktree|submodule|notes|gc|lfs|sparse-checkout|archive|format-patch|bundle
        - rerere
git-filter-repo bfg: {rules: [{destructive: ..., reason: drops history that no checkpoint holds}]}
gh glab:
  options: -R -X -t -b -f -F -H -q --repo --method --title --body --jq --json --field --raw-field --label
  rules:
    - {destructive: [api -X|--method=DELETE, api graphql -f|-F=~mutation.*\bdelete], reason: deletes through the API}
    - {destructive: release create|upload !--draft|-d, reason: publishes a release}
    - {match: [pr|mr checkout|merge, repo sync], ignored: true}
    - {destructive: ["* delete*|remove", pr|mr merge|close -d|--delete-branch|--remove-source-branch], reason: deletes from the remote}
    - {destructive: [repo archive|transfer, repo sync --force, repo edit --visibility]}
    - reversible: [api -X|--method=POST|PUT|PATCH, api -f|-F|--field|--raw-field|--input !-X|--method=GET]
    - read: [api|status|search|version, "* list|ls|view|status|diff|checks|watch|get"]
    - reversible: pr|mr|issue|repo|auth|run|gist|label|release|browse|config|extension|alias
hg sl svn:
  options: -m
  rules:
    - read: status|st|log|diff|info|blame|annotate|cat|ls|list|summary
    - destructive: [strip|rollback, push -f|--force, "delete|del|rm|remove *://*"]
    - {reversible: [revert|purge, update|up -C|--clean], edits: ./}
    - reversible: remove|rm|delete|forget|commit|ci|add
