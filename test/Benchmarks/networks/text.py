"""Imports the models of the transformers library, and makes their inputs."""

import csv

import numpy as np
import torch

import qopt


def tensors(batch):
    return {name: torch.from_numpy(array) for name, array in batch.items()}


def token_batch(ids, with_types=False):
    ids = np.atleast_2d(np.asarray(ids, np.int64))
    batch = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    return batch | {"token_type_ids": np.zeros_like(ids)} if with_types else batch


EXAMPLE = token_batch(np.arange(14).reshape(2, 7))


def read_sst2(path, tokenizer, with_types=False):
    """Returns one unpadded batch for each sentence, and the labels."""
    with path.open(newline="", encoding="utf-8") as stream:
        rows = list(csv.DictReader(stream, delimiter="\t", quoting=csv.QUOTE_NONE))
    batches = [token_batch(tokenizer(row["sentence"]).input_ids, with_types) for row in rows]
    return batches, np.array([int(row["label"]) for row in rows])


def load_text_model(loader, source):
    return loader.from_pretrained(source, dtype=torch.float32, attn_implementation="eager")


def import_text_model(loader, source, path, **fixed):
    """Saves a model for qopt, with a dynamic batch and length, and returns PyTorch's."""
    model = load_text_model(loader, source)
    length = torch.export.Dim("length", max=model.config.max_position_embeddings)
    extents = {0: torch.export.Dim("batch"), 1: length}
    axes = dict.fromkeys(EXAMPLE, extents) | dict.fromkeys(fixed)
    qopt.from_torch(model, kwargs=tensors(EXAMPLE) | fixed, dynamic_shapes=axes).save(path)
    return model
