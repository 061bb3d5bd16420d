//! Each server's names. Every page is read twice, its counters having grown by known amounts.

use loadstone_results::telemetry::Reading;

use crate::stand_in::readings;

/// `lines` are a name and a value. A value that begins with `+` is a counter's growth.
fn second_reading(labels: &str, lines: &str) -> Reading {
    let page = |step: f64| {
        let lines = lines.lines().map(|line| line.trim().split_once(' ').unwrap()).map(|(name, text)| {
            let value: f64 = text.parse().unwrap();
            let value = if text.starts_with('+') { 5000.0 + step * value } else { value };
            format!(
                "# HELP {name} Words.\n# TYPE {name} gauge\n{name}{labels} {value:e}\n{name}_created{labels} 1.7e9\n"
            )
        });
        String::from_iter(lines)
    };
    readings([page(0.0), page(1.0)])[1]
}

fn busy() -> Reading {
    let (prompt_tokens, generated_tokens) = (Some(700.0), Some(90.0));
    Reading { queue: Some(3.0), running: Some(8.0), prompt_tokens, generated_tokens, ..Reading::default() }
}

#[test]
fn vllm_counts_once_under_old_names_new_names_or_both() {
    let common = "vllm:num_requests_waiting 3
        vllm:num_requests_running 8
        vllm:num_preemptions_total +2
        vllm:spec_decode_num_accepted_tokens_total +30
        vllm:spec_decode_num_draft_tokens_total +50
        vllm:prompt_tokens_total +700
        vllm:generation_tokens_total +90";
    let new = "vllm:kv_cache_usage_perc 0.25\nvllm:prefix_cache_hits_total +64\nvllm:prefix_cache_queries_total +256";
    let old = new.replace("vllm:kv", "vllm:gpu").replace("vllm:prefix", "vllm:gpu_prefix");
    let expected = Reading {
        kv_cache: Some(0.25),
        preemptions: Some(2.0),
        prefix_hits: Some(64.0),
        prefix_queries: Some(256.0),
        accepted: Some(30.0),
        drafted: Some(50.0),
        ..busy()
    };
    for names in [new, &old, &format!("{old}\n{new}")] {
        assert_eq!(second_reading(r#"{engine="0",model_name="m"}"#, &format!("{common}\n{names}")), expected);
    }
}

#[test]
fn sglang_gives_rates_as_gauges_with_a_colon_or_without() {
    let lines = "sglang:num_queue_reqs 3
        sglang:num_running_reqs 8
        sglang:token_usage 0.5
        sglang:cache_hit_rate 0.75
        sglang:spec_accept_rate 0.6
        sglang:prompt_tokens_total +700
        sglang:generation_tokens_total +90";
    let expected = Reading { kv_cache: Some(0.5), prefix_hit_gauge: Some(0.75), acceptance_gauge: Some(0.6), ..busy() };
    for lines in [lines, &lines.replace(':', "_")] {
        assert_eq!(second_reading(r#"{model_name="m",tp_rank="0"}"#, lines), expected);
    }
}

#[test]
fn what_tgi_and_llama_cpp_do_not_give_is_missing() {
    let tgi = "tgi_queue_size 3
        tgi_batch_current_size 8
        tgi_request_input_length_sum +700
        tgi_request_input_length_count +7
        tgi_request_generated_tokens_sum +90";
    let llama_cpp = "llamacpp:requests_deferred 3
        llamacpp:requests_processing 8
        llamacpp:prompt_tokens_total +700
        llamacpp:tokens_predicted_total +90";
    assert_eq!([tgi, llama_cpp].map(|lines| second_reading("", lines)), [busy(); 2]);
}

#[test]
fn gpus_are_added_up_and_one_that_two_pods_share_counts_once() {
    let page = |step: u32| {
        let gpus = [("a", "x", 80, 300), ("a", "y", 80, 300), ("b", "z", 40, 100)].map(|(gpu, pod, busy, watts)| {
            let (labels, energy) = (format!(r#"{{UUID="GPU-{gpu}",pod="{pod}"}}"#), 9_000_000 + step * watts * 1000);
            format!(
                "DCGM_FI_DEV_GPU_UTIL{labels} {busy}\nDCGM_FI_DEV_FB_USED{labels} 1024\n\
                 DCGM_FI_DEV_POWER_USAGE{labels} {watts}\nDCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION{labels} {energy}\n"
            )
        });
        gpus.concat()
    };
    let expected = Reading {
        gpu_utilisation: Some(0.6),
        gpu_memory_mib: Some(2048.0),
        gpu_watts: Some(400.0),
        gpu_joules: Some(400.0),
        ..Reading::default()
    };
    assert_eq!(readings([0, 1, 2].map(page))[2], expected);
}

#[test]
fn a_slow_exporter_gives_neither_no_energy_nor_a_leap() {
    let page = |energy: u32| format!("DCGM_FI_DEV_POWER_USAGE 200\nDCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION {energy}\n");
    let joules = readings([0, 0, 6_000_000, 6_000_000].map(page)).map(|r| Reading { seconds: 1.0, ..r }.joules());
    assert_eq!(joules, [Some(200.0); 4]);
    let without_power = [0, 0, 6000].map(|energy| format!("DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION {energy}\n"));
    assert_eq!(readings(without_power).map(|reading| reading.joules()), [None, None, Some(6.0)]);
}

#[test]
fn odd_labels_are_read_and_broken_lines_are_passed_over() {
    let page = r#"vllm:num_requests_running{model_name="a} 99, \"b\"\n é"} 2 1700000000000
vllm:num_requests_running{model_name="c"} 3
vllm:num_requests_running{model_name="open 4
vllm:num_requests_running{
vllm:num_requests_waiting NaN
vllm:num_requests_waiting_by_reason 7
vllm:kv_cache_usage_perc +Inf
tgi_queue_size -1
DCGM_FI_DEV_GPU_UTIL 9223372036854775794
sglang:token_usage é"#;
    assert_eq!(readings([page.to_owned()]), [Reading { running: Some(5.0), ..Reading::default() }]);
}
