"""From text files to a tiny GPT that writes, in about a minute on a CPU.

Usage: python docs/examples/tiny_gpt.py [FILES...]. With no files it learns from these docs.
"""

import sys
import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import tokmill
import torch
from torch import nn

VOCAB_SIZE, CONTEXT, WIDTH, BATCH, STEPS = 1024, 64, 96, 16, 900


class TinyGPT(nn.Module):
    def __init__(self, vocab_size: int) -> None:
        super().__init__()
        self.embed = tokmill.InputEmbedding(vocab_size, WIDTH, CONTEXT)
        options = {"dropout": 0.0, "batch_first": True, "norm_first": True}
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, **options) for _ in range(2)
        )
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, vocab_size))

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        vectors = self.embed(ids)
        no_looking_ahead = nn.Transformer.generate_square_subsequent_mask(ids.shape[1])
        for block in self.blocks:
            vectors = block(vectors, no_looking_ahead, is_causal=True)
        return self.head(vectors)


def make_store(files: list[str], folder: Path) -> tokmill.TokenStore:
    """Trains a tokenizer, and stores each paragraph as a document."""
    encoding = tokmill.train(files, VOCAB_SIZE)
    return tokmill.prepare(files, folder, encoding=encoding, separator="\n\n")


def train(
    model: TinyGPT, optimizer: torch.optim.Optimizer, loader: tokmill.WindowLoader
) -> Iterator[float]:
    """Takes a step for each loss that is asked for."""
    for x, y in loader:
        loss = nn.functional.cross_entropy(model(x).flatten(0, 1), y.flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        yield loss.item()


@torch.no_grad()
def generate(model: TinyGPT, encoding: tokmill.Encoding, most: int = 120) -> Iterator[str]:
    """Writes one document, a few characters at a time."""
    ids, stream = [encoding.eot_token], encoding.decode_stream()
    for _ in range(most):
        logits = model(torch.tensor([ids[-CONTEXT:]]))[0, -1]
        ids.append(torch.multinomial((logits / 0.7).softmax(0), 1).item())
        if ids[-1] == encoding.eot_token:
            break
        yield stream.push(ids[-1])
    yield stream.flush()


def main(files: list[str], folder: Path) -> None:
    torch.manual_seed(0)
    store = make_store(files, folder)
    model = TinyGPT(store.encoding.n_vocab)
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    losses = train(model, optimizer, tokmill.WindowLoader(store, BATCH, CONTEXT))
    for step, loss in enumerate(islice(losses, STEPS + 1)):
        if step % 100 == 0:
            print(f"step {step:4}  loss {loss:.2f}")
    for _ in range(3):
        print("\n")
        for text in generate(model, store.encoding):
            print("".join(c for c in text if c.isprintable() or c == "\n"), end="", flush=True)
    print()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1:] or [str(Path(__file__).parents[1] / "*.md")], Path(scratch))
