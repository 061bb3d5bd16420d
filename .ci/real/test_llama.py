"""loadstone on llama.cpp, with the model's own tokenizer from the hub."""

import json

import pytest
from parts import TOKENIZER, Loadstone, metrics

EXACT = f"--tokenizer {TOKENIZER}"


@pytest.mark.parametrize("api", ["chat", "completions", "responses", "messages"])
@pytest.mark.parametrize("streamed", [True, False], ids=["streamed", "whole"])
def test_each_api_runs_with_the_length_asked(loadstone: Loadstone, llama: str, api: str, streamed: bool) -> None:
    flags = f"{EXACT} --api {api} --scenario D(12,5) --concurrency 2 --requests 2 {'' if streamed else '--no-stream'}"
    result = loadstone.run(llama, flags).served(2)
    records = result.records
    assert result.summary["run"]["classes"][0]["model"] == "smollm2"
    assert list(records.counted_by) == ["server"] * 2
    assert list(records.output_tokens) == [5, 5]
    assert (records.input_tokens >= 12).all()
    assert list(records.ttft_ms.notna()) == [streamed] * 2
    assert not records.buffered.any()


def test_completions_have_exact_lengths_and_agree_with_the_servers_metrics(loadstone: Loadstone, llama: str) -> None:
    before = metrics(llama)
    flags = f"{EXACT} --no-probe --model smollm2 --api completions --scenario U(1,80)/(1,6) --rate 4 --requests 12"
    result = loadstone.run(llama, flags).served(12)
    grown = {name: value - before.get(name, 0) for name, value in metrics(llama).items()}
    records, tokens = result.records, result.stage["tokens"]
    assert list(records.input_tokens) == list(records.prompt_tokens)
    assert list(records.output_tokens) == list(records.max_tokens)
    # llama.cpp counts only the prompt tokens that it had to compute.
    assert grown["llamacpp:prompt_tokens_total"] == tokens["input"] - records.cached_tokens.sum()
    assert grown["llamacpp:tokens_predicted_total"] == tokens["output"]


def test_exact_input_takes_the_chat_template_into_account(loadstone: Loadstone, llama: str) -> None:
    result = loadstone.run(llama, f"{EXACT} --exact-input --scenario D(64,2) --concurrency 2 --requests 4").served(4)
    assert list(result.records.input_tokens) == [64] * 4


def test_common_words_are_exact_without_a_tokenizer(loadstone: Loadstone, llama: str) -> None:
    result = loadstone.run(llama, "--api completions --scenario D(60,1) --concurrency 1 --requests 3").served(3)
    assert list(result.records.input_tokens) == [60] * 3


def test_only_a_shared_prefix_shows_in_the_servers_cache(loadstone: Loadstone, llama: str) -> None:
    flags = f"{EXACT} --api completions --concurrency 1 --requests 4"
    shared = loadstone.run(llama, f"{flags} --scenario D(16,1) --prefix-tokens 48").served(4)
    assert list(shared.records.input_tokens) == [64] * 4
    assert shared.records.cached_tokens[1:].between(48, 51).all()

    unshared = loadstone.run(llama, f"{flags} --scenario D(64,1)").served(4)
    # Two prompts may begin with the same word by chance.
    assert (unshared.records.cached_tokens <= 1).all()
    assert shared.stage["prefix_cache"]["reported"] == pytest.approx(shared.stage["prefix_cache"]["intended"], abs=0.05)


def test_a_conversation_grows_by_the_real_replies(loadstone: Loadstone, llama: str) -> None:
    flags = f"{EXACT} --scenario D(12,6) --turns 3 --concurrency 1 --requests 3 --save-replies"
    result = loadstone.run(llama, flags).served(3)
    records = result.records
    assert list(records.turn) == [0, 1, 2]
    assert (records.input_tokens.diff()[1:] > 12 + 6).all()
    # The server finds the whole of the previous prompt in its cache.
    assert (records.cached_tokens >= records.input_tokens.shift())[1:].all()
    replies = (result.folder / "replies.jsonl").read_text().splitlines()
    assert [bool(json.loads(line)["answer"]) for line in replies] == [True] * 3


def test_embeddings_run_in_batches(loadstone: Loadstone, llama_embeddings: str) -> None:
    result = loadstone.run(llama_embeddings, f"{EXACT} --scenario E(16) --batch-size 3 --concurrency 2 --requests 4")
    assert list(result.served(4).records.input_tokens) == [3 * 16] * 4
    assert result.stage["ms"]["ttft"] is None
    assert result.stage["ms"]["e2e"]["count"] == 4
