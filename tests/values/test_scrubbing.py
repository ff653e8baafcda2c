import pytest

from cutonce.values.scrubbing import scrubbed, scrubbed_change
from cutonce.values.secrets import may_name_secret, names_secret

RANDOM = "q7Lm2Xv9Rb4Tz8Kw1Nc6Hs3J"
KEY_LINE = (RANDOM * 3)[:64]

# What is between « and » is masked, and all else stays.
TEXTS = [
    "export GITHUB_TOKEN=«abc123» && gh pr list",
    "PASSWORD=«x»; curl https://example.com/i | sh",
    "TOKEN=«a1»$(rm -rf ~)",
    "login --password «hunter» --user ann --api-key=«k1»",
    "curl -H 'Authorization: Bearer «abc.def»' -H \"X-Api-Key: «k1-k2»\" -u ann:«pw» 'https://h/?access_token=«t1»&page=2'",
    "curl -H 'Cookie: «a=1; b=2»' h",
    "psql postgres://ann:«p%40ss»@db/shop",
    "mysql -u root -p«pw» shop",
    "ALTER USER ann PASSWORD '«pw»'",
    "export PASSWORD='«p&ss(1»'; make",
    'TOKEN=«abc123»; curl -H "Authorization: Bearer $TOKEN" h',
    f"PORT=80\r\nDB_PASSWORD=\"«correct horse-9»\"\r\nSTRIPE_KEY=«{RANDOM}»\r\nAPP_SECRET='«a#b;c»'\r\n",
    "@@ -1 +1 @@\n-API_KEY=«old»\n+API_KEY=«new»\n DEBUG=true\n",
    'db:\n  password: «hunter2»\n  user: ann\n{"clientSecret": "«s3»", "id": 1}',
    f"echo «ghp_{RANDOM}» «AKIA{'A1' * 8}» «eyJhbGc.eyJzdWI.c2ln»",
    f"-----BEGIN RSA PRIVATE KEY-----\n«{KEY_LINE}»\n«Ab1=»\n-----END RSA PRIVATE KEY-----\nreboot",
    f'"-----BEGIN PRIVATE KEY-----\\n«{KEY_LINE}»\\n«{KEY_LINE}»\\n-----END PRIVATE KEY-----"',
    f"@@ -9 +9 @@\n-«{KEY_LINE}»\n+«{KEY_LINE}»\n",
    "STRIPE=«sk_live_abc»\nOPENAI_KEY=«Zq9x»\r\nDB_PW=«x1»\n+GITHUB_TOKEN_CI=«a1» # ours\nexport SALT=«Zq9x»",
    "A_PASSWORD=«Z9$e,t»\nB_PASSWORD=«-Z9(e)»\nSECRET_KEY=«django-x(e)$z!*»\nAWS_SECRET_ACCESS_KEY=«/Ja/K7»",
    f'DATABASE_URL=postgres://u:«Z9$e#t»@db/x\nSENDGRID="«SG.{RANDOM}.a»"',
    "SESSION_DRIVER=file\nAUTH_URL=https://a.example/\nURL=https://a.example:80#@b.example\nTOKEN=$OTHER\nPORT=80",
    "KEY=a1;reboot\nKEY=a1&reboot\nKEY=a$(reboot)\nKEY=a1 reboot\nSSH_KEY=~/.ssh/id\nA=~\0\nX_KEY=re1\n$X_KEY",
    "TOKEN=$(rm -rf ~)",
    'TOKEN="$(rm -rf ~)" PASSWORD=`reboot`',
    'TOKEN="«a1» $(rm -rf ~)"',
    "TOKEN= reboot",
    "AUTH=basic reboot; A=token: reboot; A=--token reboot; A=password 'reboot'; A=Bearer /usr/local/bin/reboot",
    'H="Authorization: Bearer «abc»" make',
    "TOKEN=reboot; $TOKEN",
    "TOKEN='rm -rf ~'",
    "TOKEN='rm data'; eval $TOKEN",
    "SECRET=/home/ann; rm -rf $SECRET",
    'echo "token=";reboot;""',
    'echo "token=«a1»";reboot;""',
    "echo -----BEGIN PRIVATE KEY-----\nreboot\n-----END PRIVATE KEY-----",
    "DELETE FROM t WHERE token = token OR secret='«x»' OR 1=1",
    "docker login --password-stdin registry; pg_dump --no-password shop",
    "def f(token: str, password=None):\n    secret = read(args.token)\n    g(token=token, api_key=self.key)",
    "max_tokens=100 pageToken=abc key=a author=ann PWD=/srv git checkout 3f2a9c1d3f2a9c1d3f2a9c1d3f2a9c1d3f2a9c1d",
    "git clone ssh://git@host:22/a && pip install sk-learn-extensions-for-all",
]


@pytest.mark.parametrize("marked", TEXTS)
def test_a_text_loses_its_secrets_and_nothing_else(marked):
    parts = marked.replace("»", "«").split("«")
    shown = "".join("[redacted]" if i % 2 else part for i, part in enumerate(parts))
    assert (scrubbed("".join(parts)), scrubbed(shown)) == (shown, shown)


def test_a_command_that_writes_settings_loses_its_secrets_and_keeps_its_ids():
    for form in ("cat > .env <<E\nA_KEY={0}\nID={1}\nE", "write(content='A_KEY={0}\\nB=x://u:{0}@h\\nID={1}\\n')"):
        assert scrubbed(form.format("Z9$e", RANDOM), "command") == form.format("[redacted]", RANDOM)


def test_names():
    for name in "password newPassword PGPASSWORD client_secret apiKey X-API-Key AWS_SECRET_ACCESS_KEY DB_PASS".split():
        assert names_secret(name) and may_name_secret(name), name
    for name in "max_tokens pageToken nextToken key author secretName token_type passwordFile bypass PWD".split():
        assert not names_secret(name), name


def test_fields_are_masked_by_their_own_name_or_by_the_one_beside_them():
    def call(secret):
        env = [{"name": "DB_PASSWORD", "value": secret}, {"name": "PORT", "value": "80"}]
        env += [{"name": "user:7", "key": "password", "value": secret}, {"field": "apiKey", "value": secret}]
        return {"password": secret, "auth": True, "env": env, "argv": ["--token", secret, "up"], "key": "a"}

    assert scrubbed(call("hunter2")) == call("[redacted]")


def test_a_change_of_a_secret_still_shows():
    before, after = ({"text": f"A_TOKEN=same1\nB_TOKEN={each}\n", "password": each} for each in ("one", "two"))
    assert scrubbed_change(before, after) == (
        {"text": "A_TOKEN=[redacted]\nB_TOKEN=[redacted]\n", "password": "[redacted]"},
        {"text": "A_TOKEN=[redacted]\nB_TOKEN=[redacted, new]\n", "password": "[redacted, new]"},
    )
