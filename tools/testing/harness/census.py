# SPDX-License-Identifier: GPL-2.0
"""Plugins for pytest that fail a run from which tests have vanished."""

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


def lose(config: pytest.Config, losses: list[str]) -> None:
    if losses:
        report = pytest.CollectReport("census", "failed", "\n".join(losses), [])
        config.hook.pytest_collectreport(report=report)


class Collected:
    """For a process that collects: each of xdist's workers, or else the only one."""

    def __init__(self) -> None:
        self.tests: set[tuple[str, str]] = set()

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self.tests.add((str(item.path.relative_to(PROJECT)), item.name.partition("[")[0]))

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        lost = Counter(written_tests()) - Counter(self.tests)
        complaint = "{1} in {0} was not collected, or has a namesake"
        lose(session.config, [complaint.format(*test) for test in lost])


class Ended:
    """For the process that hears every result."""

    def __init__(self) -> None:
        self.chosen: set[str] = set()
        self.ended: set[str] = set()

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.chosen.update(item.nodeid for item in session.items)

    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        self.chosen.update(ids)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        self.ended.add(nodeid)

    def losses(self, config: pytest.Config) -> Iterator[str]:
        if missed := self.chosen - self.ended:
            yield f"{len(missed)} tests did not run"
        floor = FLOORS["pytest"][config.getoption("markexpr")]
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
            lose(session.config, list(self.losses(session.config)))


def register(config: pytest.Config) -> None:
    config.pluginmanager.register(Collected())
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(Ended())
