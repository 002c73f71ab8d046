import os
import shutil
import sys
from pathlib import Path

import pytest
import tokmill
from hypothesis import HealthCheck, settings
from tokmill import _native
from tokmill._corpus import blocks
from tokmill._formats import builtin, downloads

from tests.support.network import NetworkGuard

os.environ.update(
    HF_HUB_DISABLE_TELEMETRY="1", HF_UPDATE_DOWNLOAD_COUNTS="0", TOKENIZERS_PARALLELISM="false"
)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def vocabulary_cache(tmp_path_factory):
    """A private tiktoken cache: the bundled vocabularies, and any that the user's cache has."""
    folder = tmp_path_factory.mktemp("tiktoken-cache")
    if given := os.environ.get("TIKTOKEN_CACHE_DIR"):
        for path in Path(given).glob("?" * 40):
            shutil.copyfile(path, folder / path.name)
    for name in builtin.BUNDLED:  # tiktoken checks these against its own hashes
        (folder / downloads.cache_name(builtin.rank_file_url(name))).write_bytes(
            builtin.read_rank_file(name)
        )
    os.environ["TIKTOKEN_CACHE_DIR"] = str(folder)
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("user-cache"))
    return folder


sys.addaudithook(NetworkGuard.audit)


@pytest.fixture
def huggingface_hub_allowed(monkeypatch):
    monkeypatch.setattr(NetworkGuard, "allowed", True)


@pytest.fixture
def only_loopback(monkeypatch):
    """For a cloud's client, which might look for a metadata service and swallow the refusal."""
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setattr(NetworkGuard, "hosts", set())
    yield
    assert NetworkGuard.hosts <= {"127.0.0.1"}


@pytest.fixture(autouse=True)
def undo_patch_transformers():
    """Or a later test's reference would run on tokmill too."""
    yield
    hooks = sys.modules.get("tokmill._transformers.hooks")
    if hooks and hooks.hook_loading.cache_info().currsize:
        base = hooks.PreTrainedTokenizerBase
        base.from_pretrained = classmethod(base.from_pretrained.__wrapped__)
        hooks.hook_loading.cache_clear()


@pytest.fixture(params=_native.available_kernels())
def kernel(request):
    before = _native.kernel()
    _native.choose_kernel(request.param)
    yield request.param
    _native.choose_kernel(before)


@pytest.fixture
def in_empty_folder(tmp_path, monkeypatch):
    """Works there, with this environment's commands on the path."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    return tmp_path


@pytest.fixture(scope="session")
def enc():
    return tokmill.get_encoding("r50k_base")


@pytest.fixture(params=[1 << 20, 23], ids=["whole", "tiny blocks"])
def read(request, tmp_path, monkeypatch):
    """Prepares one file or folder, and returns the store's documents as text."""
    monkeypatch.setattr(blocks, "BLOCK_SIZE", request.param)

    def prepare(name, content=None, **options):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        store = tokmill.prepare(tmp_path / name, tmp_path / "out", overwrite=True, **options)
        found = [store.document(i)[:-1].tolist() for i in range(store.num_documents)]
        texts = list(map(store.encoding.decode, found))
        assert found == store.encoding.encode_ordinary_batch(texts)
        return texts

    return prepare
