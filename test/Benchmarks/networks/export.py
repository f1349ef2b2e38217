"""Fetches each network and writes it for qopt and for ONNX Runtime, with its data.

Only the export needs PyTorch.
"""

import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import huggingface_hub
import numpy as np
import onnxruntime
import skimage
import timm
import torch
import transformers

import qopt
from networks.catalog import Batch, Files, Network, write_batches
from networks.text import EXAMPLE, import_text_model, read_sst2, tensors, token_batch

ROOT = Path(__file__).resolve().parents[3]
OPSET = 17
WINDOW = 256
WINDOWS = 16
CALIBRATION_PHOTOS = ("coffee", "hubble_deep_field", "retina", "rocket")
EVALUATION_PHOTOS = ("astronaut", "chelsea", "immunohistochemistry", "stereo_motorcycle")
CROPS_PER_PHOTO = 64


@dataclass
class Export:
    """A network in its source framework, and its data."""

    run: Callable[[Batch], np.ndarray]
    calibration: list[Batch]
    evaluation: list[Batch]
    timed: Callable[..., Batch]
    labels: np.ndarray | None = None


def _split(name, array, size):
    return [{name: array[start : start + size]} for start in range(0, len(array), size)]


def _export_onnx(model, example, axes, path):
    torch.onnx.export(
        model.eval(),
        tuple(tensors(example).values()),
        path,
        input_names=list(example),
        output_names=["logits"],
        dynamic_axes=dict.fromkeys(example, axes),
        opset_version=OPSET,
        dynamo=False,
    )


def _image_classifier(model, name, calibration, evaluation, batch, files, labels=None):
    _export_onnx(model, {name: calibration[:2]}, {0: "batch"}, files.onnx)
    return Export(
        lambda inputs: model(*tensors(inputs).values()).numpy(),
        _split(name, calibration, batch),
        _split(name, evaluation, batch),
        lambda count: {name: evaluation[:count]},
        labels,
    )


def _cnn(network, files, data):
    """Gives PyTorch the weights of the committed model, the only copy that there is."""
    example = ROOT / network.source
    sys.path.insert(0, str(example))
    import dataset
    import train

    shutil.copy(example / "model.mlirbc", files.model)
    text = subprocess.check_output(["mlir-opt-22", files.model], text=True)
    # A resource is printed as its alignment, four bytes, and then its data.
    blobs = dict(re.findall(r'([\w.]+): "0x\w{8}(\w+)"', text))
    model = train.make_network().eval()
    for name, weight in model.state_dict().items():
        values = torch.frombuffer(bytearray.fromhex(blobs[name]), dtype=torch.float32)
        weight.copy_(values.view_as(weight))
    images, labels = dataset.load("t10k")
    calibration = dataset.load("train")[0][:1000]
    return _image_classifier(model, "input", calibration, images, 100, files, labels)


def _crops(photos, config):
    """Returns random square crops of scikit-image's photographs, normalized for the model."""
    random = np.random.default_rng(0)
    crops = []
    for name in photos:
        photo = getattr(skimage.data, name)()
        photo = photo[0] if isinstance(photo, tuple) else photo
        for _ in range(CROPS_PER_PHOTO):
            side = int(min(photo.shape[:2]) * random.uniform(0.4, 1))
            top, left = (random.integers(extent - side + 1) for extent in photo.shape[:2])
            crop = photo[top : top + side, left : left + side]
            crops.append(skimage.transform.resize(crop, config["input_size"][1:]))
    normalized = (np.stack(crops) - config["mean"]) / config["std"]
    return np.ascontiguousarray(normalized.transpose(0, 3, 1, 2), np.float32)


def _resnet18(network, files, data):
    model = timm.create_model(f"hf_hub:{network.source}", pretrained=True).eval()
    calibration = _crops(CALIBRATION_PHOTOS, model.pretrained_cfg)
    evaluation = _crops(EVALUATION_PHOTOS, model.pretrained_cfg)
    axes = ({0: torch.export.Dim.DYNAMIC},)
    qopt.from_torch(model, [torch.from_numpy(calibration[:2])], dynamic_shapes=axes).save(
        files.model
    )
    return _image_classifier(model, "x", calibration, evaluation, 8, files)


def _timed_tokens(batches, with_types=False):
    stream = np.concatenate([batch["input_ids"].ravel() for batch in batches])
    return lambda count, length: token_batch(
        stream[: count * length].reshape(count, length), with_types
    )


class _Logits(torch.nn.Module):
    """A text model with positional arguments and one result, as the ONNX exporter needs it."""

    def __init__(self, model, fixed):
        super().__init__()
        self.model, self.fixed = model, fixed

    def forward(self, input_ids, attention_mask):
        return self.model(input_ids=input_ids, attention_mask=attention_mask, **self.fixed).logits


def _text_model(loader, network, files, **fixed):
    """Exports a model of the transformers library for both sides, and returns a way to run it."""
    logits = _Logits(import_text_model(loader, network.source, files.model, **fixed), fixed)
    _export_onnx(logits, EXAMPLE, {0: "batch", 1: "length"}, files.onnx)
    return lambda batch: logits(**tensors(batch)).numpy()


def _distilbert(network, files, data):
    tokenizer = transformers.AutoTokenizer.from_pretrained(network.source)
    calibration, _ = read_sst2(data / "sst-2/train-sample.tsv", tokenizer)
    evaluation, labels = read_sst2(data / "sst-2/dev.tsv", tokenizer)
    run = _text_model(transformers.AutoModelForSequenceClassification, network, files)
    return Export(run, calibration, evaluation, _timed_tokens(evaluation), labels)


def _minilm(network, files, data):
    tokenizer = transformers.AutoTokenizer.from_pretrained(network.source)
    calibration, _ = read_sst2(data / "sst-2/train-sample.tsv", tokenizer, with_types=True)
    evaluation, _ = read_sst2(data / "sst-2/dev.tsv", tokenizer, with_types=True)
    shutil.copy(huggingface_hub.hf_hub_download(network.source, "onnx/model.onnx"), files.onnx)
    qopt.from_onnx(files.onnx).save(files.model)
    session = onnxruntime.InferenceSession(files.onnx)
    timed = _timed_tokens(evaluation, with_types=True)
    return Export(lambda batch: session.run(None, batch)[0], calibration, evaluation, timed)


def _language_model(network, files, data):
    tokenizer = transformers.AutoTokenizer.from_pretrained(network.source)

    def windows(name):
        text = (data / "wikitext-2" / name).read_text(encoding="utf-8")
        ids = tokenizer(text, truncation=True, max_length=WINDOWS * WINDOW).input_ids
        return [token_batch(window) for window in np.reshape(ids, (WINDOWS, WINDOW))]

    calibration, evaluation = windows("valid.txt"), windows("test-first-half.txt")
    run = _text_model(transformers.AutoModelForCausalLM, network, files, use_cache=False)
    return Export(run, calibration, evaluation, _timed_tokens(evaluation))


_EXPORTERS = {
    "cnn": _cnn,
    "resnet18": _resnet18,
    "distilbert": _distilbert,
    "minilm": _minilm,
    "gpt2": _language_model,
    "smollm2": _language_model,
}


@torch.no_grad()
def write(network: Network, files: Files, data: Path | None) -> None:
    """Fills the empty folder of `files`."""
    export = _EXPORTERS[network.name](network, files, data)
    write_batches(files.calibration, export.calibration)
    write_batches(files.evaluation, export.evaluation)
    for size in network.timed:
        np.savez(files.timed(size), **export.timed(*map(int, size.split("x"))))
    np.save(files.first_output, export.run(export.evaluation[0]))
    expected = export.labels
    if expected is None:
        expected = network.metric.collect(export.run, export.evaluation)
    np.save(files.expected, expected)
