"""Models and pass lists that the tests of the report share."""

import re

from analysis_support import Network
from support import opt

SCHEMES = ["i8-symmetric-channel", "i4-affine-channel", "binary-symmetric-tensor"]
HOSTILE_NAMES = [
    "</script><script>document.title='changed'</script>",
    "<!--<script>",
    '"><img src=x onerror="document.title=\'changed\'">',
    "&lt;b&gt; {0} ${x}",
    "=1+1",
    " +1",
    "-1",
    "@SUM(A1)",
    "\uff1d1",
    "\t=1",
    'a,b;"c"',
    "\x1b[2J\x9b0m\x7f\r\n",
    "left\u202eright\u2028\U000e0041",
    "__proto__",
]


def attribute(value):
    """Writes plain data as an MLIR attribute. A key whose value is None is left out."""
    if isinstance(value, dict):
        entries = (f"{key} = {attribute(each)}" for key, each in value.items() if each is not None)
        return "{" + ", ".join(entries) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(attribute, value)) + "]"
    if isinstance(value, str):
        return '"' + "".join(f"\\{byte:02X}" for byte in value.encode()) + '"'
    return f"{value:.17e}" if isinstance(value, float) else str(value).lower()


def named_network(names):
    """Returns a network of layers with the given names and growing widths, and its IR."""
    net = Network(widths=range(5, 6 + len(names)))
    for weight in net.weights:
        weight /= weight.shape[1] ** 0.5
    model = net.ir()
    for index, name in enumerate(names):
        model = model.replace(f'"fc{index}"', attribute(name))
    return net, model


def analyses(net, folder, depth="measured"):
    """Returns the flags of the three analyses, at four bits."""
    weights = "weights=i4-affine-channel"
    shapes = f"shapes=1x{net.widths[0]}"
    data = "" if depth == "weights" else net.save(folder)
    return [
        f"--qopt-analyze-size={weights} {shapes} zstd",
        f"--qopt-analyze-speed={weights} {shapes}",
        f"--qopt-analyze-sensitivity={weights} depth={depth} schemes={','.join(SCHEMES)} {data}",
    ]


def point(size, seconds, error, name="", **measured):
    figures = {"bytes": size, "predicted_seconds": seconds, "predicted_error": error}
    return {"name": name} | figures | measured


def estimate(value, low, high):
    return {"value": value, "interval": {"low": low, "high": high}}


def budget(kind, given, limit, value, measured=True):
    figures = {"limit": limit, "value": value, "measured": measured, "holds": value <= limit}
    return {"kind": kind, "given": given} | figures


def choice(name, reason="fewer bits would cost too much"):
    schemes = {"weights": "i8-symmetric-channel", "activations": "i8-symmetric-row"}
    steps = {"activation_mode": "dynamic", "algorithm": "awq+gptq", "reason": reason}
    return {"name": name} | schemes | steps | {"bytes": 861, "predicted_error": 0.002}


def made_up_outcome(**changes):
    """Returns the record of a plan, with uniform schemes that crowd as real ones do."""
    uniform = [point(2_000_000, 0.021, 3e-8, "f16")]
    for bits in (8, 6, 5, 4, 3, 2):
        size, error = 125_000 * bits + 30_000, 12 / 4**bits
        uniform.append(point(size, 0.015 + bits / 5000, error, f"u{bits}-affine-block128-f16"))
        uniform.append(point(size, 0.009, error + 1e-3, f"u{bits}-affine-block128-f16:dynamic"))
    uniform.append(point(1_010_000, 0.0089, 1.3e-3, "i8-symmetric-channel:dynamic"))
    uniform.append(point(1_010_000, 0.0088, 1.4e-3, "i8-symmetric-channel:static"))
    measured = {"measured_seconds": 0.0112, "measured_error": estimate(0.024, 0.022, 0.026)}
    return {
        "criteria": "accuracy",
        "budgets": [
            budget("max-bytes", "14%", 560_000.0, 550_000.0, measured=False),
            budget("max-latency", "12ms", 0.012, 0.0112),
            budget("max-drop", "1pt", 0.01, 0.0025),
        ],
        "applied": True,
        "error_metric": "kl",
        "original": point(4_000_000, 0.03, 0.0),
        "chosen": point(550_000, 0.01, 0.018, **measured),
        "metric": {"name": "accuracy", "lower_is_better": False, "before": 0.91, "after": 0.9075}
        | {"drop": estimate(0.0025, -0.001, 0.006)},
        "calibration_samples": 896,
        "held_out_samples": 128,
        "gap": 0.001,
        "repairs": 1,
        "bytes_frontier": [point(n * 25_000, 0.01, 7 / 4 ** (n / 5 - 0.1)) for n in range(11, 60)],
        "latency_frontier": [point(550_000, n / 1000, 1e-3 / 4 ** (n - 9)) for n in range(9, 22)],
        "uniform": uniform,
        "layers": [choice("fc0"), choice("fc1")],
        "notes": ["Times are for one thread."],
    } | changes


def with_outcome(model, outcome, *flags):
    """Returns `model` after `flags` and a size analysis, with `outcome` as its current plan."""
    model = opt(model, *flags, "--qopt-analyze-size")
    record = outcome | {"fingerprint": re.search(r'fingerprint = "(\w+)"', model)[1]}
    return model.replace("qopt.analyses = {", f"qopt.analyses = {{plan = {attribute(record)}, ", 1)
