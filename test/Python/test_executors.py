"""`executor=` on thread pools, process pools and Dask, against the unsharded result."""

import contextlib
import itertools
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor, wait
from pathlib import Path

import numpy as np
import pytest

import qopt
from analysis_support import Network
from doc_pages import run_page
from support import ROOT, TIMEOUT, opt, tool

# Only the sensitivity analysis is sharded, and predicting speed would probe the host.
SWEEP = {"weights": "int4_per_channel", "speed": False, "cache": "none"}


@pytest.fixture
def net(request):
    """Each test has its own model, as this process keeps the files that its threads were sent."""
    return Network((12, 16, 9, 5), seed=list(request.node.name.encode()))


@pytest.fixture
def model(net):
    return qopt.load(net.ir().encode())


def saved(report, folder):
    report.save(folder / "report.json")
    return (folder / "report.json").read_bytes()


class Watched(Executor):
    """Passes tasks on to `route(task)`, and records them."""

    def __init__(self, route):
        self.route, self.tasks, self.futures = route, [], []

    def submit(self, function, task):
        self.tasks.append(task)
        self.futures.append(self.route(task).submit(function, task))
        return self.futures[-1]

    def sends(self):
        return sum(bool(task.archives) for task in self.tasks)


class Blocking(Executor):
    """Finishes each task before it returns, so that the order of events is fixed."""

    def __init__(self, pool):
        self.pool = pool

    def submit(self, function, task):
        future = self.pool.submit(function, task)
        wait([future])
        return future


class Failing(Executor):
    def submit(self, function, task):
        future = Future()
        future.set_exception(ConnectionError("the worker left"))
        return future


def wait_for(condition):
    deadline = time.monotonic() + TIMEOUT
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.002)
    return result


def shard_processes(parent):
    """The ids of the shards' processes among the children of a process."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            is_child = int((folder / "stat").read_text().rpartition(")")[2].split()[1]) == parent
            if is_child and b"qopt._shard_process" in (folder / "cmdline").read_bytes():
                found.append(int(folder.name))
    return found


def test_threads_give_the_same_bytes_and_get_each_file_once(net, model, tmp_path):
    labels, plan = net().argmax(-1), tmp_path / "plan.json"
    expected = saved(model.analyze(net.x, labels=labels, save_plan=plan, **SWEEP), tmp_path)
    expected_plan = plan.read_bytes()
    plan.unlink()
    with ThreadPoolExecutor(2) as pool:
        executor = Watched(lambda _: pool)
        calibrated = model.calibrate(iter(np.array_split(net.x, 5)), executor=executor, shards=3)
        assert calibrated.to_bytes() == model.calibrate(net.x).to_bytes()
        assert executor.sends() == 1
        report = model.analyze(
            net.x, labels=labels, save_plan=plan, executor=executor, shards=2, **SWEEP
        )
    assert (saved(report, tmp_path), plan.read_bytes()) == (expected, expected_plan)
    # The model, the samples, the labels, and for the second round the results of the first.
    assert sum(len(task.archives) for task in executor.tasks) == 4
    assert any(task.shard and task.shard.options["merge"] for task in executor.tasks)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forked_workers_analyse_static_activations(net, model, tmp_path):
    np.savez(tmp_path / "my data.npz", x=net.x, y=net().argmax(-1))
    options = {"labels": "y", "inputs": ["x"], "activations": "static", **SWEEP}
    # This starts LLVM's threads, which a forked process lacks.
    model = model.calibrate(net.x)
    expected = saved(model.analyze(tmp_path / "my data.npz", **options), tmp_path)
    with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
        report = model.analyze(tmp_path / "my data.npz", executor=pool, shards=2, **options)
    assert saved(report, tmp_path) == expected


def test_workers_read_none_of_the_callers_files(net, model, tmp_path):
    own = tmp_path / "own"
    own.mkdir()
    np.save(own / "x.npy", net.x)
    model.calibrate(net.x[:9], save=own / "table.json")
    quantized = model.quantize(weights="int4_per_channel")

    class Hiding(Blocking):
        def submit(self, function, task):
            own.rename(tmp_path / "hidden")
            future = super().submit(function, task)
            (tmp_path / "hidden").rename(own)
            return future

    with ThreadPoolExecutor(1) as pool:
        sharded = {"executor": Hiding(pool), "shards": 1}
        tables = [str(own / "table.json")]
        calibrated = model.calibrate(own, load=iter(tables), **sharded)
        assert calibrated.to_bytes() == model.calibrate(own, load=tables).to_bytes()
        options = {"reference": model, "speed": False}
        report = quantized.analyze(own / "x.npy", **options, **sharded)
    assert saved(report, tmp_path) == saved(quantized.analyze(own / "x.npy", **options), tmp_path)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_files_are_sent_once_to_each_worker_and_at_worst_twice_for_each_shard(net, model):
    context, expected = multiprocessing.get_context("fork"), model.calibrate(net.x).to_bytes()
    with contextlib.ExitStack() as stack:

        def start_worker(_=None):
            return Blocking(stack.enter_context(ProcessPoolExecutor(1, context)))

        workers = itertools.cycle([start_worker(), start_worker()])
        for route, shards, sends in [(lambda _: next(workers), 5, 2), (start_worker, 2, 4)]:
            executor = Watched(route)
            assert model.calibrate(net.x, executor=executor, shards=shards).to_bytes() == expected
            assert executor.sends() == sends


def test_a_lost_shard_is_tried_three_times(net, model):
    def lose(times):
        losses = iter(range(times))

        def route(task):
            is_second = task.shard and task.shard.options["shard"] == "2/2"
            return Failing() if is_second and next(losses, None) is not None else pool

        return model.calibrate(net.x, executor=Watched(route), shards=2)

    with ThreadPoolExecutor(1) as pool:
        assert lose(2).to_bytes() == model.calibrate(net.x).to_bytes()
        with pytest.raises(qopt.Error, match=r"shard 2/2 was lost 3 times.*the worker left"):
            lose(3)
    with pytest.raises(qopt.Error, match="the executor takes no more shards"):
        model.calibrate(net.x, executor=pool)


def test_a_shard_whose_process_is_killed_runs_again(net, model):
    with ThreadPoolExecutor(2) as pool:
        executor = Watched(lambda _: pool)
        call = pool.submit(model.calibrate, net.x, executor=executor, shards=1)
        os.kill(wait_for(lambda: shard_processes(os.getpid()))[0], signal.SIGKILL)
        assert call.result().to_bytes() == model.calibrate(net.x).to_bytes()
    (loss,) = filter(None, (future.exception() for future in executor.futures))
    assert "status -9" in str(loss)


def test_an_error_of_the_pass_is_not_tried_again(net, model, tmp_path):
    with ThreadPoolExecutor(1) as pool:
        executor = Watched(lambda _: pool)
        with pytest.raises(qopt.Error, match="mask 'none' is not an argument") as caught:
            model.calibrate(net.x, mask="none", executor=executor, shards=1)
        assert caught.value.__notes__ == ["in shard 1/1"]
        assert sum(bool(future.result().refusal) for future in executor.futures) == 1

        with pytest.raises(qopt.Error, match=r"cannot send .*none\.npy"):
            model.calibrate(tmp_path / "none.npy", executor=pool)
        with pytest.raises(ValueError, match="at least 1"):
            model.calibrate(net.x, executor=pool, shards=0)
        with pytest.raises(ValueError, match="'shard' cannot be given"):
            model.calibrate(net.x, executor=pool, shard="1/2")
    with pytest.raises(ValueError, match="needs an executor"):
        model.calibrate(net.x, shards=2)


def test_progress_counts_shards(net, model, monkeypatch):
    steps = []

    class Bar(qopt._progress.Bar):
        def __init__(self, title, total):
            super().__init__(title, total)
            steps.append(total)

        def advance(self):
            steps.append("done")

    monkeypatch.setattr("qopt._shards.Bar", Bar)
    with ThreadPoolExecutor(1) as pool:
        model.calibrate(net.x, executor=pool, shards=2)
    assert steps == [2, "done", "done"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_shard_outlives_its_caller(net, tmp_path, number):
    """The signal goes to the caller alone, and its shards would run for hours."""
    loop = """
    func.func @main(%x: tensor<1xf32>) -> tensor<1xf32> {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %many = arith.constant 10000000000000 : index
      %first = tensor.extract %x[%c0] : tensor<1xf32>
      %last = scf.for %i = %c0 to %many step %c1 iter_args(%a = %first) -> f32 {
        %b = arith.addf %a, %first : f32
        scf.yield %b : f32
      }
      %y = tensor.from_elements %last : tensor<1xf32>
      %z = qopt.observe %y "y" : tensor<1xf32>
      return %z : tensor<1xf32>
    }"""
    script = f"""if True:
        import concurrent.futures, signal, numpy, qopt
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            qopt.load({loop.encode()}).calibrate(numpy.ones(8, "f4"), executor=pool)"""
    (tmp_path / "tmp").mkdir()
    variables = {"PYTHONPATH": str(ROOT / "python"), "TMPDIR": str(tmp_path / "tmp")}
    with subprocess.Popen(
        [sys.executable, "-c", script], env=os.environ | variables, stderr=subprocess.PIPE
    ) as caller:
        try:
            (shard,) = wait_for(lambda: caller.poll() or shard_processes(caller.pid))
            caller.send_signal(number)
            _, errors = caller.communicate(timeout=TIMEOUT)
        finally:
            caller.kill()
    assert (b"KeyboardInterrupt" in errors) == (number == signal.SIGINT)

    def has_ended():
        with contextlib.suppress(OSError):
            return not Path(f"/proc/{shard}/cmdline").read_bytes()
        return True

    wait_for(has_ended)
    assert not list((tmp_path / "tmp").glob("qopt-shard-*"))


def test_a_dask_cluster_that_loses_a_worker_midway_gives_the_same_bytes(net, model, tmp_path):
    from distributed import Client, LocalCluster

    labels = net().argmax(-1)
    expected = saved(model.analyze(net.x, labels=labels, **SWEEP), tmp_path)
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            scheduler_port=0,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            local_directory=tmp_path / "dask",
        ) as cluster,
        Client(cluster) as client,
        ThreadPoolExecutor(1) as background,
    ):
        workers = client.run(os.getpid).values()
        executor = Watched(lambda _: client.get_executor())
        call = background.submit(
            model.analyze, net.x, labels=labels, executor=executor, shards=5, **SWEEP
        )

        def count_results():
            return sum(bool(f.done() and f.result().result) for f in list(executor.futures))

        def find_busy():
            assert not call.done(), call.result()
            return [worker for worker in workers if shard_processes(worker)]

        wait_for(lambda: call.done() or count_results())
        victim = wait_for(find_busy)[0]
        os.kill(victim, signal.SIGKILL)
        assert 0 < count_results() < 5
        assert saved(call.result(TIMEOUT), tmp_path) == expected
        assert victim not in client.run(os.getpid).values()

        calibrated = model.calibrate(net.x, executor=client.get_executor(), shards=2)
        assert calibrated.to_bytes() == model.calibrate(net.x).to_bytes()


def test_the_page(net, tmp_path):
    opt(net.ir(), "--emit-bytecode", "-o", tmp_path / "model.mlirbc")
    np.save(tmp_path / "samples.npy", net.x)
    run_page("integration.md#sharding", tmp_path)
    model, data = tmp_path / "model.mlirbc", f"data={tmp_path}/samples.npy"
    whole = tmp_path / "whole.mlirbc"
    tool("qopt-opt", model, f"--qopt-calibrate={data}", "--emit-bytecode", "-o", whole)
    assert (tmp_path / "calibrated.mlirbc").read_bytes() == whole.read_bytes()
    sweep = f"{data} weights=int4_per_channel cache=none save-plan={tmp_path}/whole.json"
    opt(model, f"--qopt-analyze-sensitivity={sweep}")
    assert (tmp_path / "plan.json").read_text() == (tmp_path / "whole.json").read_text()
