"""A model's files on the Hugging Face hub."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from tokmill._base.optional import import_extra, is_older
from tokmill._formats.huggingface.config import MORE_TEMPLATES, SETTINGS, SMALL_FILES

if TYPE_CHECKING:
    from tokmill._formats.gguf.remote import RemoteFile

_OLDEST_CLIENT = (0, 26)
_WILL_NOT_LIST = (401, 403, 404, 405, 501)  # what a mirror may answer
_ADDRESS = re.compile(
    r"hf:(?://(?:models/)?)?(?P<model>[^/@]+(?:/[^/@]+)?)"
    r"(?:@(?P<revision>refs/\w+/[^/]+|[^/]+))?(?:/(?P<path>.*))?"
)


def parse_address(address: str) -> tuple[str, str | None, str]:
    """Returns the model, the revision and the path within it of `hf:org/model@revision/path`."""
    parts = _ADDRESS.fullmatch(address)
    if parts is None:
        raise ValueError(f"{address} names no model; write hf:org/model, or hf:org/model@revision")
    revision = parts["revision"] and parts["revision"].replace("%2F", "/")
    return parts["model"], revision, parts["path"] or ""


class HubFiles:
    """Finds files in one folder of a model on the hub.

    A file counts as absent only if the hub says so, or the cache shows that it has said so.
    """

    def __init__(self, model: str, revision: str | None, folder: str) -> None:
        self._model, self._revision = model, revision
        self._prefix = f"{folder.strip('/')}/" if folder.strip("/") else ""
        self._hub = import_extra("huggingface_hub", "huggingface", f"loading hf:{model}")
        if is_older(self._hub, _OLDEST_CLIENT):
            raise ImportError(
                f"loading hf:{model} needs huggingface_hub 0.26 or later, not "
                f"{self._hub.__version__}: pip install -U huggingface_hub"
            )
        self._errors = import_extra("huggingface_hub.errors", "huggingface", f"loading hf:{model}")
        self._found: dict[str, Path | None] = {}

    def find(self, name: str) -> Path | None:
        """Returns a file's local path, or None if it is absent.

        Raises FileNotFoundError if it cannot be known whether there is such a file.
        """
        if name not in self._found:
            if name == SETTINGS:  # fetched last, so a cache that has it has the others too
                for other in SMALL_FILES:
                    self.find(other)
            is_folder = name == MORE_TEMPLATES
            self._found[name] = self._fetch_templates() if is_folder else self._fetch(name)
        return self._found[name]

    def locate(self, name: str) -> Path | RemoteFile:
        """Finds a file that is too large to download: in the cache, or else on the hub."""
        from tokmill._formats.gguf.remote import RemoteFile

        path = self._prefix + name
        url = self._hub.hf_hub_url(self._model, path, revision=self._revision)
        try:
            found = self._hub.get_hf_file_metadata(url)
        except Exception as error:  # each client has its own errors
            status = getattr(getattr(error, "response", None), "status_code", None)
            if status != 404 and isinstance(cached := self._cached(path), str):
                return Path(cached)
            if isinstance(error, self._errors.EntryNotFoundError) or self._is_bare_404(error):
                raise FileNotFoundError(f"hf:{self._model} has no {path}") from error
            raise FileNotFoundError(f"hf:{self._model}: {self._explain(error, path)}") from error
        if found.commit_hash:
            cached = self._hub.try_to_load_from_cache(self._model, path, revision=found.commit_hash)
            if isinstance(cached, str):
                return Path(cached)
        # The hub sends a large file's readers to another host, which must not get the token.
        is_the_hub = urlsplit(found.location)[:2] == urlsplit(url)[:2]
        headers = self._hub.utils.build_hf_headers(token=None if is_the_hub else False)
        return RemoteFile(found.location, headers, found.size)

    def _fetch(self, name: str) -> Path | None:
        errors, path = self._errors, self._prefix + name
        try:
            return Path(self._hub.hf_hub_download(self._model, path, revision=self._revision))
        except errors.LocalEntryNotFoundError as error:
            if self._is_bare_404(error.__cause__) or self._is_absent_by_the_cache(path):
                return None
            raise FileNotFoundError(
                f"hf:{self._model}: {path} is not in the cache, and could not be fetched "
                f"({_first_line(error.__cause__ or error)}); try again when the hub can be reached"
            ) from error
        except errors.EntryNotFoundError:
            return None
        except errors.HfHubHTTPError as error:
            if self._is_bare_404(error):
                return None
            raise FileNotFoundError(f"hf:{self._model}: {self._explain(error, path)}") from error

    def _fetch_templates(self) -> Path | None:
        """Downloads the additional chat templates, and returns their folder."""
        folder = self._prefix + MORE_TEMPLATES
        try:
            listed = self._hub.list_repo_tree(self._model, folder, revision=self._revision)
            names = [entry.path.rpartition("/")[2] for entry in listed]
        except self._errors.EntryNotFoundError:
            return None
        except Exception as error:  # each client has its own errors
            if getattr(getattr(error, "response", None), "status_code", None) not in _WILL_NOT_LIST:
                return self._cached_templates(error)
            # This is the only additional template that tokmill renders.
            names = ["tool_use.jinja"] if self.find("chat_template.jinja") else []
        paths = [self._fetch(f"{MORE_TEMPLATES}/{name}") for name in names]
        return next((path.parent for path in paths if path), None)

    def _cached_templates(self, error: Exception) -> Path | None:
        settings = self._cached(self._prefix + SETTINGS)
        if isinstance(settings, str):
            return Path(settings).with_name(MORE_TEMPLATES)
        if self._is_absent_by_the_cache(self._prefix + SETTINGS):
            return None
        raise FileNotFoundError(
            f"hf:{self._model}: its {SETTINGS} is not in the cache, and its chat templates could "
            f"not be listed ({_first_line(error)}); try again when the hub can be reached"
        ) from error

    def _is_absent_by_the_cache(self, path: str) -> bool:
        if self._cached(path) is self._hub._CACHED_NO_EXIST:
            return True
        if (snapshot := self._snapshot_listing()) is not None:
            return path not in snapshot
        # An older client keeps no listing of a snapshot, so offline the cache must stand for it.
        # Nor does transformers ever ask for a processor's template.
        may_go_by_cache = self._hub.constants.HF_HUB_OFFLINE or path.endswith("chat_template.json")
        return may_go_by_cache and self._cached(self._prefix + SETTINGS) is not None

    def _cached(self, path: str) -> object:
        return self._hub.try_to_load_from_cache(self._model, path, revision=self._revision)

    def _snapshot_listing(self) -> set[str] | None:
        if not hasattr(self._hub, "get_cached_repo_tree"):
            return None
        try:
            files = self._hub.get_cached_repo_tree(self._model, revision=self._revision)
        except self._errors.CachedRepoTreeNotFoundError:
            return None
        return {file.path for file in files}

    def _is_bare_404(self, error: Any) -> bool:
        """Returns whether this is a 404 that does not say what is missing, as a mirror may send."""
        return type(error) is self._errors.HfHubHTTPError and error.response.status_code == 404

    def _explain(self, error: Exception, path: str) -> str:
        if isinstance(error, self._errors.GatedRepoError):
            return "the model is gated; accept its terms on the hub, and set HF_TOKEN to your token"
        if isinstance(error, self._errors.RevisionNotFoundError):
            return "it has no such `revision`"
        if isinstance(error, self._errors.RepositoryNotFoundError):
            return "there is no such model, or it is private and HF_TOKEN does not open it"
        return f"{path} could not be fetched ({_first_line(error)}); try again later"


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]
