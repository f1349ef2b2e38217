"""Measured sensitivity: its metrics, the ways a model is run, and the cache."""

import re
import subprocess
import time

import numpy as np
import pytest

from analysis_support import DIGITS, MODELS, WORDS, Network, relative_error, round_trip
from oracle import Oracle, Scheme
from support import BIN_DIR, TIMEOUT, dense, diagnostic, opt, run, tool

WORD = "i4-affine-channel"
NUMBER = r"-?\d\.\d+e[-+]\d+"
# The 97.5th percentile of Student's t for 11 degrees of freedom.
T_11 = 2.200985


def analyze(model, options, *before):
    return opt(model, *before, f"--qopt-analyze-sensitivity={options}")


def annotations(text):
    """Returns the fields of each qopt.sensitivity: those of the ops, and last the function's."""
    found = []
    for body in re.findall(r"qopt\.sensitivity = #qopt\.sensitivity<([^{}]*)", text):
        fields = dict(re.findall(r"(metric|depth) = (\w+)", body))
        fields |= {key: float(x) for key, x in re.findall(rf"(\w+) = ({NUMBER})", body)}
        for key, estimate in re.findall(r"(\w+) = <([^<>=]*)(?:>|$)", body):
            fields[key] = [float(x) for x in re.findall(NUMBER, estimate)]
        found.append(fields)
    return found[1:] + found[:1]


def field(text, key):
    return [fields[key] for fields in annotations(text)]


def ranks(values):
    values = np.asarray(values)
    return [(values < x).sum() + (values == x).sum() / 2 for x in values]


def log_softmax(y):
    y = y.astype(np.float64) - y.max(-1, keepdims=True)
    return y - np.log(np.exp(y).sum(-1, keepdims=True))


def test_metrics_and_intervals_of_masked_sequences(tmp_path):
    rng = np.random.default_rng(1)
    w = (rng.normal(size=(9, 16)) / 3).astype(np.float32)
    x = rng.normal(size=(13, 20, 16)).astype(np.float32)
    mask = (np.arange(20) < rng.integers(5, 21, (13, 1))).astype(np.int64)
    before, after = x @ w.T, x @ round_trip(w, WORDS[WORD]).T
    labels = (before + rng.normal(size=before.shape)).argmax(-1)
    labels[:, 2] = labels[4] = -100
    np.savez(tmp_path / "data.npz", x=x, mask=mask, y=labels)
    model = f"""
    func.func @main(%x: tensor<5x20x16xf32> {{qopt.name = "x"}},
                    %mask: tensor<5x20xi64> {{qopt.name = "mask"}}) -> tensor<5x20x9xf32> {{
      %w = arith.constant {dense(w.T)}
      %zero = arith.constant dense<0.0> : tensor<100x9xf32>
      %rows = tensor.collapse_shape %x [[0, 1], [2]] : tensor<5x20x16xf32> into tensor<100x16xf32>
      %y = linalg.matmul ins(%rows, %w : tensor<100x16xf32>, tensor<16x9xf32>)
          outs(%zero : tensor<100x9xf32>) -> tensor<100x9xf32>
      %z = tensor.expand_shape %y [[0, 1], [2]] output_shape [5, 20, 9]
          : tensor<100x9xf32> into tensor<5x20x9xf32>
      return %z : tensor<5x20x9xf32>
    }}"""
    text = analyze(model, f"data={tmp_path}/data.npz labels=y mask=mask weights={WORD}")
    layer, _ = annotations(text)
    counts = (mask == 1) & (labels != -100)

    def ratio(a, b=1, spread=0):
        """The ratio of sums, and its standard error over the 12 samples that count."""
        a, b = ((term * counts).sum(1)[counts.any(1)] for term in (a, b))
        r = a.sum() / b.sum()
        return r, np.sqrt(12 / 11 * (((a - r * b) ** 2).sum() + spread)) / b.sum()

    def plain(r, error):
        return np.array([r, r - T_11 * error, r + T_11 * error])

    def positive(r, error):
        return np.exp(plain(np.log(r), error / r))

    def share(r, error):
        k = T_11**2 / min(counts.sum(), r * (1 - r) / error**2)
        return [r, *sorted(np.roots([1 + k, -2 * r - k, r * r]))]

    p, q = log_softmax(before), log_softmax(after)
    loss = [-np.take_along_axis(y, labels.clip(0)[..., None], -1)[..., 0] for y in (p, q)]
    right = [(y.argmax(-1) == labels).astype(int) for y in (before, after)]
    error = np.sqrt(positive(*ratio(((after - before) ** 2).sum(-1), (before**2).sum(-1))))
    norms = np.linalg.norm(before, axis=-1) * np.linalg.norm(after, axis=-1)
    expected = {
        "accuracy": share(*ratio(right[1])),
        "accuracy_drop": plain(*ratio(right[0] - right[1], spread=1)),
        "perplexity": np.exp(positive(*ratio(loss[1]))),
        "perplexity_increase": np.expm1(plain(*ratio(loss[1] - loss[0]))),
        "agreement": share(*ratio(before.argmax(-1) == after.argmax(-1))),
        "kl": positive(*ratio((np.exp(p) * (p - q)).sum(-1))),
        "relative_error": error,
        "sqnr": -20 * np.log10(error[[0, 2, 1]]),
        "cosine_distance": positive(*ratio(1 - (before * after).sum(-1) / norms)),
    }
    for name, estimate in expected.items():
        assert layer[name] == pytest.approx(estimate, rel=DIGITS), name
    assert [layer[key] for key in ("score", "low", "high")] == layer["accuracy_drop"]
    kept = mask == 1
    assert layer["layer_error"] == pytest.approx(relative_error(before[kept], after[kept]), DIGITS)
    opt(text, "--emit-bytecode", "-o", tmp_path / "saved.mlirbc")
    assert annotations(opt(tmp_path / "saved.mlirbc")) == annotations(text)


def test_cheap_depths_and_their_rank_correlation(tmp_path):
    net = Network((37, 30, 9, 40, 12, 25, 6))
    net.weights[2][:, 0] *= 20
    options = f"{net.save(tmp_path)} weights={WORD}"
    x, local = net.x, []
    for w, b in zip(net.weights, net.biases, strict=True):
        x, quantized = x @ w.T + b, x @ round_trip(w, WORDS[WORD]).T + b
        local.append(relative_error(x, quantized))
    weights = [relative_error(w, round_trip(w, WORDS[WORD])) for w in net.weights]

    text = analyze(net.ir(), f"{options} depth=calibration")
    assert field(text, "score") == pytest.approx([*local, max(local)], rel=DIGITS)
    assert set(field(text, "depth")) == {"calibration"}

    text = analyze(net.ir(), options)
    layers = annotations(text)[:-1]
    assert [layer["layer_error"] for layer in layers] == pytest.approx(local, rel=DIGITS)
    assert [layer["weight_error"] for layer in layers] == pytest.approx(weights, rel=DIGITS)
    keys = [(layer["score"], layer["kl"][0]) for layer in layers]
    measured = {
        "rank": [sorted(keys).index(key) for key in keys],
        "divergence": ranks([kl for _, kl in keys]),
    }
    for depth, cheap in {"weights": weights, "calibration": local}.items():
        for kind, order in measured.items():
            recorded = re.search(rf"{depth}_{kind}_correlation = (\S+)", text)[1]
            expected = np.corrcoef(ranks(cheap), order)[0, 1]
            assert float(recorded) == pytest.approx(expected, abs=DIGITS)


def test_swapped_weights_give_what_the_quantized_model_gives():
    model, data = MODELS / "gpt2.mlirbc", MODELS / "gpt2.inputs.npz"
    config = "weights=i4-symmetric-block16-f16"
    with np.load(data) as inputs:
        (output,) = run(opt(model, f"--qopt-quantize={config}"), *inputs.values())
    expected = relative_error(np.load(MODELS / "gpt2.output.npy"), output)
    errors = field(analyze(model, f"data={data} {config}"), "output_error")
    assert errors[-1] == pytest.approx(expected, rel=DIGITS)


def test_convolutions_with_batch_norms_score_alike_before_and_after_quantizing():
    model, data = MODELS / "resnet.mlirbc", f"data={MODELS}/resnet.inputs.npz"
    # With one scale for the tensor, it matters that the norm is folded first.
    config = "weights=nf4-symmetric-tensor"
    before = field(analyze(model, f"{data} {config}"), "output_error")
    after = analyze(model, f"{data} reference={model}", f"--qopt-quantize={config}")
    assert field(after, "output_error") == pytest.approx(before, rel=2 * DIGITS)


def test_static_activations_use_the_calibrated_range(tmp_path):
    net = Network((37, 5))
    data = net.save(tmp_path)
    options = f"{data} weights=f32 activations=static activation-scheme=u4-affine-tensor-min_max"
    text = analyze(net.ir(), options, f"--qopt-calibrate={data}")
    oracle = Oracle(Scheme("u4", affine=True))
    x = oracle.fake_quantize(net.x, oracle.qparams(*oracle.range(net.x)))
    expected = relative_error(net(), x @ net.weights[0].T + net.biases[0])
    assert field(text, "output_error") == pytest.approx([expected] * 2, rel=DIGITS)


@pytest.mark.parametrize("loop", [False, True])
def test_a_layer_that_runs_twice_is_quantized_both_times(loop, tmp_path):
    net, t = Network((8, 8)), "tensor<?x8xf32>"
    twice = f"""%a = func.call @block(%x) : ({t}) -> {t}
                %y = func.call @block(%a) : ({t}) -> {t}"""
    if loop:
        twice = f"""%c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %c2 = arith.constant 2 : index
          %y = scf.for %i = %c0 to %c2 step %c1 iter_args(%a = %x) -> {t} {{
            %b = func.call @block(%a) : ({t}) -> {t}
            scf.yield %b : {t}
          }}"""
    model = f"func.func @main(%x: {t}) -> {t} {{ {twice}\n return %y : {t} }}\n"
    model += net.ir().replace("@main", "private @block")
    flag = f"--qopt-analyze-sensitivity={net.save(tmp_path)} weights={WORD}"
    done = tool("qopt-opt", flag, stdin=model)
    (w,), (b,) = net.weights, net.biases
    q = round_trip(w, WORDS[WORD])
    once = net.x @ w.T + b
    expected = relative_error(once @ w.T + b, (net.x @ q.T + b) @ q.T + b)
    assert field(done.stdout, "output_error") == pytest.approx([expected] * 2, rel=DIGITS)
    assert ("compiled again for each measurement" in done.stderr) == loop
    if loop:
        assert "use depth=weights" in diagnostic(
            "qopt-opt", f"{flag} depth=calibration", stdin=model
        )
    else:
        inputs = np.concatenate([net.x, once])
        local = relative_error(inputs @ w.T + b, inputs @ q.T + b)
        assert annotations(done.stdout)[0]["layer_error"] == pytest.approx(local, rel=DIGITS)


def attention(w, quantize_keys):
    """A layer that gives queries, and their product with keys that come as an argument."""
    keys = "%k"
    scheme = "#qopt.scheme<i4, symmetric>"
    lines = ""
    if quantize_keys:
        keys = "%rounded"
        lines = f"""%s = arith.constant dense<0.5> : tensor<f32>
          %codes = "qopt.quantize"(%k, %s) <{{scheme = {scheme}}}>
              : (tensor<1x8x6xf32>, tensor<f32>) -> tensor<1x8x6xi4>
          %rounded = "qopt.dequantize"(%codes, %s) <{{scheme = {scheme}}}>
              : (tensor<1x8x6xi4>, tensor<f32>) -> tensor<1x8x6xf32>"""
    return f"""
    func.func @main(%x: tensor<1x5x8xf32>, %k: tensor<1x8x6xf32>) -> tensor<1x5x6xf32> {{
      %w = arith.constant {dense(w.T[None])}
      %z0 = arith.constant dense<0.0> : tensor<1x5x8xf32>
      %z1 = arith.constant dense<0.0> : tensor<1x5x6xf32>
      %q = linalg.batch_matmul ins(%x, %w : tensor<1x5x8xf32>, tensor<1x8x8xf32>)
          outs(%z0 : tensor<1x5x8xf32>) -> tensor<1x5x8xf32>
      {lines}
      %y = linalg.batch_matmul ins(%q, {keys} : tensor<1x5x8xf32>, tensor<1x8x6xf32>)
          outs(%z1 : tensor<1x5x6xf32>) -> tensor<1x5x6xf32>
      return %y : tensor<1x5x6xf32>
    }}"""


def test_attention_and_bare_ops_are_measured(tmp_path):
    rng = np.random.default_rng(2)
    w, x, k = (rng.normal(size=s).astype(np.float32) for s in [(8, 8), (7, 5, 8), (7, 8, 6)])
    np.savez(tmp_path / "data.npz", x, k)
    options = f"data={tmp_path}/data.npz weights={WORD}"
    q, rounded = x @ w.T, round_trip(w, WORDS[WORD])

    def by_row(a):
        return round_trip(a.reshape(-1, 8), Scheme("i4", axis=0)).reshape(a.shape)

    def errors(*outputs):
        return pytest.approx([relative_error(q @ k, y) for y in outputs], rel=DIGITS)

    dynamic = f"{options} activations=dynamic activation-scheme=i4-symmetric-row"
    layer = by_row(x) @ rounded.T @ k
    product = by_row(q) @ by_row(k.swapaxes(1, 2)).swapaxes(1, 2)
    assert field(analyze(attention(w, False), dynamic), "output_error") == errors(
        layer, product, layer
    )

    keys = np.rint(k * 2).clip(-7, 7) / 2
    text = analyze(attention(w, True), options)
    whole = x @ rounded.T @ keys
    assert field(text, "output_error") == errors(x @ rounded.T @ k, q @ keys, q @ keys, whole)
    assert annotations(text)[1]["layer_error"] == pytest.approx(relative_error(k, keys), DIGITS)


def entries(folder):
    """Tells the files of a cache apart from those that replace them; reading one sets its time."""
    return {path: path.stat().st_ino for path in folder.glob("sensitivity/[0-9a-f]*")}


def test_the_cache_is_reused_and_never_believed_when_stale_or_damaged(tmp_path):
    net, cache = Network(), tmp_path / "cache" / "qopt"
    options = f"{net.save(tmp_path)} weights={WORD}"
    fresh = analyze(net.ir(), f"{options} cache=none")
    assert not cache.exists()
    assert analyze(net.ir(), options) == fresh
    first = entries(cache)
    assert analyze(net.ir(), options) == fresh
    assert entries(cache) == first

    flipped, cut, misplaced, intact, *_ = sorted(first)
    content = bytearray(flipped.read_bytes())
    content[-9] ^= 1
    flipped.write_bytes(content)
    cut.write_bytes(cut.read_bytes()[:100])
    misplaced.write_bytes(intact.read_bytes())
    damaged = entries(cache)
    assert analyze(net.ir(), options) == fresh
    rewritten = {path for path, stamp in entries(cache).items() if stamp != damaged[path]}
    assert rewritten == {flipped, cut, misplaced}

    def is_measured_again():
        expected = [relative_error(net(), y) for y in net.variants(WORDS[WORD])]
        errors = field(analyze(net.ir(), options), "output_error")
        return errors == pytest.approx(expected, rel=DIGITS)

    net.x[-1] *= 100
    net.save(tmp_path)
    assert is_measured_again()
    net.biases[1][0] += 1000
    assert is_measured_again()

    refusal = diagnostic(
        "qopt-opt", f"--qopt-analyze-sensitivity={options} cache={cut}", stdin=net.ir()
    )
    assert f"cannot use '{cut}' as a cache" in refusal


def test_a_killed_run_resumes_to_the_same_result(tmp_path):
    net, cache = Network(), tmp_path / "kept"
    net.x = np.tile(net.x, (8, 1))
    options = f"{net.save(tmp_path)} weights={WORD} batch=1"
    model = tmp_path / "float.mlir"
    flag = f"--qopt-analyze-sensitivity={options} cache={cache} max-memory=1"
    with subprocess.Popen(
        [BIN_DIR / "qopt-opt", model, flag], stdout=subprocess.DEVNULL
    ) as process:
        deadline = time.monotonic() + TIMEOUT
        while not entries(cache) and process.poll() is None and time.monotonic() < deadline:
            time.sleep(0.001)
        process.kill()
    assert entries(cache)
    assert analyze(model, f"{options} cache={cache}") == analyze(model, f"{options} cache=none")
