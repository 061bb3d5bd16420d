use crate::rig::{Request, Rig, distinct};

#[test]
fn classes_are_drawn_by_weight_and_send_their_own_requests() {
    let classes =
        "[{model: a, weight: 6, input_tokens: 1}, {model: b, weight: 3, input_tokens: 2}, {model: c, input_tokens: 3}]";
    let requests = Rig::new(&format!("output_tokens: 1, rate: 1, requests: 10000, classes: {classes}")).requests();
    for (model, words, expected) in [("a", 1, 6000), ("b", 2, 3000), ("c", 3, 1000)] {
        let own = requests.iter().filter(|request| request.body["model"] == model && request.words().len() == words);
        assert!(own.count().abs_diff(expected) < 150, "{model}");
    }
}

#[test]
fn no_two_documents_are_the_same_in_any_batch_or_class() {
    let classes = "[{batch_size: 4}, {batch_size: 3}, {}]";
    let requests = Rig::new(&format!("scenario: E(12), rate: 1, requests: 100, classes: {classes}")).requests();
    for request in &requests {
        let inputs = request.texts().len() as u32;
        assert_eq!((request.composed.inputs, request.composed.prompt_tokens), (inputs, inputs * 12));
        assert_eq!(request.words().len() as u32, inputs * 12);
    }
    let documents = Vec::from_iter(requests.iter().flat_map(Request::texts));
    assert_eq!(distinct(&documents), documents.len());
    assert_eq!(distinct(requests.iter().map(|request| request.composed.inputs)), 3);
}

#[test]
fn a_rerank_request_has_a_query_and_documents_that_fit_beside_it() {
    for (limit, document) in [("", 20), ("context_limit: 22,", 17)] {
        let request =
            &Rig::new(&format!("{limit} scenario: 'R(20,5)', batch_size: 3, rate: 1, requests: 1")).requests()[0];
        assert_eq!(request.body["query"].as_str().unwrap().split(' ').count(), 5);
        assert_eq!(Vec::from_iter(request.texts().iter().map(|text| text.split(' ').count())), [document; 3]);
        assert_eq!(request.composed.prompt_tokens as usize, 5 + 3 * document);
    }
}
