# yaml-language-server: $schema=../plan.schema.json
# A chat assistant: one system prompt, short questions, and people who read before they type again.
url: http://localhost:8000

prefix_tokens: 200
input_tokens: lognormal(120,150,min=4,max=1500)
output_tokens: lognormal(250,180,min=8,max=1000)
turns: 4
think_time: 2s..10s
context_limit: 8192

# Requests per second, so a conversation begins at a quarter of each.
rate: [1, 2, 4]
warmup: 30s
duration: 2m

slo: [ttft.p99=1s, tpot.p99=50ms]
