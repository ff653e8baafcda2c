"""What a shell command would do, told without running it.

`rating.rate` is the way in. `syntax` parses, `script` walks the tree with a shell's `state`, and `words` expands each
word as far as its value is known. `commands` looks each command up among the `programs`, which are data, or else asks
`guess`. `files` judges each path against what a checkpoint of the project holds. All report to one `Findings`.
"""
