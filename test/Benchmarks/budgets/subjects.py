"""The models of the benchmark, and the scoring of any version of one on its samples."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from budgets.metrics import Scores, score_sample
from networks.catalog import NETWORKS, Batch, Files, read_batch


@dataclass(frozen=True)
class Subject:
    name: str
    title: str
    source: str
    # The subfolder of the text data that it reads.
    text: str
    # The names of the matmuls in the transformer's blocks, as a glob.
    matmuls: str

    @property
    def is_classifier(self) -> bool:
        return self.text == "sst-2"


GPT2 = Subject("gpt2", "GPT-2", NETWORKS["gpt2"].source, "wikitext-2", "transformer.h.*")
SMOLLM2 = Subject(
    "smollm2", "SmolLM2-135M", "HuggingFaceTB/SmolLM2-135M", "wikitext-2", "model.layers.*"
)
DISTILBERT = Subject(
    "distilbert", "DistilBERT", NETWORKS["distilbert"].source, "sst-2", "distilbert.transformer.*"
)
SUBJECTS = {subject.name: subject for subject in (GPT2, SMOLLM2, DISTILBERT)}


class Reference:
    """PyTorch's float results.

    A window's logits take 50 MB, so what is kept is the input of the last layer, and that layer.
    """

    def __init__(self, files: Files):
        self.folder = files.folder / "reference"
        self.head = self.folder / "head.npz"
        # The [output channels, reduction] of each weight, a tied one once.
        self.shapes = self.folder / "shapes.json"

    def states(self, sample: Path) -> Path:
        return self.folder / f"{sample.parent.name}-{sample.stem}.npy"

    def read_shapes(self) -> dict[str, list[int]]:
        return json.loads(self.shapes.read_text())


def split_labels(batch: Batch) -> tuple[Batch, np.ndarray]:
    """Returns the inputs, and a label for each position: a sentence's class, or the next tokens."""
    inputs = {name: array for name, array in batch.items() if name != "labels"}
    return inputs, batch.get("labels", batch["input_ids"][0, 1:])


def score(model: Callable[[Batch], np.ndarray], files: Files, samples: list[Path]) -> Scores:
    reference = Reference(files)
    head = read_batch(reference.head)
    rows = []
    for sample in samples:
        inputs, labels = split_labels(read_batch(sample))
        expected = np.load(reference.states(sample))[: len(labels)] @ head["weight"].T
        expected += head.get("bias", 0)
        logits = model(inputs).reshape(-1, expected.shape[-1])[: len(labels)]
        rows.append(score_sample(expected, logits, labels))
    return {name: [row[name] for row in rows] for name in rows[0]}
