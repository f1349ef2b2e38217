"""The parts of the benchmark. Each yields rows of the table, with the records behind them."""

import math
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from budgets import metrics, uniform
from budgets.peers import PEERS
from budgets.subjects import DISTILBERT, GPT2, SMOLLM2, Subject
from budgets.workshop import Workshop

# The options of --qopt-quantize, and the percentage by which perplexity may rise.
PERPLEXITY_TARGETS = {
    "W4, blocks of 128": ("weights=u4-affine-block128-f16 algorithm=awq+gptq", 4),
    "W8A8": ("weights=i8-symmetric-channel activations=dynamic algorithm=smoothquant+gptq", 1.5),
}
BITS = (3.5, 4.5, 6)
# The uniform rivals may take float elements and blocks of 16, which the default candidates lack.
RIVAL_CANDIDATES = (
    "default",
    *(f"u{bits}-affine-block{block}-f16" for bits, block in ((3, 16), (4, 16), (6, 64))),
    *(f"nf4-symmetric-{grain}-f16" for grain in ("channel", "block128", "block64", "block32")),
    *(f"f4E2M1FN-symmetric-block{block}-f16" for block in (32, 16)),
)
# The passes before planning. A uniform scheme rounds each row alone, so they would not change it.
TABLES = {"whole": (), "split": ("--qopt-split-tables",)}
# The KL of a plan over that of its rival.
PEER_RATIO, UNIFORM_RATIO = 0.5, 0.75
REDUCTION, ACCURACY_DROP = 7, 1
COLD_SECONDS, PEAK_BYTES, SECOND_BUDGET_SHARE = 20 * 60, 6e9, 0.25


@dataclass(frozen=True)
class Row:
    figure: str
    measured: str
    target: str
    is_met: bool
    basis: str
    records: object


def auto(shop: Workshop) -> Iterator[Row]:
    flags = (shop.auto_pass(f"max-bytes={size}") for size in ("80M", "65M"))
    runs = cold, second = shop.measure_from_cold(*flags)
    seconds, peak = cold["seconds"], max(run["peak_bytes"] for run in runs)
    share = second["seconds"] / seconds
    yield Row(
        "time of `--qopt-auto`",
        f"{seconds / 60:.1f} min",
        f"< {COLD_SECONDS // 60} min",
        seconds < COLD_SECONDS,
        "80M, from an empty cache",
        cold,
    )
    target = f"< {PEAK_BYTES / 1e9:g} GB"
    yield Row("its peak memory", f"{peak / 1e9:.2f} GB", target, peak < PEAK_BYTES, "", runs)
    yield Row(
        "a second budget's time over that",
        f"{share:.2f}",
        f"< {SECOND_BUDGET_SHARE}",
        share < SECOND_BUDGET_SHARE,
        f"65M, {second['seconds']:.0f} s",
        second,
    )


def perplexity(shop: Workshop) -> Iterator[Row]:
    samples = shop.reported(shop.args.perplexity_windows)
    for name, (options, limit) in PERPLEXITY_TARGETS.items():
        ours = shop.measure(shop.quantize_pass(f"{options} include={GPT2.matmuls}"), samples)
        rise = metrics.perplexity_rise(ours["scores"])
        before, after = (metrics.perplexity(ours["scores"][key]) for key in ("float_loss", "loss"))
        yield Row(
            f"rise in perplexity, {name}",
            f"{rise:+.2f}%",
            f"≤ {limit}%",
            rise.value <= limit,
            f"{before:.2f} to {after:.2f} on {len(samples)} windows, with `{options}`",
            ours,
        )


def compare_kl(figure: str, ours: dict, rival: dict, budget: int, limit: float, basis: str) -> Row:
    """A plan that is over its budget misses the target, whatever its KL."""
    kl = ours["scores"]["kl"], rival["scores"]["kl"]
    ratio = metrics.ratio(*kl)
    return Row(
        figure,
        f"{ratio:.3f}",
        f"≤ {limit}",
        ratio.value <= limit and ours["bytes"] <= budget,
        f"{metrics.mean(kl[0]):.4f} in {ours['bytes']:,} of {budget:,} bytes, "
        f"against {metrics.mean(kl[1]):.4f} {basis}; {len(kl[0])} windows",
        {"plan": ours, "rival": rival},
    )


def _add_float_rest(shop: Workshop, weights: int, size: int) -> int:
    """The bytes of the whole model if `weights` of its f32 values take `size` bytes."""
    return shop.float_bytes - 4 * weights + size


def peers(shop: Workshop) -> Iterator[Row]:
    samples = shop.reported(shop.args.windows)
    for name in shop.args.peers:
        peer = shop.measure_peer(name, samples)
        budget = _add_float_rest(shop, peer["weights"], peer["bytes"])
        options = f"max-bytes={budget} include={shop.subject.matmuls}"
        ours = shop.measure(shop.auto_pass(options), samples)
        basis = f"at {8 * peer['bytes'] / peer['weights']:.2f} bits a weight"
        yield compare_kl(
            f"KL over that of {PEERS[name].title}", ours, peer, budget, PEER_RATIO, basis
        )


def _mean_kl(record: dict) -> float:
    kl = metrics.mean(record["scores"]["kl"]).value
    return math.inf if math.isnan(kl) else kl


def plans(shop: Workshop) -> Iterator[Row]:
    samples, algorithm = shop.reported(shop.args.windows), f"algorithm={shop.args.algorithm}"

    for bits in shop.args.bits:
        size = uniform.count_budget(shop.shapes, bits)
        budget = _add_float_rest(shop, uniform.count_weights(shop.shapes), size)
        # The rival is the best on the reported samples themselves, which can only favour it.
        rivals = {
            each.word: shop.measure(shop.quantize_pass(f"weights={each.word} {algorithm}"), samples)
            for each in uniform.list_contenders(shop.shapes, bits, shop.args.exhaustive)
        }
        tried = {word: _mean_kl(record) for word, record in rivals.items()}
        word = min(tried, key=tried.get)
        best = rivals[word] | {"tried": tried}
        if best["bytes"] > budget:
            sys.exit(f"error: {word} takes {best['bytes']:,} bytes, over the budget of {budget:,}")
        options = f"max-bytes={budget} {algorithm} candidates={','.join(RIVAL_CANDIDATES)}"
        basis = f"for `{word}`, the best of {len(tried)}"
        for tables in shop.args.tables:
            before = TABLES[tables]
            ours = shop.measure(shop.auto_pass(options, before), samples, before)
            figure = f"KL over the best uniform scheme's, {bits:g} bits, vocabulary {tables}"
            yield compare_kl(figure, ours, best, budget, UNIFORM_RATIO, basis)


def classifier(shop: Workshop) -> Iterator[Row]:
    ours = shop.measure(shop.auto_pass("max-bytes=14%"), shop.reported(None))
    scores, sizes = ours["scores"], (shop.files.model.stat().st_size, ours["file_bytes"])
    reduction, drop = sizes[0] / sizes[1], metrics.accuracy_drop(scores)
    before, after = (metrics.mean(scores[key]).value for key in ("float_accuracy", "accuracy"))
    yield Row(
        "times smaller",
        f"{reduction:.2f}",
        f"≥ {REDUCTION}",
        reduction >= REDUCTION,
        "a file of {:,} bytes to one of {:,}".format(*sizes),
        sizes,
    )
    yield Row(
        "drop in SST-2 accuracy",
        f"{drop:.2f} pt",
        f"≤ {ACCURACY_DROP} pt",
        drop.value <= ACCURACY_DROP,
        f"{before:.2%} to {after:.2%} on {len(scores['accuracy'])} sentences",
        ours,
    )


# In the order they run: the first fills the cache that the next three read.
PARTS: dict[str, tuple[Callable[[Workshop], Iterator[Row]], tuple[Subject, ...]]] = {
    "auto": (auto, (GPT2,)),
    "perplexity": (perplexity, (GPT2,)),
    "plans": (plans, (GPT2,)),
    "peers": (peers, (GPT2, SMOLLM2)),
    "classifier": (classifier, (DISTILBERT,)),
}
