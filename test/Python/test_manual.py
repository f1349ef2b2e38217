"""The manual as a whole: its commands run, its links lead somewhere, its reference is current."""

import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from doc_pages import find_sections, read_blocks, run_blocks, run_page, without_blocks
from support import BIN_DIR, ROOT, TIMEOUT, run

DOCS = ROOT / "docs"
EXAMPLE = ROOT / "python/examples/fashion_mnist"
PAGES = ["../README.md", *sorted(str(path.relative_to(DOCS)) for path in DOCS.rglob("*.md"))]
LINK = re.compile(r"\]\((?!https?:)([^)\s]+)\)")
SOURCE_PATH = re.compile(r"`((?:examples|include|lib|python|test|tools)/[\w./-]+)`")
COMMAND = re.compile(r"^\s*(\$ )?(qopt(-opt|-run|-compile)?|tools/dev) ", re.MULTILINE)


def blocks_without_a_test():
    """Returns, for each page that has any, the commands that no other test runs."""
    tests = "".join(path.read_text() for path in Path(__file__).parent.glob("test_*.py"))
    named = re.findall(r'run_page\(\s*"([^"]+)"', tests)
    taken = {block.where for page in named for block in read_blocks(page)}
    left = {page: [b for b in read_blocks(page) if b.where not in taken] for page in PAGES}
    return {
        page: blocks
        for page, blocks in left.items()
        if any(block.action in ("run", "fails") for block in blocks)
    }


def test_tutorial(tmp_path):
    (tmp_path / "build").mkdir()
    (tmp_path / "build/bin").symlink_to(BIN_DIR)
    (tmp_path / "python").symlink_to(ROOT / "python")
    run_page("tutorial.md", tmp_path)
    folder = tmp_path / "build/tutorial"
    (exact,) = run(folder / "model.mlirbc", np.load(folder / "x.npy"))
    assert np.load(folder / "y.npy").argmax(1).tolist() == exact.argmax(1).tolist()


@pytest.fixture(scope="module")
def tutorial_files(tmp_path_factory):
    """The files of the tutorial, with fewer samples."""
    folder = tmp_path_factory.mktemp("tutorial")
    images, labels = runpy.run_path(str(EXAMPLE / "dataset.py"))["load"]("t10k")
    shutil.copy(EXAMPLE / "model.mlirbc", folder)
    np.save(folder / "samples.npy", images[:64])
    np.save(folder / "labels.npy", labels[:64])
    np.save(folder / "x.npy", images[-4:])
    return folder


@pytest.mark.parametrize("page", blocks_without_a_test())
def test_commands(page, tutorial_files, tmp_path):
    shutil.copytree(tutorial_files, tmp_path, dirs_exist_ok=True)
    assert run_blocks(blocks_without_a_test()[page], tmp_path)


def test_no_command_poses_as_a_listing():
    listings = [block for page in PAGES for block in read_blocks(page) if block.action == "show"]
    assert not [block.where for block in listings if COMMAND.search(block.text)]


def leads_somewhere(path, anchor):
    return path.exists() and (not anchor or anchor in find_sections(path.read_text()))


def find_dead_links(page):
    """Returns a page's links, and the paths from the root that it quotes, that lead nowhere."""
    prose = without_blocks(page.read_text())
    dead = [path for path in SOURCE_PATH.findall(prose) if not (ROOT / path).exists()]
    for link in LINK.findall(prose):
        name, _, anchor = link.partition("#")
        if not leads_somewhere(page.parent / name if name else page, anchor):
            dead.append(link)
    return dead


def test_links():
    dead = {page: links for page in PAGES if (links := find_dead_links(DOCS / page))}
    assert dead == {}


def test_dead_links_are_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A `b`\n[1](#a-b) [2](page.md#a) [3](gone.md) `lib/Gone.h` `lib/Dialect`")
    assert find_dead_links(page) == ["lib/Gone.h", "page.md#a", "gone.md"]


def test_links_from_the_sources():
    folders = [ROOT / name for name in ("cmake", "include", "lib", "python", "test", "tools")]
    files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    texts = (path.read_text(errors="ignore") for path in files if path.suffix != ".pyc")
    links = {link for text in texts for link in re.findall(r"docs/([\w/-]+\.md)#?([\w-]*)", text)}
    assert links
    assert not [name for name, anchor in links if not leads_somewhere(DOCS / name, anchor)]


def test_the_readme_links_to_every_page():
    table = (ROOT / "README.md").read_text().partition("## Manual")[2]
    assert {f"docs/{page}" for page in PAGES[1:]} <= set(LINK.findall(table))


def test_the_reference_is_current(tmp_path):
    command = [sys.executable, ROOT / "tools/docs/reference.py", "--output", tmp_path]
    subprocess.run(command, check=True, timeout=TIMEOUT)
    for page in (DOCS / "reference").iterdir():
        assert page.read_text() == (tmp_path / page.name).read_text(), "run `tools/dev docs`"


def test_the_reference_has_every_pass():
    usage = subprocess.check_output([BIN_DIR / "qopt-opt", "--help"], text=True)
    passes = set(re.findall(r"^ {6}(--\S*qopt\S*) ", usage, re.MULTILINE))
    assert passes == set(
        re.findall(r"`(--\S*qopt[\w-]*)`", (DOCS / "reference/passes.md").read_text())
    )
