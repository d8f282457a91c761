"""Takes a command line as kubectl would. `--help` imports this, so it must stay light."""

from typing import Any

from typer.core import TyperGroup

_WITH_VALUE = ("--context", "--kubeconfig", "--namespace", "--output", "-n", "-o")
_FLAGS = ("--all-namespaces", "-A")


def command_first(words: list[str]) -> list[str]:
    """Moves kubectl's options from before the command to after it."""
    at = 0
    while at < len(words):
        word = words[at]
        if word in _WITH_VALUE:
            at += 2
        elif word in _FLAGS or word.partition("=")[0] in _WITH_VALUE or word[:2] in _WITH_VALUE:
            at += 1
        else:
            return [word, *words[:at], *words[at + 1 :]]
    return words


class Commands(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        # Typer imports pydantic for a flag whose default is None, as its own are.
        for flag in self.get_params(ctx):
            flag.default = flag.default or False
        return super().parse_args(ctx, command_first(args))
