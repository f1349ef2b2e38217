"""Makes an interpreter that can load the sanitized C API, and prints its path.

ASan must be the first library of a process. The new interpreter has this one's packages, and
preloads ASan into itself and its copies, but not into compilers, emulators or browsers.
"""

import argparse
import re
import shlex
import site
import sys
import sysconfig
import venv
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder of the sanitize preset")
    build = parser.parse_args().build.resolve()
    cache = (build / "CMakeCache.txt").read_text()
    [runtime] = re.findall(r"^QOPT_ASAN_RUNTIME:FILEPATH=(.*)$", cache, re.MULTILINE)

    folder = build / "python"
    venv.create(folder, clear=True, symlinks=True)
    [packages] = folder.glob("lib/*/site-packages")
    lines = [f"import site; site.addsitedir({path!r})" for path in site.getsitepackages()]
    lines += [f"import os; os.environ.pop({name!r}, 0)" for name in ("LD_PRELOAD", "LSAN_OPTIONS")]
    (packages / "sanitized.pth").write_text("\n".join([*lines, ""]))

    # The manual runs these, which tests look for beside the interpreter.
    for script in Path(sysconfig.get_path("scripts")).glob("iree-*"):
        (folder / "bin" / script.name).symlink_to(script)

    # CPython does not free all its memory at exit, so leaks are sought only in the tools.
    variables = f"LD_PRELOAD={shlex.quote(runtime)} LSAN_OPTIONS=detect_leaks=0"
    interpreter = shlex.quote(str(Path(sys.executable).resolve()))
    for path in list(folder.glob("bin/python*")):
        path.unlink()
        path.write_text(f'#!/bin/bash\n{variables} exec -a "$0" {interpreter} "$@"\n')
        path.chmod(0o755)
    print(folder / "bin" / "python")


if __name__ == "__main__":
    main()
