"""The harness that runs pages of the manual must notice a page that is wrong."""

import pytest

from doc_pages import run_page


def sh(text):
    return f"\n```sh\n{text}\n```\n"


def python(text):
    return f"\n```python\n{text}\n```\n"


def shown(text):
    return f"\n<!-- output -->\n```\n{text}\n```\n"


def run(folder, *parts):
    page = folder / "page.md"
    page.write_text("".join(parts))
    return run_page(page, folder)


def test_blocks_share_files_variables_and_names(tmp_path):
    assert run(
        tmp_path,
        "Save it\nas `inner/word.sh`:\n" + sh("echo saved"),
        sh("cd inner\nexport WORD=kept"),
        sh("bash word.sh\necho $WORD >&2"),
        "<!-- save: data.txt -->\n```\n41\n```\n",
        python("import os\nvalue = int(open('data.txt').read())"),
        "<!-- skip: it would fail -->" + sh("false"),
        "<!-- fails -->" + python("1 / 0"),
        shown("ZeroDivisionError: ..."),
        python("print(value + 1, os.environ['WORD'])"),
    )[1::3] == ["saved\nkept\n", "42 kept\n"]


def test_a_section_ends_at_the_next_heading_of_its_level(tmp_path):
    headings = ["# Page", "## The `a` pass", "### Inner", "## The `a` pass"]
    parts = [f"{heading}\n" + sh(f"# no heading\necho {n}") for n, heading in enumerate(headings)]
    assert len(run(tmp_path, *parts)) == 4
    assert run_page(f"{tmp_path}/page.md#the-a-pass", tmp_path) == ["1\n", "2\n"]
    assert run_page(f"{tmp_path}/page.md#the-a-pass-1", tmp_path) == ["3\n"]


@pytest.mark.parametrize(
    ("page", "message"),
    [
        (sh("false\ntrue"), "page.md:2 failed"),
        (sh("false | cat"), "failed"),
        (python("raise ValueError('the cause')"), "the cause"),
        (python("import os; os._exit(0)"), "failed"),
        ("<!-- fails -->" + sh("true"), "did not fail"),
        (sh("echo 12") + shown("1"), "not printed"),
        (sh("echo a; echo b") + shown("b\na"), "not printed"),
        ("<!-- outptu -->" + sh("true"), "unknown directive"),
        ("<!-- skip -->" + sh("true"), "needs a reason"),
        ("```mlir\nmodule {}\n```\n", "no block that runs"),
    ],
)
def test_a_wrong_page_fails(tmp_path, page, message):
    with pytest.raises(AssertionError, match=message):
        run(tmp_path, page)
