# yaml-language-server: $schema=../plan.schema.json
# Three tenants on one server, each with its own results. Give a class a `model` to send it to a LoRA adapter.
url: http://localhost:8000

rate: [2, 4, 8]
warmup: 20s
duration: 2m
# For the traffic as a whole.
slo: error_rate=1%

classes:
  - name: support
    weight: 6
    headers: {x-tenant: tenant-a}
    prefix_tokens: 500
    input_tokens: lognormal(100,80,min=4,max=1000)
    output_tokens: lognormal(150,100,min=8,max=600)
    slo: [ttft.p99=500ms, tpot.p99=40ms]
  - name: autocomplete
    weight: 3
    headers: {x-tenant: tenant-b}
    api: completions
    scenario: U(500,2000)/(8,48)
    slo: e2e.p95=1s
  - name: summaries
    weight: 1
    headers: {x-tenant: tenant-c}
    scenario: N(5000,500)/(400,100)
    no_stream: true
    slo: e2e.p95=1m
