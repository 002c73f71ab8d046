"""Files to batches of documents, for counting, training, preparing and benchmarks alike."""
