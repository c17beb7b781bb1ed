"""Speed and memory beside other libraries. `make benchmark` runs them; docs/benchmarks.md has the method."""
