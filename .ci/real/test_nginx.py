"""loadstone through nginx, with TLS, in front of llama.cpp."""

import pytest
from parts import TOKENIZER, Gateway, Loadstone


@pytest.mark.parametrize(("location", "buffered"), [("unbuffered", False), ("default", True)])
def test_counts_are_right_and_only_buffering_is_flagged(
    loadstone: Loadstone, gateway: Gateway, location: str, buffered: bool
) -> None:
    flags = f"--tokenizer {TOKENIZER} --api completions --scenario D(12,32) --concurrency 2 --requests 2"
    result = loadstone.run(f"{gateway.url}/{location}", flags, "--ca-file", gateway.certificate).served(2)
    assert result.stage["tokens"] == {"input": 24, "prompt": 24, "output": 64}
    assert result.stage["replies"]["buffered"] == (2 if buffered else 0)
    assert any("buffered" in reason for reason in result.summary["reasons"]) == buffered
