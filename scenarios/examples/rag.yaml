# yaml-language-server: $schema=../plan.schema.json
# Retrieval: long prompts and short answers, so prefill dominates.
url: http://localhost:8000

input_tokens: normal(4000,1000,min=1000,max=7000)
output_tokens: lognormal(200,100,min=16,max=600)
# The first 30% of each prompt is one of 20 popular documents.
prefix_ratio: 30%
prefix_groups: 20

rate: [0.5, 1, 2]
warmup: 20s
duration: 2m

slo: [ttft.p95=2s, e2e.p95=15s]
