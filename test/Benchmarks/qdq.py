"""Times a ResNet-18 that ONNX Runtime quantized, before and after --qopt-raise-qdq.

The weights and the images are random, since their values do not affect the time.
"""

import numpy as np

import qopt
import timing
from native import scratch_file
from networks.ours import Library
from qdq_models import run_onnx
from support import opt


def quantize(x):
    import timm
    import torch
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        batches = iter([{"x": x}])

        def get_next(self):
            return next(self.batches, None)

    torch.manual_seed(0)
    network = timm.create_model("resnet18", zero_init_last=False).eval()
    floats, qdq = scratch_file(".onnx"), scratch_file(".onnx")
    torch.onnx.export(network, (torch.from_numpy(x),), floats, input_names=["x"], dynamo=False)
    quantization.quantize_static(
        floats, qdq, Reader(), per_channel=True, activation_type=quantization.QuantType.QUInt8
    )
    return qdq


def main():
    parser = timing.make_parser(__doc__, rounds=15)
    timing.add_contest_options(parser)
    args = parser.parse_args()
    timing.prepare_process()
    import onnxruntime

    batch = {"x": np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)}
    file = quantize(batch["x"])
    models = {"imported": scratch_file(".mlirbc"), "raised": scratch_file(".mlirbc")}
    qopt.from_onnx(file).save(models["imported"])
    opt(models["imported"], "--qopt-raise-qdq", "--emit-bytecode", "-o", models["raised"])

    want = run_onnx(file, batch["x"], fused=True)
    step = np.diff(np.unique(want)).min()
    table, records = [], []
    for threads in args.threads:
        contenders, outputs = [], {}
        for name, model in models.items():
            library = Library(model, args.target, threads)
            outputs[name] = library(batch)
            contenders.append(library.contender(name, batch))
        for name, record in timing.measure(contenders, threads, args.rounds).items():
            steps = round(float(np.abs(outputs[name] - want).max() / step))
            records.append({"name": name, "threads": threads, "steps": steps, **record})
            milliseconds = f"{record['seconds'] * 1e3:.1f}"
            table.append({"Model": name, "Threads": threads, "ms": milliseconds, "Steps": steps})
    caption = "ResNet-18, one image. Steps is the largest distance from ONNX Runtime's output."
    versions = [f"ONNX Runtime {onnxruntime.__version__}"]
    timing.report(args.output, "qdq", caption, table, records, versions)


if __name__ == "__main__":
    main()
