"""Windows and whole documents, as training batches. torch is imported only for a tensor."""
