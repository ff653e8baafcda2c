"""Checkpoints: a project's files and git state, recorded around a call so that the call can be taken back.

A *project* is a folder, with or without a repository. A *checkpoint* is its state at one moment, as a tree of
*entries*. A *span* is the two checkpoints around one call. An *item* is what changes and is taken back as one: a file,
a folder, a ref, an entry of the index, or one of git's own files. Start at `store.py`.
"""
