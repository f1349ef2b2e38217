"""The process that runs one shard, on the request that a worker left in a folder."""

import os
import pickle
import shutil
import sys
import threading
from pathlib import Path

from qopt import Error, load
from qopt._native import Pass

# Held while the folder is removed, so that the process does not end halfway.
_cleaning = threading.Lock()


def _follow_worker(folder: Path) -> None:
    """The worker holds this process's input open and writes nothing, so its end is the worker's."""
    os.read(sys.stdin.fileno(), 1)
    with _cleaning:
        try:
            # Under another name, the pass cannot add files to it.
            shutil.rmtree(folder.rename(f"{folder}-ended"))
        finally:
            os._exit(1)


def main(folder: Path) -> None:
    model, name, options = pickle.loads((folder / "request").read_bytes())
    threading.Thread(target=_follow_worker, args=[folder], daemon=True).start()
    try:
        load(model)._run(Pass(name, options))
    except (Error, TypeError, ValueError) as error:
        (folder / "refusal").write_bytes(pickle.dumps(error))
    finally:
        _cleaning.acquire()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
