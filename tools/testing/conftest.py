# SPDX-License-Identifier: GPL-2.0
"""The fixtures that boot guests, and the rules that no test is skipped or lost."""

from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing

import pytest

from harness import census
from harness.guest import Guest
from harness.rig import Rig
from vmlib.kernels import SERIES


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--kernel",
        type=str.lower,
        choices=list(SERIES),
        default="stock",
        help="the kernel of every test that does not ask for the debug one",
    )
    parser.addoption("--census", action="store_true", help="fail if any test has vanished")


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("census"):
        census.register(config)


def refuse_skip(report: pytest.TestReport | pytest.CollectReport) -> None:
    if report.skipped:
        report.outcome = "failed"
        report.longrepr = f"a test may be neither skipped nor expected to fail: {report.longrepr}"
        vars(report).pop("wasxfail", None)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport() -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    refuse_skip(report)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report() -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    report = yield
    refuse_skip(report)
    return report


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    """Shows the figures that tests gave to `record_property`."""
    for report in terminalreporter.getreports("passed"):
        for name, value in report.user_properties:
            terminalreporter.line(f"{report.head_line}: {name}: {value}")


def start(request: pytest.FixtureRequest, kernel: str, *options: str) -> Guest:
    if kernel == "stock":
        kernel = request.config.getoption("kernel")
    return Guest(kernel, request.getfixturevalue("tmp_path_factory").mktemp("guest"), *options)


@pytest.fixture(scope="module")
def guest(request: pytest.FixtureRequest) -> Iterator[Guest]:
    """One boot for a whole file. Parametrize it indirectly to choose the kernels."""
    with closing(start(request, getattr(request, "param", "stock"))) as running:
        yield running


@pytest.fixture(scope="module")
def debug_guest(request: pytest.FixtureRequest) -> Iterator[Guest]:
    """One boot of the debug kernel for a whole file."""
    with closing(start(request, "debug")) as running:
        yield running


@pytest.fixture
def boot(request: pytest.FixtureRequest) -> Iterator[Callable[..., Guest]]:
    """`boot(kernel, *options of tools/vm/run)` starts a guest for this test alone."""
    with ExitStack() as guests:
        yield lambda kernel="stock", *options: guests.enter_context(
            closing(start(request, kernel, *options))
        )


@pytest.fixture
def rig(guest: Guest) -> Iterator[Rig]:
    """The file's guest, with whatever the test loads or makes through this undone afterwards."""
    with closing(Rig(guest)) as result:
        yield result
