"""Shards of calibration and sensitivity, against the unsharded run."""

import os
import shutil

import numpy as np
import pytest

from analysis_support import Network
from support import diagnostic, opt, tool

CALIBRATE, ANALYZE = "--qopt-calibrate", "--qopt-analyze-sensitivity"


@pytest.fixture
def net(tmp_path, monkeypatch):
    """Saves a model as float.mlir, with x.npy and y.npy, in the current folder."""
    monkeypatch.chdir(tmp_path)
    net = Network((12, 16, 9, 14, 5))
    # Magnitudes that differ widely, so that sums depend on their order.
    net.x *= np.exp(np.random.default_rng(1).normal(0, 6, (len(net.x), 1))).astype(np.float32)
    net.save(tmp_path)
    np.save("y.npy", net().argmax(-1))
    return net


def run_shards(flag, count, stem="a", model="float.mlir"):
    """Runs each shard with a cache of its own, and returns the names of their files."""
    names = [f"{stem}{k}.shard" for k in range(1, count + 1)]
    for k, name in enumerate(names, 1):
        options = f"shard={k}/{count} save-shard={name} cache=cache-{stem}{k}"
        tool("qopt-opt", model, f"{flag} {options}", "-o", os.devnull)
    return names


def finish(flag, *options, model="float.mlir"):
    return tool("qopt-opt", model, " ".join([flag, *options]))


def merge(names):
    return "merge=" + ",".join(np.random.default_rng(0).permutation(names))


def trials(cache):
    """The unrounded sums of each trial that a run measured."""
    return {path.name: path.read_bytes() for path in cache.glob("sensitivity/*")}


@pytest.mark.parametrize("count", [1, 3, 9])
def test_calibration_merges_to_the_same_bytes(net, tmp_path, count):
    # Seven batches in two files. One has no finite value, and another has some.
    net.x[50:100] = net.x[170, 3] = np.nan
    os.mkdir("data")
    np.save("data/0.npy", net.x[:130])
    np.save("data/1.npy", net.x[130:])
    flag = f"{CALIBRATE}=data=data batch=50"
    whole = finish(flag, "save=whole.json")
    assert "NaN or infinite" in whole.stderr

    names = run_shards(f"{flag} save=merged.json", count)
    assert not (tmp_path / "merged.json").exists()
    merged = finish(flag, "save=merged.json", merge(names))
    assert (merged.stdout, merged.stderr) == (whole.stdout, whole.stderr)
    assert (tmp_path / "merged.json").read_bytes() == (tmp_path / "whole.json").read_bytes()


def test_merged_statistics_are_added_to_those_in_the_model(net):
    flag = f"{CALIBRATE}=data=x.npy"
    tool("qopt-opt", "float.mlir", f"{flag} batch=7", "-o", "once.mlir")
    run_shards(flag, 2, model="once.mlir")
    twice = finish(flag, model="once.mlir").stdout
    assert finish(flag, "merge=.", model="once.mlir").stdout == twice
    assert finish(flag, "merge=. reset", model="once.mlir").stdout == finish(flag).stdout != twice


def test_a_model_that_cannot_be_cut_merges_with_the_same_diagnostics(net, tmp_path):
    t = "tensor<?x12xf32>"
    (tmp_path / "float.mlir").write_text(f"""
    func.func @main(%x: {t}) -> {t} {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %y = scf.for %i = %c0 to %c1 step %c1 iter_args(%a = %x) -> {t} {{
        %b = func.call @block(%a) : ({t}) -> {t}
        scf.yield %b : {t}
      }}
      return %y : {t}
    }}
    {Network((12, 12, 12)).ir().replace("@main", "private @block")}""")
    for name, message in [(CALIBRATE, "is not calibrated"), (ANALYZE, "compiled again")]:
        flag = f"{name}=data=x.npy"
        merged, whole = finish(flag, merge(run_shards(flag, 2))), finish(flag)
        assert message in whole.stderr
        assert (merged.stdout, merged.stderr) == (whole.stdout, whole.stderr)


@pytest.mark.parametrize(
    ("count", "options"),
    [
        (1, "activations=dynamic"),
        (3, "labels=y.npy weights=i3-affine-channel schemes=i4-symmetric-tensor,f16"),
        (5, "depth=calibration"),
        (2, "depth=calibration schemes=i4-symmetric-tensor"),
    ],
)
def test_each_trial_runs_in_one_shard_and_merges_to_the_same_bytes(net, tmp_path, count, options):
    flag = f"{ANALYZE}=data=x.npy {options}"
    whole = finish(flag, "cache=whole")
    names = run_shards(f"{flag} max-memory=1KiB", count)
    assert finish(flag, "cache=merged", merge(names)).stdout == whole.stdout

    shares = [trials(tmp_path / f"cache-a{k + 1}") for k in range(count)]
    expected = trials(tmp_path / "whole")
    assert {key: sums for share in shares for key, sums in share.items()} == expected
    assert sum(map(len, shares)) == len(expected) >= 4
    assert max(map(len, shares)) - min(map(len, shares)) <= 1
    assert not trials(tmp_path / "merged")


def test_recommendations_are_verified_by_the_merge_or_in_a_second_round(net, tmp_path):
    flag = f"{ANALYZE}=data=x.npy labels=y.npy save-plan=plan.json"
    plan = tmp_path / "plan.json"
    first = run_shards(flag, 2)
    second = run_shards(f"{flag} {merge(first)}", 3, "b")
    assert not plan.exists()
    whole = (finish(flag, "cache=none").stdout, plan.read_text())

    plan.unlink()
    alone = finish(flag, "cache=alone", merge(first))
    assert (alone.stdout, plan.read_text()) == whole
    verifications = trials(tmp_path / "alone")
    assert f"this run measures {len(verifications)} trials" in alone.stderr
    shares = [trials(tmp_path / f"cache-b{k}") for k in (1, 2, 3)]
    assert sorted(key for share in shares for key in share) == sorted(verifications)

    plan.unlink()
    shared = finish(flag, "cache=shared", merge(first + second))
    assert (shared.stdout, plan.read_text()) == whole
    assert not trials(tmp_path / "shared")
    assert "this run measures" not in shared.stderr

    def refusal(*options):
        return diagnostic("qopt-opt", "float.mlir", " ".join([flag, *options]))

    assert "lacks shard 3/3 of round 2" in refusal(merge(first + second[:2]))
    assert "lacks the shards of round 1" in refusal(merge(second))
    assert "other trials; check verify=" in refusal(merge(first + second), "verify=false")
    assert plan.read_text() == whole[1]


def test_a_quantized_model_is_sharded_with_its_reference(net, tmp_path):
    tool("qopt-opt", "float.mlir", "--qopt-quantize=weights=int4_per_channel", "-o", "q.mlir")
    flag = f"{ANALYZE}=data=x.npy reference=float.mlir"
    names = merge(run_shards(flag, 2, model="q.mlir"))
    assert finish(flag, names, model="q.mlir").stdout == finish(flag, model="q.mlir").stdout
    net.weights[0][0, 0] += 1e-4
    (tmp_path / "float.mlir").write_text(net.ir())
    assert "another reference model" in diagnostic("qopt-opt", "q.mlir", f"{flag} {names}")


@pytest.mark.parametrize("name", [CALIBRATE, ANALYZE])
def test_files_are_known_by_their_contents(net, tmp_path, name):
    """Another machine has its own paths, and may have the model in another form."""
    flag = f"{name}=data=x.npy"
    os.mkdir("far away")
    np.savez_compressed("far away/samples.npz", net.x.astype(np.float64))
    opt(tmp_path / "float.mlir", "--emit-bytecode", "-o", "far away/model.mlirbc")
    run_shards(flag, 2)
    elsewhere = f"{name}=data='far away/samples.npz' shard=2/2 save-shard='far away/é.shard'"
    tool("qopt-opt", "far away/model.mlirbc", elsewhere)
    assert finish(flag, "merge=a1.shard,'far away'").stdout == finish(flag).stdout


@pytest.mark.parametrize("name", [CALIBRATE, ANALYZE])
def test_missing_repeated_damaged_and_foreign_shards_are_refused(net, tmp_path, name):
    flag = f"{name}=data=x.npy"
    run_shards(flag, 2)
    good = (tmp_path / "a2.shard").read_bytes()

    def refusal(names, options="", model="float.mlir", flag=flag):
        text = diagnostic("qopt-opt", model, f"{flag} merge={names} {options}", "-o", "out.mlir")
        assert not (tmp_path / "out.mlir").exists()
        return text

    assert "merge= lacks shard 1/2\n" in refusal("a2.shard")
    assert "cannot merge 'none': no such file" in refusal("a1.shard,none")
    os.mkdir("empty")
    assert "folder 'empty' holds no .shard file" in refusal("empty")
    shutil.copy("a1.shard", "copy")
    assert "'copy': shard 1/2 was already given as './a1.shard'" in refusal(".,copy")
    tool("qopt-opt", "float.mlir", f"{flag} shard=2/30 save-shard=of30")
    assert "one of 30 shards, but 'a1.shard' is one of 2" in refusal("a1.shard,of30")
    assert "lacks shards 1/30, 3/30, 4/30" in refusal("of30")
    assert "11/30 and 19 more" in refusal("of30")

    flipped = bytearray(good)
    flipped[-20] ^= 1
    for content, message in [
        (good[:-1], "damaged or incomplete"),
        (flipped, "damaged or incomplete"),
        (good.replace(b"shard=2/2", b"shard=1/2"), "damaged or incomplete"),
        (good.replace(b"\n", b"\r\n"), "damaged or incomplete"),
        (good.replace(b"qopt-shard 1", b"qopt-shard 2"), "it has version 2, and this qopt"),
        (b"", "not a file that save-shard= wrote"),
    ]:
        (tmp_path / "bad").write_bytes(content)
        assert message in refusal("a1.shard,bad").partition("cannot merge 'bad': ")[2]

    assert "other samples, labels, mask or batch size" in refusal(".", "batch=8")
    assert "evaluator 'host', but this run has 'reference'" in refusal(".", "evaluator=reference")
    other = {CALIBRATE: ANALYZE, ANALYZE: CALIBRATE}[name]
    assert f"made with pass '{name[2:]}'" in refusal(".", flag=f"{other}=data=x.npy")
    if name == ANALYZE:
        assert "other trials; check weights=" in refusal(".", "weights=int4_per_channel")
        assert "metric 'agreement'" in refusal(".", "metric=relative_error")
        assert "depth 'measured'" in refusal(".", "depth=calibration")
        assert "other samples, labels" in refusal(".", "labels=y.npy metric=agreement")
    else:
        observed = '%o = qopt.observe %y4 "out" : tensor<?x5xf32>\nreturn %o'
        (tmp_path / "observed.mlir").write_text(net.ir().replace("return %y4", observed))
        assert "other observers" in refusal(".", model="observed.mlir")

    net.weights[3][0, 0] += 1
    (tmp_path / "other.mlir").write_text(net.ir())
    assert "'./a1.shard': it was made with another model" in refusal(".", model="other.mlir")
    # One value that only the second shard read.
    net.x[-1, -1] += 1e9
    np.save("changed.npy", net.x)
    tool("qopt-opt", "float.mlir", f"{name}=data=changed.npy shard=2/2 save-shard=a2.shard")
    assert "'./a2.shard': it was made with other samples" in refusal(".")


def test_attributes_that_a_lowering_may_read_belong_to_the_model(net, tmp_path):
    flag = f"{CALIBRATE}=data=x.npy lower=cse"
    run_shards(flag, 1)
    assert finish(flag, "merge=.").stdout == finish(flag).stdout
    (tmp_path / "float.mlir").write_text(net.ir().replace("{qopt.name", "{my.gain = 2, qopt.name"))
    assert "other attributes" in diagnostic("qopt-opt", "float.mlir", f"{flag} merge=.")


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        (f"{CALIBRATE}=data=x.npy shard=0/2 save-shard=s", "must be K/N with 1 <= K <= N"),
        (f"{ANALYZE}=data=x.npy shard=3/2 save-shard=s", "got '3/2'"),
        (f"{CALIBRATE}=data=x.npy shard=2 save-shard=s", "got '2'"),
        (f"{CALIBRATE}=data=x.npy shard=1/2", "needs save-shard="),
        (f"{ANALYZE}=data=x.npy save-shard=s", "needs shard="),
        (f"{CALIBRATE}=shard=1/2 save-shard=s", "needs samples"),
        (f"{CALIBRATE}=data=x.npy shard=1/2 save-shard=s merge=t", "not both"),
        (f"{CALIBRATE}=data=x.npy shard=1/2 save-shard=none/s", "none/s"),
        (f"{ANALYZE}=shard=1/2 save-shard=s", "need data="),
        (f"{ANALYZE}=data=x.npy shard=1/2 save-shard=s merge=t", "and verify or save-plan="),
    ],
)
def test_wrong_options_are_refused(net, tmp_path, flag, message):
    assert message in diagnostic("qopt-opt", "float.mlir", flag)
    assert not (tmp_path / "s").exists()
