"""Dependencies between the folders of lib point one way."""

import re

from support import ROOT

# A folder may include those before it.
ORDER = [
    "Support",
    "Numerics",
    "Target",
    "Algorithms",
    "Dialect",
    "Model",
    "Transforms",
    "Conversion",
    "Analysis",
    "Report",
    "Planner",
    "Benchmark",
    "Codegen",
    "Pipelines",
    "Execution",
    "CAPI",
]


def includes(root):
    """Yields each file in a folder of `root`, that folder, and a header that the file includes."""
    for path in sorted([*root.glob("*/**/*.h"), *root.glob("*/**/*.cpp")]):
        for header in re.findall(r'^#include "(.+)"', path.read_text(), re.M):
            yield path, path.relative_to(root).parts[0], header


def test_a_folder_includes_only_earlier_ones():
    pairs = [
        (path, folder, header.removeprefix("qopt/").split("/")[0])
        for root in (ROOT / "lib", ROOT / "include/qopt")
        for path, folder, header in includes(root)
    ]
    assert {folder for _, folder, _ in pairs} == set(ORDER)
    for path, folder, used in pairs:
        assert used not in ORDER[ORDER.index(folder) + 1 :], f"{path} includes {used}"
