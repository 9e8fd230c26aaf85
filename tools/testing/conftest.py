# SPDX-License-Identifier: GPL-2.0
"""The fixtures that boot guests, and the rules that no test is lost, or skipped without cause."""

from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing

import pytest

from harness import census, features
from harness.guest import Guest
from harness.rig import Rig
from vmlib.kernels import NAMES


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--kernel",
        type=str.lower,
        choices=NAMES,
        default="stock",
        help="the kernel of every test that does not ask for the debug one",
    )
    parser.addoption("--census", action="store_true", help="fail if any test has vanished")


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("census"):
        census.register(config)


LACKS = "the kernel lacks "


def follows_option(item: pytest.Item) -> bool:
    """Whether it boots the kernel that --kernel names."""
    chosen = getattr(getattr(item, "callspec", None), "params", {}).get("guest", "stock")
    return chosen == "stock" and bool({"guest", "boot"} & set(getattr(item, "fixturenames", ())))


def pytest_itemcollected(item: pytest.Item) -> None:
    if follows_option(item):
        item.add_marker("any_kernel")


def pytest_runtest_setup(item: pytest.Item) -> None:
    """The newest kernel has everything, so there nothing is skipped."""
    name = item.config.getoption("kernel")
    if follows_option(item) and name != "stock":
        for feature in (it for mark in item.iter_markers("needs") for it in mark.args):
            if not features.has(name, feature):
                pytest.skip(LACKS + feature)


def refuse_skip(report: pytest.TestReport | pytest.CollectReport) -> None:
    if report.skipped and LACKS not in str(report.longrepr):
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
    if request.node.get_closest_marker("parallel"):
        options += ("--parallel",)
    if request.node.get_closest_marker("mlx5"):
        options += ("--adapter", "mlx5")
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
