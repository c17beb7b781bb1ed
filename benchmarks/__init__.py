"""Speed and memory beside other libraries. docs/benchmarks.md has the commands and the method."""
