# Each benchmark's figures, as LoadGen 6.0.17 has them. A file of this form given to --limits overrides them.
version: "6.0.17"
benchmarks:
  llama3_1-8b:
    server: { ttft: 2000ms, tpot: 100ms }
    interactive: { ttft: 500ms, tpot: 30ms }
    samples: 13368
    max_tokens: 128
  llama3_1-8b-edge:
    server: { ttft: 2000ms, tpot: 100ms }
    samples: 5000
    max_tokens: 128
  llama2-70b:
    server: { ttft: 2000ms, tpot: 200ms }
    interactive: { ttft: 450ms, tpot: 40ms }
    samples: 24576
    max_tokens: 1024
  llama3_1-405b:
    server: { ttft: 6000ms, tpot: 175ms }
    interactive: { ttft: 4500ms, tpot: 80ms }
    samples: 8313
    max_tokens: 20000
    min_tokens: 2
  mixtral-8x7b:
    server: { ttft: 2000ms, tpot: 200ms }
    samples: 15000
    max_tokens: 1024
    min_tokens: 2
  deepseek-r1:
    server: { ttft: 2000ms, tpot: 80ms }
    interactive: { ttft: 1500ms, tpot: 15ms }
    samples: 4388
    max_tokens: 20000
  gpt-oss-120b:
    server: { ttft: 3000ms, tpot: 80ms }
    # The rules' text allows a TPOT of 20 ms.
    interactive: { ttft: 2000ms, tpot: 15ms }
    samples: 6396
    accuracy_samples: 4395
    max_tokens: 10000
    accuracy_max_tokens: 32768
    sampling: { temperature: 1, top_p: 1 }
  qwen3-vl-235b-a22b:
    server: { e2e: 12000ms }
    samples: 48289
    sampling: { temperature: 1, top_p: 1 }
  gptj:
    server: { e2e: 20000ms }
    samples: 13368
