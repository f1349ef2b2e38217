"""Runs the models in PyTorch: in float, and with the weights that a peer has rounded."""

import fnmatch
import json
from pathlib import Path

import numpy as np
import torch
import transformers

from budgets.peers import PEERS
from budgets.subjects import Reference, Subject, score, split_labels
from networks.catalog import Files, read_batch
from networks.text import load_text_model, tensors

transformers.logging.disable_progress_bar()


def _load(subject):
    if subject.is_classifier:
        return load_text_model(transformers.AutoModelForSequenceClassification, subject.source)
    return load_text_model(transformers.AutoModelForCausalLM, subject.source)


def _run(model, inputs):
    return model(**tensors(inputs)).logits.numpy()


def _matrices(model):
    """Returns a view of each weight as [output channels, reduction], a tied one once."""
    matrices = {}
    for name, weight in model.named_parameters():
        if weight.ndim == 2:
            layer = name.removesuffix(".weight")
            is_transposed = isinstance(model.get_submodule(layer), transformers.Conv1D)
            matrices[layer] = weight.T if is_transposed else weight
    return matrices


def _save(path, write):
    partial = path.with_suffix(".partial")
    with partial.open("wb") as stream:
        write(stream)
    partial.replace(path)


@torch.no_grad()
def write_reference(subject: Subject, files: Files, samples: list[Path]) -> None:
    model, reference = _load(subject), Reference(files)
    head = model.classifier if subject.is_classifier else model.lm_head
    arrays = {name: value.numpy() for name, value in head.state_dict().items()}
    shapes = json.dumps({name: matrix.shape for name, matrix in _matrices(model).items()})
    reference.folder.mkdir(exist_ok=True)
    _save(reference.head, lambda stream: np.savez(stream, **arrays))
    _save(reference.shapes, lambda stream: stream.write(shapes.encode()))

    # Without its last layer the model gives that layer's input, if nothing follows the layer.
    first, _ = split_labels(read_batch(samples[0]))
    logits = _run(model, first)
    head.forward = lambda states: states
    rebuilt = _run(model, first) @ arrays["weight"].T + arrays.get("bias", 0)
    np.testing.assert_allclose(rebuilt, logits, atol=1e-5 * np.abs(logits).max())

    for sample in samples:
        states = _run(model, split_labels(read_batch(sample))[0])
        rows = states.reshape(-1, states.shape[-1])
        _save(reference.states(sample), lambda stream, rows=rows: np.save(stream, rows))


@torch.no_grad()
def score_peer(peer: str, subject: Subject, files: Files, samples: list[Path]) -> dict:
    """Lets a peer quantize the matmuls, and returns how many weights took how many bytes."""
    model, weights, size = _load(subject), 0, 0
    for name, matrix in _matrices(model).items():
        if fnmatch.fnmatchcase(name, subject.matmuls):
            rounded, stored = PEERS[peer].quantize(matrix.contiguous().numpy())
            matrix.copy_(torch.from_numpy(rounded))
            weights, size = weights + matrix.numel(), size + stored
    scores = score(lambda inputs: _run(model, inputs), files, samples)
    return {"weights": weights, "bytes": size, "scores": scores}
