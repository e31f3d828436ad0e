name: Two tools in order
input:
  query: How far is 3 * 7 km in miles?
expected:
  tools: [calculator, convert]
  tool_sequence: [calculator, convert]
  output:
    contains: ["13.05 miles"]
thresholds:
  min_score: 90
