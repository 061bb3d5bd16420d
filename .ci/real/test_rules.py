"""Our judge beside MLCommons' LoadGen: the same user.conf and the same latencies must give the same summary.

LoadGen runs against a stub, and its trace gives the times that it measured. They go to our judge unchanged, so a
pause of the machine moves both verdicts alike.
"""

import json
import multiprocessing
import re
import subprocess
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import pytest
from parts import REPOSITORY, RUN_SECONDS, TARGET

TOKENS = 3
# Over the limit of 400 ms that each case sets, on any measure.
SLOW_SECONDS = 0.45
# A long pause can put a case on the wrong side of its limit. The verdicts must agree even then.
ATTEMPTS = 5
SHORT = {"min_duration": 0, "target_qps": 400, "sample_concatenate_permutation": 0}
TOKEN_LIMITS = {"ttft_latency": 400, "tpot_latency": 400}
CONSTRAINTS, DURATION = "Performance constraints satisfied", "Min duration satisfied"
QUERIES, STOPPING = "Min queries satisfied", "Early stopping satisfied"


@dataclass(frozen=True)
class Case:
    scenario: str
    conf: dict[str, float]
    missed: tuple[str, ...] = ()
    model: str = "llama3_1-8b"
    # How many queries are slow, and whether before their first token or after it.
    slow: int = 0
    slow_in: str = "ttft"
    service_seconds: float = 0


def server(queries: int, *missed: str, slow: int = 0, slow_in: str = "ttft", **conf: float) -> Case:
    limits = {"target_latency": 400} if slow_in == "e2e" else TOKEN_LIMITS
    model = "gptj" if slow_in == "e2e" else "llama3_1-8b"
    return Case("Server", SHORT | limits | {"min_query_count": queries} | conf, missed, model, slow, slow_in)


def single_stream(queries: int, *missed: str, model: str = "llama3_1-8b", **conf: float) -> Case:
    return Case("SingleStream", SHORT | {"min_query_count": queries} | conf, missed, model, service_seconds=0.002)


def offline(samples: int, *missed: str, **conf: float) -> Case:
    return Case("Offline", SHORT | {"min_query_count": samples} | conf, missed, service_seconds=0.01)


CASES = {
    "server-459": server(459),
    "server-458": server(458, STOPPING),
    "server-first-ends-last": server(50, CONSTRAINTS, STOPPING, slow=1),
    "server-count-met": server(460, max_query_count=460),
    "server-count-missed": server(461, QUERIES, max_query_count=460),
    # The 460th arrival is at 1184.6 ms.
    "server-duration-met": server(1, min_duration=1184, max_query_count=460),
    "server-duration-missed": server(1, DURATION, min_duration=1185, max_query_count=460),
    "server-equal-issue": server(
        1, min_duration=1200, sample_concatenate_permutation=1, performance_sample_count_override=90
    ),
    **{f"{name}-1-slow-of-662": server(662, slow=1, slow_in=name) for name in ("ttft", "tpot", "e2e")},
    **{f"{name}-1-slow-of-661": server(661, STOPPING, slow=1, slow_in=name) for name in ("ttft", "tpot", "e2e")},
    **{f"{name}-4-slow-of-500": server(500, STOPPING, slow=4, slow_in=name) for name in ("ttft", "tpot", "e2e")},
    **{
        f"{name}-5-slow-of-500": server(500, CONSTRAINTS, STOPPING, slow=5, slow_in=name)
        for name in ("ttft", "tpot", "e2e")
    },
    "single-stream-64": single_stream(64),
    "single-stream-63": single_stream(63, STOPPING),
    "single-stream-e2e-100": single_stream(100, model="gptj"),
    "single-stream-e2e-63": single_stream(63, STOPPING, model="gptj"),
    "single-stream-duration-met": single_stream(64, min_duration=100),
    "single-stream-duration-missed": single_stream(64, DURATION, min_duration=60_000, max_query_count=64),
    "offline-duration-met": offline(25, min_duration=200, target_qps=150),
    "offline-duration-missed": offline(25, DURATION, min_duration=60_000, target_qps=0.1),
    "offline-equal-issue": offline(25, sample_concatenate_permutation=1, performance_sample_count_override=10),
}
BENCHMARKS = [
    *("mixtral-8x7b", "qwen3-vl-235b-a22b", "gptj"),
    *(
        model + suffix
        for model in ("llama3_1-8b", "llama2-70b", "llama3_1-405b", "deepseek-r1", "gpt-oss-120b")
        for suffix in ("", "-interactive")
    ),
]


@pytest.fixture(scope="module")
def judge() -> Path:
    # With the workspace's features, so that what `cargo test --workspace` built is used again.
    subprocess.run(["cargo", "build", "--locked", "--workspace", "--example", "judge"], cwd=REPOSITORY, check=True)
    return TARGET / "debug/examples/judge"


def run_loadgen(case: Case, folder: Path) -> None:
    loadgen = import_module("mlperf_loadgen")
    settings = loadgen.TestSettings()
    settings.scenario = getattr(loadgen.TestScenario, case.scenario)
    assert settings.FromConfig(str(folder / "user.conf"), case.model, case.scenario) == 0
    slow_left = case.slow

    def answer(sample: int, before: float, after: float) -> None:
        response = [loadgen.QuerySampleResponse(sample, 0, 0, TOKENS)]
        time.sleep(before)
        if settings.use_token_latencies and case.scenario != "Offline":
            loadgen.FirstTokenComplete(response)
        time.sleep(after)
        loadgen.QuerySamplesComplete(response)

    def issue(samples: list[Any]) -> None:
        nonlocal slow_left
        for sample in samples:
            if slow_left:
                slow_left -= 1
                delays = (0, SLOW_SECONDS * (TOKENS - 1)) if case.slow_in == "tpot" else (SLOW_SECONDS, 0)
                threading.Thread(target=answer, args=(sample.id, *delays)).start()
            else:
                answer(sample.id, case.service_seconds, 0)

    logs = loadgen.LogSettings()
    logs.log_output.outdir, logs.enable_trace = str(folder), True
    size = settings.performance_sample_count_override or 100
    library = loadgen.ConstructQSL(size, size, lambda _: None, lambda _: None)
    loadgen.StartTestWithLogSettings(loadgen.ConstructSUT(issue, lambda: None), library, settings, logs)


def traced_queries(folder: Path) -> list[tuple[int, int, int, int]]:
    """Each query's scheduled time, TTFT, latency and tokens, from LoadGen's trace."""
    first_tokens: dict[int, int] = {}
    completions: list[tuple[int, int]] = []
    # The file as a whole is not valid JSON.
    trace = (folder / "mlperf_log_trace.json").read_text()
    for event in map(json.loads, re.findall(r'^{"name":"(?:Sample|Token|Token_Latency)",.*}', trace, re.MULTILINE)):
        scheduled, times = round(event["ts"] * 1000), event.get("args", {})
        match event["name"], event["ph"]:
            case "Sample", "b":
                completions.append((scheduled, times["complete_ns"]))
            case "Token", "b":
                first_tokens[scheduled] = times["complete_ns"]
            case "Token_Latency", _:
                first_tokens[scheduled] = times["issue_delay"] + times["issue_to_done"]
    start = min(scheduled for scheduled, _ in completions)
    return [(at - start, first_tokens.get(at, latency), latency, TOKENS) for at, latency in completions]


def fields(summary: str) -> dict[str, str]:
    pairs = (line.split(":", 1) for line in summary.splitlines() if ":" in line and not line.startswith(" *"))
    return {label.strip(): value.strip() for label, value in pairs}


def agreed_summary(case: Case, judge: Path, folder: Path) -> dict[str, str]:
    folder.mkdir()
    conf = folder / "user.conf"
    conf.write_text("".join(f"*.{case.scenario}.{key} = {value}\n" for key, value in case.conf.items()))
    # LoadGen takes one user.conf in the life of a process.
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        pool.submit(run_loadgen, case, folder).result(RUN_SECONDS)
    queries = traced_queries(folder)
    command: list[str | Path] = [judge, case.scenario, "--benchmark", case.model, "--user-conf", conf]
    our_text = subprocess.run(command, input=json.dumps(queries), stdout=subprocess.PIPE, text=True, check=True).stdout
    their_text = (folder / "mlperf_log_summary.txt").read_text()
    print(their_text, our_text)
    ours, theirs = fields(our_text), fields(their_text)

    # LoadGen prints limits in every scenario, but only Server has any.
    limits = r"|_latency \(ns\)|schedule_rng_seed" if case.scenario == "Server" else ""
    exact = [label for label in theirs if re.search(rf"Result is|satisfied| (latency|[Tt]oken) \(ns\){limits}", label)]
    assert "Result is" in exact
    assert {label: ours.get(label) for label in exact} == {label: theirs[label] for label in exact}
    for label in (label for label in theirs if label.endswith("per second")):
        assert float(ours[label]) == pytest.approx(float(theirs[label]), rel=1e-4, abs=0.011), label
    # LoadGen leaves out its finding on TTFT once TPOT has failed.
    findings = r"(?:percentile estimate: |need to run at least )(\d+)"
    assert set(re.findall(findings, their_text)) <= set(re.findall(findings, our_text))
    if case.scenario != "SingleStream" or not case.conf["min_duration"]:
        assert int(ours["planned_sample_count"]) == len(queries)
    return ours | {"loadgen_sample_count": theirs["performance_sample_count"]}


@pytest.mark.parametrize("name", CASES)
def test_the_verdict_agrees_with_loadgens(name: str, judge: Path, tmp_path: Path) -> None:
    case = CASES[name]
    for attempt in range(ATTEMPTS):
        summary = agreed_summary(case, judge, tmp_path / str(attempt))
        missed = tuple(label for label, value in summary.items() if value == "NO")
        if missed == case.missed:
            break
    assert (summary["Result is"], missed) == ("INVALID" if case.missed else "VALID", case.missed)


@pytest.mark.parametrize("model", BENCHMARKS)
def test_the_built_in_limits_are_loadgens(model: str, judge: Path, tmp_path: Path) -> None:
    summary = agreed_summary(Case("Server", SHORT | {"min_query_count": 20}, model=model), judge, tmp_path / "run")
    assert summary["performance_sample_count"] == summary["loadgen_sample_count"]
