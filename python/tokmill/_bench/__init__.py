"""Benchmarks tokenizers against each other, each cold and in a process of its own."""
