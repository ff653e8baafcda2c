import json
import os
import stat
import subprocess

from cutonce.hooks import setup
from cutonce.hooks.command import NAMES
from cutonce_adapters.hooks.clients import CLIENTS
from tests.support.processes import cutonce


def test_the_command_knows_every_client():
    assert tuple(CLIENTS) == NAMES


async def test_install_check_and_uninstall(home, write_policy):
    (real := home / "dotfiles.json").write_bytes(mine := b'\xef\xbb\xbf{\r\n\t"model": "caf\xc3\xa9"\r\n}')
    real.chmod(0o640)
    (home / ".claude").mkdir()
    (home / ".claude/settings.json").symlink_to(real)
    assert "No hooks are installed" in (await cutonce("hook", "check")).stderr

    policy = write_policy("version: 1")
    assert "Claude Code is guarded" in (await cutonce("hook", "install", "claude", "-c", policy.name)).stdout
    assert str(policy) in real.read_text()
    done = await cutonce("hook", "check")
    assert (done.returncode, done.stdout) == (0, "claude: The hook answers.\n")
    policy.unlink()
    done = await cutonce("hook", "check")
    assert (done.returncode, str(policy) in done.stdout) == (1, True)

    assert "Removed" in (await cutonce("hook", "uninstall", "claude")).stdout
    assert (real.read_bytes(), stat.S_IMODE(real.stat().st_mode)) == (mine, 0o640)
    assert (home / ".claude/settings.json").is_symlink()


async def test_bad_settings_or_a_bad_policy_change_nothing(home, write_policy):
    done = await cutonce("hook", "install", "claude", "-c", write_policy("version: 2"))
    assert (done.returncode, list(home.iterdir())) == (2, [])
    (home / ".gemini").mkdir()
    (path := home / ".gemini/settings.json").write_text(broken := '{\n"a": 1\n"b": 2}')
    done = await cutonce("hook", "install", "gemini")
    assert (done.returncode, "line 3" in done.stderr, path.read_text()) == (2, True, broken)


def test_check_names_what_keeps_a_client_from_running_its_hooks(home):
    for name in NAMES:
        setup.install(name, None)
    assert [name for name in NAMES if setup.check(name)] == ["codex", "gemini"]
    trust = '[hooks.state."{}:{}_tool_use:0:0"]\ntrusted_hash = "sha256:0"\n'
    config = "".join(trust.format(home / ".codex/hooks.json", each) for each in ("pre", "post"))
    (home / ".codex/config.toml").write_text(config)
    assert "Codex skips" in setup.check("codex")
    (trusted := home / ".gemini/trustedFolders.json").write_text(json.dumps({"/": "TRUST_FOLDER"}))
    assert setup.check("gemini") is None
    trusted.write_text(json.dumps({"/": "TRUST_FOLDER", os.getcwd(): "DO_NOT_TRUST"}))
    assert "not trusted" in setup.check("gemini")
    path = CLIENTS["gemini"].settings()
    path.write_text(json.dumps(json.loads(path.read_text()) | {"tools": {"sandbox": True}}))
    assert "sandbox" in setup.check("gemini")
    path.write_text(path.read_text().replace("^(?!mcp_)", "^(replace)$"))
    assert "miss some tools" in setup.check("gemini")
    path = CLIENTS["claude"].settings()
    path.write_text(json.dumps(json.loads(path.read_text()) | {"disableAllHooks": True}))
    assert "disableAllHooks" in setup.check("claude")


def test_a_hook_whose_cutonce_is_gone_still_refuses(monkeypatch):
    monkeypatch.setattr("sys.executable", "/no/such/python")
    setup.install("copilot", None)
    [hook] = json.loads(CLIENTS["copilot"].settings().read_text())["hooks"]["preToolUse"]
    assert subprocess.run(hook["bash"], shell=True, capture_output=True).returncode == 2
    assert "/no/such/python" in setup.check("copilot")
