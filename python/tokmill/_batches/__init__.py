"""Windows of tokens, as training batches. torch is imported only when a tensor is made."""
