"""The per-request records, as pandas and DuckDB read them."""

import duckdb
import pyarrow.ipc
import pytest
from parts import Loadstone

REQUESTS = 10_000


def test_records_are_small_and_open_in_one_line(loadstone: Loadstone, mock: str) -> None:
    result = loadstone.run(mock, f"--scenario D(8,2) --concurrency 16 --requests {REQUESTS}").served(REQUESTS)
    path, ttft = result.folder / "requests.arrows", result.stage["ms"]["ttft"]

    frame = pyarrow.ipc.open_stream(path).read_pandas()
    assert list(frame.outcome) == ["succeeded"] * REQUESTS
    assert frame.ttft_ms.mean() == pytest.approx(ttft["mean"], rel=1e-3)

    records = duckdb.from_arrow(pyarrow.ipc.open_stream(path))
    totals = records.aggregate("outcome, count(*), sum(output_tokens), max(ttft_ms)").fetchall()
    assert totals == [("succeeded", REQUESTS, 2 * REQUESTS, pytest.approx(ttft["max"], rel=1e-3))]

    print(f"{path.stat().st_size / REQUESTS:.1f} bytes a record")
    assert path.stat().st_size <= 110 * REQUESTS
