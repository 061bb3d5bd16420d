# yaml-language-server: $schema=../plan.schema.json
# Coding agents: a long shared preamble, tool definitions, and a history that grows with each tool result.
# The server must have tool calling switched on.
url: http://localhost:8000

prefix_tokens: 3000
prefix_groups: 4
input_tokens: lognormal(600,900,min=20,max=6000)
output_tokens: lognormal(150,150,min=10,max=1000)
turns: 20
# The time that a tool takes.
think_time: 100ms..2s
context_limit: 32768
tools:
  - name: read_file
    description: Return a file's text
    parameters:
      type: object
      properties:
        path: {type: string}
      required: [path]
  - name: run_tests
    description: Run the tests whose names match a filter
    parameters:
      type: object
      properties:
        filter: {type: string}

concurrency: [4, 16]
stagger: 20s
warmup: 30s
duration: 5m

slo: ttft.p95=2s
