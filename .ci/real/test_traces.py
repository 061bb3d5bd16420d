"""Samples of the public traces, where they lie beside the repository, replayed against the mock."""

from pathlib import Path

import pandas as pd
import pytest
from parts import REPOSITORY, Loadstone

SAMPLES = REPOSITORY.parent / "shared/contracts/samples/traces"
REPLAY_SECONDS = 3


def read(trace: Path) -> pd.DataFrame:
    """Each row's seconds from the first, and its lengths, read without loadstone."""
    if trace.suffix == ".jsonl":
        rows = pd.read_json(trace, lines=True, dtype=False)
        seconds = (rows.timestamp - rows.timestamp.min()) / 1000
        return pd.DataFrame({"seconds": seconds, "input": rows.input_length, "output": rows.output_length})
    rows = pd.read_csv(trace, parse_dates=["TIMESTAMP"])
    seconds = (rows.TIMESTAMP - rows.TIMESTAMP.min()) / pd.Timedelta(seconds=1)
    return pd.DataFrame({"seconds": seconds, "input": rows.ContextTokens, "output": rows.GeneratedTokens})


@pytest.mark.parametrize("trace", sorted([*SAMPLES.glob("*.csv"), *SAMPLES.glob("*.jsonl")]), ids=lambda p: p.stem)
def test_a_trace_replays_with_its_own_rows_lengths_and_times(loadstone: Loadstone, mock: str, trace: Path) -> None:
    rows = read(trace)
    speed = round(rows.seconds.max() / REPLAY_SECONDS)
    records = loadstone.run(mock, f"--speed {speed}", "--trace", trace).served(len(rows)).records
    assert list(records.input_tokens) == list(rows.input)
    assert list(records.output_tokens) == list(rows.output)
    due = (records.due_ns - records.due_ns[0]) / 1e9
    assert list(due * speed) == pytest.approx(list(rows.seconds), abs=1e-3)
