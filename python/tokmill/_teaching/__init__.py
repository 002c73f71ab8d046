"""The simple ideas on either side of BPE: word and character tokenizers, and embeddings."""
