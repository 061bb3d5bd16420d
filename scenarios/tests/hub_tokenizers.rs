//! Prompt lengths under real tokenizers. These download from the hub, so they need the `hub-tests` feature.

#[path = "scenarios/exactness.rs"]
mod exactness;

fn assert_exact(repository: &str) {
    let long = [63, 64, 65, 170, 511, 512, 513, 1000, 4000, 8192, 32_768, 131_072];
    exactness::assert_exact(repository, &Vec::from_iter((1..=36).chain(long)));
}

#[test]
fn prompts_are_exact_for_gpt2() {
    assert_exact("openai-community/gpt2");
}

#[test]
fn prompts_are_exact_for_smollm2() {
    assert_exact("HuggingFaceTB/SmolLM2-135M-Instruct");
}

#[test]
fn prompts_are_exact_for_t5() {
    assert_exact("google-t5/t5-small");
}

#[test]
fn prompts_are_exact_for_xlm_roberta() {
    assert_exact("FacebookAI/xlm-roberta-base");
}

#[test]
fn prompts_are_exact_for_bert() {
    assert_exact("google-bert/bert-base-uncased");
}
