"""From a step to the documents behind its batch."""

import pytest
import tokmill
from tokmill._store.remote import RemoteStream

torch = pytest.importorskip("torch")

LOADERS = [
    ("WindowLoader", {"order": "random"}),
    ("WindowLoader", {"order": "shuffled"}),
    ("WindowLoader", {"order": "sequential", "stride": 5}),
    ("DocumentLoader", {"packing": "pad"}),
    ("DocumentLoader", {"packing": "best_fit"}),
]


def numbered_store(out, first):
    """Each token is its document's number, plus `first`."""
    ids = [[first + number] * (1 + number * 7 % 23) for number in range(90)]
    tokmill.prepare_from_iterator(ids[:40], out, eot=None)
    return tokmill.prepare_from_iterator(ids[40:], out, eot=None, append=True)


def tokens_in_rows(batch):
    if isinstance(batch, dict):
        return [set(row) - {0} for row in batch["input_ids"].tolist()]
    return [set(row) for row in torch.cat(batch, dim=1).tolist()]


@pytest.mark.parametrize(("kind", "options"), LOADERS)
@pytest.mark.parametrize("is_mixed", [False, True])
def test_a_step_has_the_documents_of_all_ranks(tmp_path, kind, options, is_mixed):
    firsts = {numbered_store(tmp_path / str(first), first): first for first in (1000, 2000)}
    source = tokmill.Mixture(list(firsts), [0.3, 0.7]) if is_mixed else next(iter(firsts))
    ranks = [
        getattr(tokmill, kind)(source, 3, 16, rank=rank, world_size=2, **options) for rank in (0, 1)
    ]
    located = [ranks[1].locate(step) for step in range(6)]
    for rows, *batches in zip(located, *ranks, strict=False):
        found = [{firsts[store] + number for number in documents} for store, documents in rows]
        assert found == [row for batch in batches for row in tokens_in_rows(batch)]
    assert ranks[0].locate(2) == located[2]


def test_no_token_is_read(tmp_path, monkeypatch):
    pytest.importorskip("fsspec")
    store = numbered_store(f"memory://{tmp_path.name}", 0)
    monkeypatch.delattr(RemoteStream, "request")
    assert len(tokmill.WindowLoader(store, 4, 16).locate(10**9)) == 4


def test_steps_that_cannot_be_located(tmp_path):
    with pytest.raises(ValueError, match="an array does not record its documents"):
        tokmill.WindowLoader(range(99), 2, 4).locate(0)
    loader = tokmill.WindowLoader(numbered_store(tmp_path, 0), 2, 4)
    for step in (-1, 10**30):
        with pytest.raises(ValueError, match="step"):
            loader.locate(step)
