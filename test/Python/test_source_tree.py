"""Dependencies between the folders of lib point one way, and their names do not clash."""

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


def test_no_two_headers_define_one_type():
    """The linker would silently give both the inline members of one."""
    homes = {}
    for path in [*ROOT.glob("lib/**/*.h"), *ROOT.glob("include/qopt/**/*.h")]:
        text = path.read_text()
        scope = re.findall(r"^namespace ([\w:]+) \{", text, re.M)[:1]
        for name in set(re.findall(r"^(?:struct|class|enum class) (\w+) [^;\n]*\{", text, re.M)):
            homes.setdefault("::".join([*scope, name]), []).append(path)
    assert "mlir::qopt::Tensor" in homes
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}
