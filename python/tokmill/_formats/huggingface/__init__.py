"""Hugging Face's tokenizer.json, and the files that lie beside it."""
