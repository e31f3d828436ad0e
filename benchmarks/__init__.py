"""evalbench's speed beside its peers'. Run it with: ./dev --group benchmarks python -m benchmarks"""
