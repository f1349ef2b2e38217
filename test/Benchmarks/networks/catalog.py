"""The networks of the benchmark, how each is scored, and the files that are kept for it."""

import contextlib
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

Batch = dict[str, np.ndarray]


@dataclass(frozen=True)
class Metric:
    """A score, in two steps so that only a summary of each batch's output is kept."""

    name: str
    summarize: Callable[[Batch, np.ndarray], np.ndarray]
    score: Callable[[np.ndarray, np.ndarray], float]

    def collect(self, model: Callable[[Batch], np.ndarray], batches: Iterable[Batch]) -> np.ndarray:
        return np.concatenate([self.summarize(batch, model(batch)) for batch in batches])


def _top_class(batch, logits):
    return logits.argmax(-1)


def _percent_equal(classes, expected):
    return 100 * float(np.mean(classes == expected))


def _next_token_loss(batch, logits):
    logits = logits[:, :-1] - logits[:, :-1].max(-1, keepdims=True)
    chosen = np.take_along_axis(logits, batch["input_ids"][:, 1:, None], -1)[..., 0]
    return (np.log(np.exp(logits).sum(-1, dtype=np.float64)) - chosen).ravel()


def _sentence_embedding(batch, states):
    pooled = (states * batch["attention_mask"][..., None]).sum(1)
    return pooled / np.linalg.norm(pooled, axis=-1, keepdims=True)


ACCURACY = Metric("accuracy, %", _top_class, _percent_equal)
AGREEMENT = Metric("top-1 agreement with float, %", _top_class, _percent_equal)
PERPLEXITY = Metric("perplexity", _next_token_loss, lambda loss, _: float(np.exp(loss.mean())))
COSINE = Metric(
    "cosine with float, %",
    _sentence_embedding,
    lambda vectors, expected: 100 * float((vectors * expected).sum(-1).mean()),
)


@dataclass(frozen=True)
class Network:
    name: str
    source: str
    metric: Metric
    # The options of --qopt-quantize.
    options: str
    # The inputs to time, as batch sizes or as batch x sequence length.
    timed: tuple[str, ...]
    # The subfolder of the text data that it reads.
    text: str | None = None


# As ONNX Runtime recommends: static for convolutional networks, dynamic for transformers. Language
# models have a few huge features, which would take all the precision of a row with one scale.
STATIC, DYNAMIC = "activations=static", "activations=dynamic"
DYNAMIC_BLOCKS = f"{DYNAMIC} activation-scheme=i8-symmetric-block32"

NETWORKS = {
    network.name: network
    for network in (
        Network("cnn", "python/examples/fashion_mnist", ACCURACY, STATIC, ("1", "100")),
        Network("resnet18", "timm/resnet18.a1_in1k", AGREEMENT, STATIC, ("1",)),
        Network(
            "distilbert",
            "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
            ACCURACY,
            DYNAMIC,
            ("1x16", "1x128"),
            "sst-2",
        ),
        Network("minilm", "Xenova/all-MiniLM-L6-v2", COSINE, DYNAMIC, ("1x128",), "sst-2"),
        Network(
            "gpt2", "openai-community/gpt2", PERPLEXITY, DYNAMIC_BLOCKS, ("1x128",), "wikitext-2"
        ),
        Network(
            "smollm2",
            "HuggingFaceTB/SmolLM2-135M-Instruct",
            PERPLEXITY,
            DYNAMIC_BLOCKS,
            ("1x128",),
            "wikitext-2",
        ),
    )
}


class Files:
    """What is exported once for a network."""

    def __init__(self, folder: Path):
        self.folder = folder
        self.model = folder / "model.mlirbc"
        self.onnx = folder / "model.onnx"
        self.calibration = folder / "calibration"
        # For trying things out, so that no choice is made on the data that is reported.
        self.tuning = folder / "tuning"
        self.evaluation = folder / "evaluation"
        # The labels of the evaluation data, or else the source framework's summaries.
        self.expected = folder / "expected.npy"
        # The source framework's output for the first evaluation batch.
        self.first_output = folder / "first_output.npy"

    def timed(self, size: str) -> Path:
        return self.folder / f"timed-{size}.npz"


@contextlib.contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yields an empty folder that becomes `path` once it is filled, and not if that fails."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        folder = Path(scratch, path.name)
        folder.mkdir()
        yield folder
        folder.rename(path)


def read_batch(path: Path) -> Batch:
    with np.load(path) as arrays:
        return dict(arrays)


def read_batches(folder: Path) -> list[Batch]:
    return [read_batch(path) for path in sorted(folder.glob("*.npz"))]


def write_batches(folder: Path, batches: Iterable[Batch]) -> None:
    folder.mkdir()
    for index, batch in enumerate(batches):
        np.savez(folder / f"{index:04}.npz", **batch)
