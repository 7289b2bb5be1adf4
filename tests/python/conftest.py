import os
import pathlib

import pytest

import lanefold


@pytest.fixture(autouse=True)
def enter_repository(monkeypatch):
    monkeypatch.chdir(pathlib.Path(__file__).parents[2])


@pytest.fixture
def library():
    return lanefold.Library()


@pytest.fixture
def program(library):
    text = """func @f(%x: i32) -> i32 {
  %y = scalar.mul{nsw}(%x, i32 2)
  %z = scalar.add(%y, i32 -1)
  cf.return(%z)
}"""
    return lanefold.Program.parse(library, text, name="f.lf")


@pytest.fixture
def executable():
    return os.path.abspath(os.environ.get("LANEFOLD_UNDER_TEST", "target/debug/lanefold"))
