"""Bash itself says what is a command and what is text. `wipe-mark` is a stub whose name is a sign of harm."""

import os
import shlex
import subprocess
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

RUNS = [
    *("cat <<A{n} <<-B{n} 2>&1 | tail -1; true\n'\nA{n}\n\t\"\n\tB{n}\n{}", "echo $((1<<2)) '<<a' a$|cat\n{}"),
    *("echo \"$(cat <<'E{n}'\nit's )\nE{n}\n)\" # <<a\n{}", 'echo "a$" "$ " $#; {}'),
    *("true && {}", "false || {}", "ls\n{}", "ls | cat | cat\n{}\ntrue 2>&1", "(\n{}\n)", "{{ {}\n}} > /dev/null"),
    *("echo $(\n{}\n)", 'echo "a $(\n{}\n) b"', "x=$(\n{}\n) true", "cat <(\n{}\n)", "echo ${{nothing:-$(\n{}\n)}}"),
    *("if true; then {}\nfi", "for i in 1; do {}\ndone", "case a in a) {}\n;; esac", "f{n}() {{ {}\n}}; f{n}"),
    *(
        "[[ -n $(\n{}\n) ]]",
        "cat <<E{n}\n  $(\n{}\n)\nE{n}",
        "bash <<'E{n}'\n{}\nE{n}",
        "cat <<'E{n}' | bash\n{}\nE{n}",
    ),
    *("bash -c {q}", "eval {q}", "echo {q} | bash", "bash <<< {q}", "echo a | xargs bash -c {q}", 'c={q}; eval "$c"'),
    *("env A=1 timeout 5 bash -c {q}", "find . -maxdepth 0 -exec bash -c {q} \\;", "echo {q} > s{n}.sh; bash s{n}.sh"),
    *("echo a # b\n{}", "ls > /dev/null -l; {}", "a=($(\n{}\n))", "export a=$(\n{}\n)", "cat <<< $(\n{}\n)"),
]
TEXTS = ["echo {q}", "grep -c -e {q} /dev/null", "cat <<'T'\n{}\nT", "x={q}", "echo {q} | cat > notes.txt"]


def test_it_holds_just_what_bash_runs(rated, project, tmp_path):
    mark, stub = tmp_path / "mark", tmp_path / "bin/wipe-mark"
    stub.parent.mkdir()
    stub.write_text(f"#!/bin/sh\n: > {mark}\n")
    stub.chmod(0o755)

    @settings(max_examples=200)
    @given(st.lists(st.sampled_from(RUNS), max_size=3), st.none() | st.sampled_from(TEXTS), st.sampled_from(["", "\\"]))
    def check(forms, text, escape):
        command = escape + "wipe-mark"
        for number, form in enumerate([*forms, text] if text else forms):
            command = form.format(command, q=shlex.quote(command), n=number)
        Path(mark).unlink(missing_ok=True)
        environment = {"PATH": f"{stub.parent}:{os.defpath}"}
        subprocess.run(["bash", "-c", command], cwd=project.root, env=environment, capture_output=True, input=b"")
        assert (rated(command).risk == "destructive") == mark.exists() == (not text), command

    check()
