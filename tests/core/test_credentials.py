"""Every secret here is made up."""

import json
import shlex

import pytest

from workbench.core.credentials import is_secret
from workbench.core.privacy import anonymous, plain, scrub, scrub_command

SECRET = "madeUp7"
FILLER = "madeUp7" * 6

# Each @@ stands for a secret.
WITH_SECRETS = [
    "env HF_TOKEN=@@ python train.py",
    "WANDB_API_KEY=@@ AWS_SECRET_ACCESS_KEY=@@ PGPASSWORD=@@ DB_PASS=@@ MYSQL_PWD=@@ ./run",
    "export MY_SERVICE_KEY='@@'; OPENAI_API_KEY_2=\"@@\" ./run",
    "serve --api-key @@ --port 80 --password=@@ --hub_token @@ --token '@@' -token @@",
    "train.py logger.wandb.api_key=@@ +db.password=@@ lr=0.1",
    "sh -c 'TOKEN=@@; python a.py --hf-token @@ && echo done'",
    "Command '['python', 'a.py', '--api-key', '@@', '--lr', '1']' returned non-zero exit status 1.",
    "Namespace(out='run_a', hub_token='@@', lr=0.1)",
    "TrainingArguments(hub_token=@@, lr=0.1, password=@@)",
    '{"apiKey": "@@", "clientSecret":"@@", "loss": 0.25}',
    r'{"message": "{\"access_token\": \"@@\", \"step\": 3}"}',
    "environ({'HF_TOKEN': '@@', 'RANK': '0'})",
    "[('api_key', '@@'), ('lr', '0.1')]",
    'os.environ["HF_TOKEN"] = "@@"',
    "requests.get(url, auth='@@')",
    "  hub_token: @@\n  lr: 0.1\n  password: @@ # ours",
    "aws_secret_access_key = @@",
    "  wandb_api_key ................... @@",
    "| hub_token | @@ |",
    "hub_token\t@@",
    "Using API key: @@",
    "Server=db;Uid=me;Pwd=@@;Database=runs",
    "https://example.org/data.tar?token=@@&part=3",
    "https://example.org/a?X-Amz-Credential=@@&X-Amz-Signature=@@&key=@@&sig=@@",
    "curl -H 'Authorization: @@' -H 'X-Api-Key: @@' https://example.org",
    "headers={'Authorization': '@@'}",
    "sent Bearer @@ to the server",
    "sshpass -p @@ ssh node",
    "docker login -u me -p @@ example.org",
    "mysql -u me -p@@ runs",
    "wandb login --relogin @@",
    "login('@@')",
    "https://hooks.slack.com/services/@@",
]
READABLE = [
    "max_tokens=512 tokenizer=gpt2 pad_token_id=0 --max-tokens 512 --tokenizer gpt2 MAX_TOKENS=9",
    "eos_token='</s>', pad_token='[PAD]', unk_token=unknown, --bos_token begin_of_text",
    "1520 tokens/s, tokens/s: 1520.5, ms/token: 12.25, loss_per_token=2.31, token: 50256, token='the'",
    "key=value --key name sort_key=length PRIMARY_KEY=row_number monkey=banana7 keys: ['a', 'b']",
    "sha256=" + "9f86d081884c7d65" * 4 + " commit " + "a1" * 20 + " cache_key=" + "b2" * 16,
    "hub_token=None use_auth_token=True hub_token=<HUB_TOKEN> HF_TOKEN=$HF_TOKEN api_key=*** password=''",
    "--token-file creds.txt --use_auth_token --lr 0.1 --no-password train.py",
    "token = torch.multinomial(probs, 1)",
    "key, subkey = jax.random.split(key)",
    "if token == eos_token: pass",
    "forward_pass: 0.25 pass: 3 --pass 2 bypass=cache7 PWD=project",
    "signature: void(float*) void sort_by_key::kernel<Token::Kind>(int)",
    "ssh://git@example.org/a.git https://example.org:8080/a@b hf_hub_download sk-learn-compatible-estimators",
    "Basic statistics, the bearer of a token and a password",
    "mkdir -p out; python -u a.py; docker run -p 80:80 image",
]


@pytest.mark.parametrize("text", WITH_SECRETS)
@pytest.mark.parametrize("clean", [scrub, plain])
def test_a_secret_goes_and_the_rest_stays(text, clean):
    assert clean(text.replace("@@", SECRET)) == text.replace("@@", "…")
    assert clean(text.replace("@@", "…")) == text.replace("@@", "…")


@pytest.mark.parametrize("text", WITH_SECRETS)
@pytest.mark.parametrize("quoted", [repr, json.dumps, shlex.quote, anonymous])
def test_a_secret_goes_from_text_that_was_quoted_again(text, quoted):
    assert SECRET not in scrub(quoted(text.replace("@@", SECRET)))


@pytest.mark.parametrize("text", READABLE)
def test_what_only_resembles_a_secret_stays(text):
    assert scrub(text) == text
    assert scrub_command(shlex.split(text)) == shlex.split(text)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("postgres://me:p@ss/w0rd@db:5432/runs", "postgres://…@db:5432/runs"),
        ("redis://:abc@cache", "redis://…@cache"),
        (f"git clone https://{FILLER}@example.org/a.git", "git clone https://…@example.org/a.git"),
        ("curl -s -u me:abc https://example.org", "curl -s -u … https://example.org"),
        ("Authorization: Basic bWU6YWJj", "Authorization: …"),
        ("Cookie: a=1; session=abc", "Cookie: …"),
        ("auth=('me', 'abc'), timeout=3", "auth=(…), timeout=3"),
        ("password: correct horse battery", "password: …"),
        ("password='correct horse' lr=1", "password='…' lr=1"),
        (r"password='it\'s' lr=1", "password='…' lr=1"),
        ("password=a,b)c;d lr=1", "password=… lr=1"),
        ("password=1234", "password=…"),
        ("hub_token='cut off her", "hub_token='…"),
        (f"wandb.login(key='{'a1' * 20}')", "wandb.login(key='…')"),
        ("-----BEGIN PRIVATE KEY-----\nabc\n-----END", "-----BEGIN PRIVATE KEY-----…-----END"),
    ],
)
def test_a_secret_goes_whole(text, shown):
    assert scrub(text) == shown


@pytest.mark.parametrize(
    "start", ["hf_", "ghp_", "github_pat_", "glpat-", "sk-", "sk-proj-", "xoxb-", "AIza", "nvapi-"]
)
def test_a_token_of_a_known_shape_needs_no_name(start):
    assert scrub(f"rejected {start}{FILLER}, sorry") == "rejected …, sorry"


@pytest.mark.parametrize(
    ("words", "shown"),
    [
        ("env HF_TOKEN=x python /opt/me/a.py --api-key x --lr 1", "env HF_TOKEN=… python …/a.py --api-key … --lr 1"),
        ("""a --password 'b "c" d' '--password=b, c=d' e""", "a --password … --password=… e"),
        ("a --password -b7 --token --lr 1", "a --password … --token --lr 1"),
        ("sh -c 'HF_TOKEN=x python a.py --token x -n 2'", "sh -c 'HF_TOKEN=… python a.py --token … -n 2'"),
        ("curl -u 'me:b c' -H 'Authorization: Bearer x' d", "curl -u … -H 'Authorization: …' d"),
        ("docker run -e HF_TOKEN=x --env=API_KEY=x image", "docker run -e HF_TOKEN=… --env=API_KEY=… image"),
        ("""a --config '{"token": "madeUp7", "lr": 1}'""", """a --config '{"token": "…", "lr": 1}'"""),
        ("ssh node 'a --api-key x --lr 1' ''", "ssh node 'a --api-key … --lr 1' ''"),
        ("ssh node 'cd a; API_KEY=x b --lr 1'", "ssh node 'cd a; API_KEY=… b --lr 1'"),
    ],
)
def test_a_command_keeps_its_words_but_for_secrets(words, shown):
    assert scrub_command(shlex.split(words)) == shlex.split(shown)


def test_a_value_is_judged_by_the_name_beside_it():
    assert is_secret("['args']['hub_token']", "x")
    assert is_secret("config.password", "1")
    assert not is_secret("['max_tokens']", "x")
    assert not is_secret("hub_token", "None")
