"""A model's files on the Hugging Face hub."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from tokmill._base.optional import import_extra
from tokmill._formats.tokenizer_file import FindFile

_OLDEST_CLIENT = (0, 26)


def files_on_hub(model: str, revision: str | None, subfolder: str | None) -> FindFile:
    """Only a file that the hub says it lacks is absent. Any other failure is an OSError."""
    hub = import_extra("huggingface_hub", "huggingface", "loading hf:" + model)
    if tuple(map(int, re.findall(r"\d+", hub.__version__)[:2])) < _OLDEST_CLIENT:
        raise ImportError(
            f"loading hf:{model} needs huggingface_hub 0.26 or later, not {hub.__version__}: "
            "pip install -U huggingface_hub"
        )
    errors = import_extra("huggingface_hub.errors", "huggingface", "loading hf:" + model)

    def find(name: str) -> Path | None:
        name = f"{subfolder.strip('/')}/{name}" if subfolder else name
        try:
            return Path(hub.hf_hub_download(model, name, revision=revision))
        except errors.LocalEntryNotFoundError as error:
            if _is_bare_404(error.__cause__, errors):
                return None
            # With no answer from the hub, the cache may remember that it had no such file.
            if hub.try_to_load_from_cache(model, name, revision=revision) is hub._CACHED_NO_EXIST:
                return None
            cause = _first_line(error.__cause__ or error)
            raise FileNotFoundError(
                f"hf:{model}: {name} is not in the cache, and could not be fetched ({cause}); "
                "try again when the hub can be reached"
            ) from error
        except errors.EntryNotFoundError:
            return None
        except errors.HfHubHTTPError as error:
            if _is_bare_404(error, errors):
                return None
            raise FileNotFoundError(f"hf:{model}: {_explain(error, errors, name)}") from error

    return find


def _is_bare_404(error: Any, errors: Any) -> bool:
    """A mirror may not say what it is that is missing."""
    return type(error) is errors.HfHubHTTPError and error.response.status_code == 404


def _explain(error: Exception, errors: Any, name: str) -> str:
    if isinstance(error, errors.GatedRepoError):
        return "the model is gated; accept its terms on the hub, and set HF_TOKEN to your token"
    if isinstance(error, errors.RevisionNotFoundError):
        return "it has no such `revision`"
    if isinstance(error, errors.RepositoryNotFoundError):
        return "there is no such model, or it is private and HF_TOKEN does not open it"
    return f"{name} could not be fetched ({_first_line(error)}); try again later"


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]
