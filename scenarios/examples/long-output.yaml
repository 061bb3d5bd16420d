# yaml-language-server: $schema=../plan.schema.json
# Reasoning or code generation: short prompts and long replies, so decoding and the KV cache dominate.
url: http://localhost:8000

input_tokens: uniform(100,500)
output_tokens: skewnormal(3000,1200,4,min=500,max=7500)

concurrency: [8, 32, 128]
# Users who start together would also end together.
stagger: 30s
warmup: 1m
duration: 5m
# Keeps the server busy while the last measured replies finish.
cooldown: 1m
idle_timeout: 30s

slo: [tpot.p99=60ms, error_rate=1%]
