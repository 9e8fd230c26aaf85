# SPDX-License-Identifier: GPL-2.0
"""A pytest plugin that fails a run from which tests have vanished."""

import ast
from collections import Counter
from collections.abc import Generator, Iterator

import pytest

from . import PROJECT
from .sources import FLOORS, sources


def written_tests() -> Iterator[tuple[str, str]]:
    """Every test function, whether or not pytest would find it."""
    for name in sources("*.py"):
        for node in ast.walk(ast.parse((PROJECT / name).read_text())):
            if isinstance(node, ast.FunctionDef) and node.name.startswith("test_"):
                yield name, node.name


class Census:
    def __init__(self) -> None:
        self.collected: set[tuple[str, str]] = set()
        self.ended: set[str] = set()

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self.collected.add((str(item.path.relative_to(PROJECT)), item.name.partition("[")[0]))

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        self.ended.add(nodeid)

    def losses(self, session: pytest.Session) -> Iterator[str]:
        for path, name in Counter(written_tests()) - Counter(self.collected):
            yield f"{name} in {path} was not collected, or has a namesake"
        if missed := len(session.items) - len(self.ended):
            yield f"{missed} tests did not run"
        floor = FLOORS["pytest"][session.config.getoption("markexpr")]
        if len(self.ended) < floor:
            yield f"{len(self.ended)} tests ran, but floors.toml asks for {floor}"

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        try:
            return (yield)
        except pytest.exit.Exception as stop:
            stop.returncode = pytest.ExitCode.INTERRUPTED
            raise
        finally:
            if losses := "\n".join(self.losses(session)):
                place = ("census", None, "census")
                report = pytest.TestReport("census", place, {}, "failed", losses, "call")
                session.config.hook.pytest_runtest_logreport(report=report)
