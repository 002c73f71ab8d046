import pytest
import tokmill

from tests.support.texts import documents


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """The text of a small byte-level tokenizer.json, whose last id is 499."""
    path = tmp_path_factory.mktemp("small") / "small.json"
    tokmill.train_from_iterator(documents(), 500).save(path, "huggingface")
    return path.read_text("utf-8")
