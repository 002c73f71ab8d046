"""The normalizers and pre-tokenizers that a definition can hold."""
