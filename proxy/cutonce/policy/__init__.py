"""The policy file. `source` reads YAML with positions, `model` gives it a shape, `checks` finds what is
wrong across entries, and `loading` runs the three. `expressions` is the only module that knows CEL."""
