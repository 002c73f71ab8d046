"""Reads files as batches of documents, for counting, training, preparing and benchmarks."""
