"""Scores a model's logits against the float model's, and gives means with standard errors."""

from dataclasses import dataclass

import numpy as np

# For each metric, a value for each sample: a window of text or a sentence.
Scores = dict[str, list[float]]


def _log_softmax(logits):
    shifted = logits - logits.max(-1, keepdims=True)
    shifted -= np.log(np.exp(shifted).sum(-1, keepdims=True, dtype=np.float64)).astype(logits.dtype)
    return shifted


def score_sample(expected: np.ndarray, logits: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """Compares two [positions, classes] arrays. Each figure is a mean over the positions."""
    rows = []
    # A row of a vocabulary's logits fits in the CPU's cache, and a whole window does not.
    for want, got, label in zip(expected, logits, labels, strict=True):
        log_p, log_q = _log_softmax(want), _log_softmax(got)
        kl = (np.exp(log_p) * (log_p - log_q)).sum(dtype=np.float64)
        is_right = np.isfinite(kl) and got.argmax() == label
        rows.append((kl, -log_q[label], -log_p[label], is_right, want.argmax() == label))
    names = "kl", "loss", "float_loss", "accuracy", "float_accuracy"
    return dict(zip(names, np.mean(np.array(rows, np.float64), axis=0).tolist(), strict=True))


@dataclass(frozen=True)
class Estimate:
    value: float
    error: float

    def __format__(self, spec: str) -> str:
        return f"{self.value:{spec}} ± {self.error:{spec.lstrip('+')}}"


def mean(values) -> Estimate:
    error = np.std(values, ddof=1) / np.sqrt(len(values)) if len(values) > 1 else np.nan
    return Estimate(float(np.mean(values)), float(error))


def ratio(numerators, denominators) -> Estimate:
    """The ratio of two means over the same samples, with its error to first order."""
    top, bottom = np.asarray(numerators), np.asarray(denominators)
    value = top.mean() / bottom.mean()
    return Estimate(float(value), mean((top - value * bottom) / bottom.mean()).error)


def perplexity(losses) -> float:
    return float(np.exp(np.mean(losses)))


def perplexity_rise(scores: Scores) -> Estimate:
    """In percent of the float model's perplexity."""
    rise = mean(np.subtract(scores["loss"], scores["float_loss"]))
    factor = float(np.exp(rise.value))
    return Estimate(100 * (factor - 1), 100 * factor * rise.error)


def accuracy_drop(scores: Scores) -> Estimate:
    """In percentage points."""
    return mean(100 * np.subtract(scores["float_accuracy"], scores["accuracy"]))
