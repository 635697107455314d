import json
import re
import subprocess
import sys
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from luster.cli import Command, main
from luster.systems import registry
from luster.types import LusterError, Turn, Update

ROOT = Path(__file__).parents[1]


def luster(*arguments, stdin=""):
    return CliRunner().invoke(main, arguments, input=stdin, catch_exceptions=False)


def rows(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def line(*texts):
    roles = ("user", "assistant") * len(texts)
    return json.dumps({"messages": [{"role": r, "content": t} for r, t in zip(roles, texts, strict=False)]})


class Echo:
    """Repeats the conversation, and answers a batch from its end, so that order and history show."""

    name = checkpoint = "echo"

    def respond(self, conversations, sampling, seed):
        for position, conversation in reversed(list(enumerate(conversations))):
            texts = [message.content for message in conversation.messages if message.role == "user"]
            if texts[-1] == "fail":
                yield Update(position, Turn(), True, LusterError("It failed."))
                continue
            yield Update(position, Turn(response="Heard:"))
            yield Update(position, Turn(emotion="neutral", response=f"Heard: {' '.join(texts)}"), True)


@pytest.fixture
def echo(monkeypatch):
    monkeypatch.setattr(registry, "load_system", lambda name: Echo())


def test_help_imports_nothing_heavy():
    code = "import sys, luster.cli as c; c.main(['--help'], standalone_mode=False); print(*sys.modules)"
    words = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    assert "feedback" in words
    assert not {"torch", "gradio", "transformers", "pandas", "sklearn", "scipy"} & set(words)


def leaves(command, name):
    if not isinstance(command, click.Group):
        return {name: command}
    context = click.Context(command)
    children = {child: command.get_command(context, child) for child in command.list_commands(context)}
    return {k: v for word, child in children.items() for k, v in leaves(child, f"{name} {word}").items()}


def test_every_command_and_option_is_in_the_docs():
    page = (ROOT / "docs/commands.md").read_text(encoding="utf-8")
    entries = dict(re.findall(r"^- \*\*`(.+?)`\*\*(.*(?:\n  .*)*)", page, flags=re.M))
    commands = leaves(main, "luster")
    for path in (path for top in ("luster", "trainers", "benchmarks") for path in (ROOT / top).rglob("*.py")):
        if path.stem == "__main__" or '__name__ == "__main__"' in path.read_text(encoding="utf-8"):
            module = ".".join(path.relative_to(ROOT).with_suffix("").parts)
            commands[f"python -m {module}".removesuffix(".__main__")] = None
    assert set(entries) == set(commands)
    for name, command in commands.items():
        options = {option for parameter in getattr(command, "params", ()) for option in parameter.opts}
        named = {"--json", *re.findall(r"--[\w-]+", entries[name])}
        assert {option for option in options if option.startswith("--")} <= named, name


@pytest.mark.parametrize(
    ("raised", "code", "told"),
    [(LusterError("No luck."), 1, "Error: No luck."), (KeyboardInterrupt(), 130, "Interrupted.")],
)
def test_a_program_ends_cleanly(raised, code, told):
    def fail(*_):
        raise raised

    while_parsing = Command("program", params=[click.Option(["--option"], callback=fail)])
    for program in (Command("program", callback=fail), while_parsing):
        result = CliRunner().invoke(program, catch_exceptions=False)
        assert (result.exit_code, result.stdout, result.stderr.strip()) == (code, "", told)


def test_an_unknown_system_is_named():
    result = luster("chat", "nobody")
    assert result.exit_code == 1 and "nobody" in result.stderr


def test_chat_keeps_the_conversation_past_a_bad_message_until_an_empty_line(echo):
    typed = b"\xef\xbb\xbfone\r\n" + b"x" * 1001 + b"\nfail\ncaf\xe9\ntwo\n\nthree"
    result = luster("chat", "echo", stdin=typed)
    assert result.stdout == "Heard: one\nHeard: one two\nHeard: three\n"
    assert result.stderr.splitlines() == [
        "Loading echo...",
        "Error: line 2: The message has 1,001 characters, and the limit is 1,000.",
        "Error: line 3: It failed.",
        "Error: line 4: It is not UTF-8 text.",
    ]
    assert result.exit_code == 1


@pytest.mark.parametrize("batch_size", ["1", "3", "64"])
def test_reply_gives_each_line_its_answer_or_its_error_in_order(echo, batch_size):
    asked = {
        line("one"): "Heard: one",
        "{oops": "not one whole JSON object",
        line("a", "b", "c"): "Heard: a c",
        line("a", "b"): "must end with a message from the user",
        line("x" * 1001, "b", "c"): "limit is 1,000",
        line("a", "b" * 200_000, "c"): "limit is 200,000",
        line("fail"): "It failed.",
        line(" "): "empty",
        '{"text": "hi"}': "messages: Field required",
        line("last"): "Heard: last",
    }
    result = luster("reply", "echo", "--json", "--batch-size", batch_size, stdin="\n\n".join(asked))
    for number, (row, expected) in enumerate(zip(rows(result), asked.values(), strict=True)):
        assert row.get("response") == expected or (expected in row["error"] and row["line"] == 2 * number + 1)
    assert result.exit_code == 1
    assert luster("reply", "echo", stdin=f"oops\n{line('hi')}").stdout == "\nHeard: hi\n"


def test_a_real_system_is_listed_and_answers_alike_in_chat_and_reply(tiny_checkpoint):
    assert {"name": "tiny", "kind": "luster", "ready": True} in json.loads(luster("systems", "--json").stdout)
    [turn] = rows(luster("reply", "tiny", "--json", stdin=line("I need a hotel")))
    assert turn["checkpoint"] == tiny_checkpoint.id and turn["response"]
    chat = luster("chat", "tiny", "--internals", stdin="I need a hotel\n")
    assert chat.stdout == turn["response"] + "\n"
    assert re.search(rf"emotion +{turn['emotion']} \(\d+%\)", chat.stderr)
