# yaml-language-server: $schema=../plan.schema.json
# Overload and recovery: does the last stage look like the first?
url: http://localhost:8000

scenario: N(1000,300)/(200,50)
duration: 1m
timeout: 1m
stop_error_rate: 50%

stages:
  - rate: 2
  - {rate: 10, burst: 50}
  - {rate: 2, ramp_to: 100, duration: 3m}
  - {rate: inf, requests: 1000}
  - rate: 2
