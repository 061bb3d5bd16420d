use serde_json::{Value, json};

use crate::rig::{Request, Rig, assert_refused, distinct};
use crate::{exactness, tokenizers};

#[test]
fn prompts_are_exact_for_each_family_of_tokenizer() {
    for text in [tokenizers::byte_level(), tokenizers::byte_fallback(), tokenizers::unigram(), tokenizers::word_piece()]
    {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("tokenizer.json"), text).unwrap();
        exactness::assert_exact(folder.path().to_str().unwrap(), &[1, 2, 3, 4, 5, 6, 18, 19, 20, 34, 64, 170, 4000]);
    }
}

#[test]
fn prompts_differ_within_8_tokens_across_requests_phases_stages_and_seeds() {
    let load = "scenario: 'D(20,1)', rate: [200, 200], arrival: even, warmup: 1s, duration: 1s, cooldown: 1s";
    for source in ["", "corpus: text,"] {
        let run = |seed| Rig::try_new(&format!("{source} {load}, seed: {seed}"), &[("text", "one line")]).unwrap();
        let requests = Vec::from_iter((1..=3).flat_map(|seed| run(seed).requests()));
        assert_eq!(distinct(requests.iter().map(|request| request.words()[..8].to_vec())), 3600, "{source}");
    }
}

#[test]
fn a_seed_replays_times_lengths_and_text() {
    let run = || Rig::new("scenario: 'N(50,20)/(30,9)', rate: 50, requests: 50, seed: 9");
    let bodies = |rig: Rig| Vec::from_iter(rig.requests().into_iter().map(|request| request.body));
    assert_eq!(run().arrivals(), run().arrivals());
    assert_eq!(bodies(run()), bodies(run()));
}

#[test]
fn a_fixed_length_never_varies_and_a_range_reaches_both_ends() {
    let requests = Rig::new("input_tokens: 1024, output_tokens: 'uniform(1,4)', rate: 1, requests: 100").requests();
    assert!(requests.iter().all(|request| request.words().len() == 1024));
    let limits = requests.iter().map(|request| request.body["max_tokens"].as_u64().unwrap());
    assert_eq!(std::collections::BTreeSet::from_iter(limits), [1, 2, 3, 4].into());
}

#[test]
fn each_api_gets_the_prompt_and_the_limit_in_its_own_fields() {
    for (api, prompt, limit) in [
        ("chat", "/messages/0/content", "max_tokens"),
        ("completions", "/prompt", "max_tokens"),
        ("responses", "/input/0/content", "max_output_tokens"),
        ("messages", "/messages/0/content", "max_tokens"),
    ] {
        let options = format!(r#"api: {api}, model: 'a"b', scenario: 'D(9,7)', rate: 1, requests: 1"#);
        let Request { body, .. } = &Rig::new(&options).requests()[0];
        assert_eq!(body.pointer(prompt).and_then(Value::as_str).unwrap().split(' ').count(), 9, "{api}");
        assert_eq!([&body[limit], &body["ignore_eos"], &body["model"]], [&json!(7), &json!(true), &json!("a\"b")]);
    }
}

#[test]
fn token_ids_are_whole_words_of_the_tokenizer() {
    let options = "token_ids: true, scenario: 'D(30,1)', prefix_tokens: 5, rate: 1, requests: 2";
    assert_refused(Rig::try_new(options, &[]), "--token-ids needs --tokenizer");
    let text = tokenizers::byte_level();
    let requests = Rig::try_new(&format!("{options}, tokenizer: t.json"), &[("t.json", &text)]).unwrap().requests();
    let [first, second] = [0, 1].map(|index| requests[index].body["prompt"].as_array().unwrap());
    assert_eq!((first.len(), second.len(), &first[..5]), (35, 35, &second[..5]));
    assert_ne!(first[5..9], second[5..9]);
    let file: Value = serde_json::from_str(&text).unwrap();
    let vocab = file["model"]["vocab"].as_object().unwrap();
    assert!(first.iter().all(|id| vocab.iter().any(|(piece, own)| own == id && piece.starts_with('Ġ'))));
}

#[test]
fn exact_input_leaves_room_for_what_the_server_adds() {
    let rig = |exact| Rig::new(&format!("exact_input: {exact}, scenario: 'D(100,1)', rate: 1, requests: 1"));
    assert_eq!(rig(true).probed(Some(30)).unwrap().requests()[0].words().len(), 70);
    assert_eq!(rig(false).probed(Some(30)).unwrap().requests()[0].words().len(), 100);
    assert_refused(rig(true).probed(Some(100)), "ask for more than 100");
    assert_refused(rig(true).probed(None), "the server's own count");
}

#[test]
fn the_probe_is_short_and_shares_nothing_with_the_load() {
    let rig = Rig::new("scenario: 'D(5000,900)', prefix_tokens: 64, rate: 1, requests: 1");
    let mut bytes = Vec::new();
    let composed = rig.workload.compose_probe(0, &rig.workload.class(0).settings, 0, &mut bytes);
    let probe = Request { body: serde_json::from_slice(&bytes).unwrap(), composed };
    assert_eq!((probe.words().len(), composed.prompt_tokens, composed.max_tokens), (256, 256, Some(2)));
    assert!(probe.words_shared_with(&rig.requests()[0]) < 4);
}

#[test]
fn an_unusable_corpus_or_tokenizer_is_refused() {
    let refused = |option, text| Rig::try_new(&format!("{option}, scenario: 'D(9,1)', rate: 1"), &[("file", text)]);
    assert_refused(refused("corpus: file", " \n"), "--corpus");
    assert_refused(refused("tokenizer: file", "{}"), "is not a tokenizer.json");
    assert_refused(refused("tokenizer: ./absent", ""), "no such file or folder");
}
