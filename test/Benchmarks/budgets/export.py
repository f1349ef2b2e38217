"""Fetches a model and writes it for qopt, with its data.

Calibration and tuning data are disjoint parts of one split, and evaluation data is another split.
"""

from pathlib import Path

import numpy as np
import torch
import transformers

from networks.catalog import Files, write_batches
from networks.text import import_text_model, read_sst2, token_batch

WINDOW = 256
CALIBRATION_WINDOWS = 128
TUNING_WINDOWS = 64
TUNING_SENTENCES = 128


def _windows(path, tokenizer):
    """Cuts a text into windows and shuffles them, so that the first few are a fair sample."""
    ids = tokenizer(path.read_text(encoding="utf-8"), verbose=False).input_ids
    windows = np.reshape(ids[: len(ids) // WINDOW * WINDOW], (-1, WINDOW))
    return [token_batch(window) for window in np.random.default_rng(0).permutation(windows)]


def _sentences(path, tokenizer):
    batches, labels = read_sst2(path, tokenizer)
    pairs = zip(batches, labels[:, None], strict=True)
    return [batch | {"labels": label} for batch, label in pairs]


@torch.no_grad()
def write_language_model(source: str, files: Files, data: Path) -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    windows = _windows(data / "valid.txt", tokenizer)
    write_batches(files.calibration, windows[:CALIBRATION_WINDOWS])
    write_batches(files.tuning, windows[CALIBRATION_WINDOWS:][:TUNING_WINDOWS])
    write_batches(files.evaluation, _windows(data / "test-first-half.txt", tokenizer))
    import_text_model(transformers.AutoModelForCausalLM, source, files.model, use_cache=False)


@torch.no_grad()
def write_classifier(source: str, files: Files, data: Path) -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    sentences = _sentences(data / "train-sample.tsv", tokenizer)
    write_batches(files.calibration, sentences[:-TUNING_SENTENCES])
    write_batches(files.tuning, sentences[-TUNING_SENTENCES:])
    write_batches(files.evaluation, _sentences(data / "dev.tsv", tokenizer))
    import_text_model(transformers.AutoModelForSequenceClassification, source, files.model)
