"""From what a caller names, a tokenizer or a pattern, to the thing itself."""
