"""The display in notebooks, the command, the docstrings, the example and the manual."""

import html.parser
import inspect
import pathlib
import re
import runpy
import subprocess
import sys

import lanefold
from lanefold import Diff, Pipeline, Program

MARKUP = "</pre><script>&lt;"


class HtmlContents(html.parser.HTMLParser):
    def __init__(self, displayed):
        super().__init__()
        self.tags, self.text = {}, ""
        self.feed(displayed._repr_html_())

    def handle_starttag(self, tag, attributes):
        self.tags[tag] = dict(attributes)

    def handle_data(self, text):
        self.text += text


def test_program_text_stays_text(library):
    program = Program.parse(library, f'func @"{MARKUP}"() {{ cf.return() }}')
    for displayed in [program, program.functions[0], Diff("", program)]:
        contents = HtmlContents(displayed)
        assert MARKUP in contents.text
        assert set(contents.tags) <= {"pre", "div"}


def test_diff_of_two_stages(library, program):
    library.load_text("rule double: scalar.mul(a, 2) => a + a", "tidy.rules")
    first, tidied, last = Pipeline(library, ["tidy", "cse"]).record_stages(program)
    assert [stage.name for stage in (first, tidied, last)] == ["input", "tidy", "cse"]
    assert "\n+  %y = scalar.add(%x, %x)" in str(Diff(first, tidied))
    assert not Diff(tidied, last)
    assert "scalar.mul" in str(program)


def test_report_is_shown_in_a_sandboxed_frame(library, program):
    library.load_text("rule double_by_adding: scalar.mul(a, 2) => a + a")
    report = Pipeline(library, ["user"]).record_report(program)
    assert "double_by_adding" in report.html
    [frame] = HtmlContents(report).tags.values()
    assert (frame["srcdoc"], frame["sandbox"]) == (report.html, "allow-scripts")


def test_command_has_the_executables_output_and_status(executable):
    for arguments, status in [(["--version"], 0), (["opt", "examples/sum.ll"], 0), (["opt", "missing.ll"], 1)]:
        expected, actual = (
            subprocess.run([*command, *arguments], check=False, capture_output=True)
            for command in ([executable], [sys.executable, "-m", "lanefold"])
        )
        assert (actual.returncode, actual.stdout, actual.stderr) == (status, expected.stdout, expected.stderr)


def test_every_public_name_has_a_docstring():
    classes = [value for value in map(vars(lanefold).get, lanefold.__all__) if inspect.isclass(value)]
    members = [member for cls in classes for name, member in vars(cls).items() if not name.startswith("_")]
    assert len(members) > 50
    assert [value for value in classes + members if not value.__doc__] == []


def test_quickstart(capsys):
    runpy.run_path("examples/python/quickstart.py")
    output = capsys.readouterr().out
    assert "lower_average: proved" in output
    assert output.endswith("[  0  15 150 255]\n")


def test_code_in_the_manual():
    blocks, namespace = re.findall(r"```python\n(.*?)```", pathlib.Path("docs/python.md").read_text(), re.DOTALL), {}
    assert blocks
    for block in blocks:
        exec(block, namespace)  # noqa: S102
