"""Every example in the README and the docs, run in an empty folder."""

import doctest
import inspect
import re
import shlex
from pathlib import Path

import pytest
import typer
from command_line import tseetc

import tseetc as package
from tseetc.cli.main import app

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+)(?: title=(\S+))?\n(.*?)^```", re.MULTILINE | re.DOTALL)
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def commands(text, prompt=""):
    lines = text.replace("\\\n", " ").splitlines()
    return [
        shlex.split(line.removeprefix(prompt), comments=True)[1:]
        for line in lines
        if line.startswith(f"{prompt}tseetc ")
    ]


@pytest.mark.slow
@every_page
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    names = {"__name__": "__main__"}
    for language, title, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        if title:
            Path(title).write_text(text, encoding="utf-8")
        elif language == "python":
            exec(compile(text, page.name, "exec"), names)
        elif language == "sh":
            for arguments in commands(text):
                outcome = tseetc(*arguments)
                assert outcome.status == 0, (arguments, outcome.err)


@pytest.mark.slow
@pytest.mark.parametrize("name", package.__all__)
def test_the_example_in_each_docstring_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
    for test in doctest.DocTestFinder().find(getattr(package, name), name, globs={}):
        runner.run(test)
    assert runner.tries and not runner.failures


def test_every_public_function_describes_its_arguments():
    functions = filter(inspect.isfunction, (getattr(package, name) for name in package.__all__))
    pairs = [(each, name) for each in functions for name in inspect.signature(each).parameters]
    assert [f"{each.__name__}({name})" for each, name in pairs if f"{name}: " not in each.__doc__] == []


@every_page
def test_long_commands_name_real_options(page):
    known = typer.main.get_command(app).commands
    for name, *arguments in commands(page.read_text(encoding="utf-8"), prompt="$ "):
        options = {option for parameter in known[name].params for option in parameter.opts}
        assert {word.split("=")[0] for word in arguments if word.startswith("--")} <= options | {"--help"}


@every_page
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_has_every_public_name_and_option():
    text = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    assert [name for name in package.__all__ if f"`{name}" not in text or not getattr(package, name)] == []
    for name, command in typer.main.get_command(app).commands.items():
        options = [
            option for parameter in command.params for option in parameter.opts if option.startswith("--")
        ]
        assert [word for word in [f"tseetc {name}", *options] if f"`{word}" not in text] == []
