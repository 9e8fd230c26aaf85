# SPDX-License-Identifier: GPL-2.0
"""Every page of the manual can be found, and every page or file that the manual names exists."""

import re

import pytest

from harness import PROJECT
from harness.manual import PAGES

FOLDER = PROJECT / "Documentation"
NAMES = {page.name for page in FOLDER.glob("*.rst")}

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def pages_named_in(path):
    return set(re.findall(r"\b[\w-]+\.rst\b", path.read_text()))


@pytest.mark.parametrize("contents", ["Documentation/index.rst", "README.md"])
def test_the_contents_list_every_page(contents):
    path = PROJECT / contents
    assert NAMES - pages_named_in(path) - {path.name} == set()


@every_page
def test_the_pages_that_it_names_exist(page):
    assert pages_named_in(page) - NAMES == set()


@every_page
def test_the_source_files_that_it_names_exist(page):
    text = page.read_text()
    paths = re.findall(r"`((?:Documentation|rust|scripts|tools)/[\w./-]+)`", text)
    if page.suffix == ".md":
        paths += re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", text)
    assert [path for path in paths if not (PROJECT / path).exists()] == []
