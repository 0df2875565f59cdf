"""No name, argument or flag that the user docs show disappears, and no positional argument moves.

``interface.txt`` lists them, in the words of ``offered``. Add a line when the docs show a new one.
"""

import inspect
from pathlib import Path

import click

import nearwise as nw
from nearwise._cli import main

PROMISED = Path(__file__).with_name("interface.txt")


def _arguments(name, function):
    yield name
    for position, own in enumerate(inspect.signature(function).parameters.values()):
        if own.kind == own.POSITIONAL_OR_KEYWORD and own.name != "self":
            yield f"{name}({own.name} at {position})"
        elif own.kind == own.KEYWORD_ONLY:
            yield f"{name}({own.name})"


def _library(module):
    for name in module.__all__:
        value, path = getattr(module, name), f"{module.__name__}.{name}"
        if inspect.ismodule(value):
            yield from _library(value)
        elif inspect.isclass(value) and issubclass(value, Warning):
            yield path
        else:
            yield from _arguments(path, value)
        if inspect.isclass(value):
            yield from _members(path, value)


def _members(path, cls):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("nearwise")]
    for name in {name for base in ours for name in vars(base) if not name.startswith("_")}:
        member = getattr(cls, name)
        if inspect.isroutine(member) and not name.endswith("_request"):  # scikit-learn adds those
            yield from _arguments(f"{path}.{name}", member)
        elif isinstance(member, property):
            yield f"{path}.{name}"


def _command(path, command):
    yield path
    yield from (f"{path} {flag}" for p in command.params for flag in p.opts if flag[0] == "-")
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from _command(f"{path} {name}", command.get_command(context, name))


def offered():
    return {*_library(nw), *_command("nearwise", main)}


def test_what_the_docs_show_is_still_offered():
    assert set(PROMISED.read_text().splitlines()) - offered() == set()
