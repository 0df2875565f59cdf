"""Every public docstring names its parameters and results, and has an example that runs."""

import doctest
import inspect
import re

import pytest

import nearwise as nw


def _public(module):
    for name in module.__all__:
        value = getattr(module, name)
        yield from _public(value) if inspect.ismodule(value) else [(name, value)]


def _methods(cls):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("nearwise")]
    for name in sorted({name for base in ours for name in vars(base) if name[0] != "_"}):
        member = getattr(cls, name)
        is_code = inspect.isroutine(member) or isinstance(member, property)
        if is_code and not name.endswith("_request"):  # scikit-learn adds those
            yield getattr(member, "fget", member), isinstance(member, property)


NAMES = dict(_public(nw))
MEMBERS = {
    member.__qualname__: (member, is_property)
    for value in NAMES.values()
    if inspect.isclass(value)
    for member, is_property in _methods(value)
}
PROPERTIES = {name: member for name, (member, is_property) in MEMBERS.items() if is_property}
CALLABLES = NAMES | {
    name: member for name, (member, _) in MEMBERS.items() if name not in PROPERTIES
}
del CALLABLES["NearwiseWarning"]


def each(found):
    return pytest.mark.parametrize("value", found.values(), ids=list(found))


def sections(value):
    """The text under each numpydoc heading, and the summary under ""."""
    parts = re.split(r"(?m)^(\w[\w ]*)\n-{3,}\n", inspect.cleandoc(value.__doc__ or ""))
    return dict(zip(["", *parts[1::2]], parts[::2], strict=True))


def entries(text):
    """The lines that each start an entry."""
    return re.findall(r"(?m)^\S.*", text)


def shapeless(lines):
    """Those that are of an array or a table, and give no shape."""
    kinds = [line.partition(" : ")[2] or line for line in lines]
    return [kind for kind in kinds if re.search(r"array|table", kind) and "shape" not in kind]


@each(CALLABLES)
def test_the_parameters_are_those_of_the_signature(value):
    own = sections(value)
    text = own.get("Parameters", "")
    lines = entries(text)
    documented = [name.strip("* ") for line in lines for name in line.split(" : ")[0].split(",")]
    assert own[""].strip()
    assert sorted(documented) == sorted(set(inspect.signature(value).parameters) - {"self"})
    assert [line for line in lines if " : " not in line and f"{line}\n    As for" not in text] == []
    assert shapeless([line for line in lines if line.startswith(("X ", "y "))]) == []


@each({name: value for name, value in CALLABLES.items() if not inspect.isclass(value)})
def test_the_results_are_given(value):
    own = sections(value)
    lines = entries(own.get("Returns", own.get("Yields", "")))
    assert bool(lines) == (inspect.signature(value).return_annotation not in (None, "None"))
    assert shapeless(lines) == []


@each(PROPERTIES)
def test_a_property_is_explained(value):
    assert sections(value)[""].strip()


@each(NAMES)
def test_a_public_name_has_an_example(value):
    assert ">>> " in sections(value).get("Examples", "")


@each({name: own for name, own in (NAMES | CALLABLES).items() if ">>> " in (own.__doc__ or "")})
def test_the_example_runs(value, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    test = doctest.DocTestParser().get_doctest(value.__doc__, {}, value.__qualname__, None, 0)
    flags, said = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE, []
    results = doctest.DocTestRunner(verbose=False, optionflags=flags).run(test, out=said.append)
    assert results.attempted and not results.failed, "".join(said)
