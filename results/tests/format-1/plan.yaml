url:
- http://127.0.0.1:18110
turns: 2
slo:
- ttft.p50=1000ms
requests: 12
max_error_rate: 0.5
seed: 1
classes:
- name: short
  scenario: D(8,4)
- name: long
  scenario: D(32,4)
  slo:
  - itl.p90=1000ms
stages:
- rate:
  - 50
- concurrency:
  - 2
