name: Arithmetic
input:
  query: What is 144 / 12?
expected:
  tools: [calculator]
  output:
    contains: ["12"]
thresholds:
  min_score: 80
  max_cost: 0.01
  max_latency: 5000 # milliseconds
