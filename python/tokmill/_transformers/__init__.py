"""Runs the tokenizers of transformers on tokmill."""
