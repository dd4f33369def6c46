"""Finds a model's files: in a folder, in the Hugging Face cache, or by downloading them once."""

import logging
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import xxhash

from nearfar.errors import ConfigurationError

log = logging.getLogger("nearfar.embedding")

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
DEFAULT_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
# `ModelFiles.digest` of that revision, so that the default model has a name before it is downloaded.
DEFAULT_DIGEST = "654e0ef31141547f"

TOKENIZER = "tokenizer.json"
_USUAL_WEIGHTS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_CONFIGS = (
    "config.json",
    "modules.json",
    "tokenizer_config.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
    "1_Pooling/config.json",
)
_HUB_NAME = re.compile(
    r"(?:(?P<owner>\w[\w.-]*)/)?(?P<model>\w[\w.-]*)(?:@(?P<revision>\w[\w.-]*))?", re.ASCII
)


@dataclass(frozen=True, slots=True)
class ModelFiles:
    folder: Path
    weights: Path

    def digest(self) -> str:
        """Of the contents alone, so that a copy of a model is the same model."""
        digest = xxhash.xxh3_64()
        outside = sorted(self.weights.parent.glob(self.weights.name + "?data*"))
        for path in (self.folder / TOKENIZER, self.weights, *outside):
            with path.open("rb") as file:
                while block := file.read(2**20):
                    digest.update(block)
        return digest.hexdigest()


def locate(model: str, weights: str | None) -> ModelFiles:
    """`model` is a folder, or `owner/name` with an optional `@revision`."""
    folder = Path(model).expanduser()
    if folder.is_dir():
        return _in_folder(folder, weights)
    if not (hub_name := _HUB_NAME.fullmatch(model)):
        raise ConfigurationError(
            "NEARFAR_EMBEDDING_MODEL",
            f"{model} is not a folder",
            f"give a folder that holds {TOKENIZER} and an ONNX file, or a Hugging Face name such as "
            f"{DEFAULT_MODEL}",
        )
    repository = f"{hub_name['owner'] or 'sentence-transformers'}/{hub_name['model']}"
    revision = hub_name["revision"] or (DEFAULT_REVISION if repository == DEFAULT_MODEL else "main")
    if repository == DEFAULT_MODEL:
        # Another program may have cached only the other weights of this model.
        weights = weights or _USUAL_WEIGHTS[0]
    try:
        return _in_folder(_cached_snapshot(repository, revision), weights)
    except ConfigurationError:
        return _in_folder(_download(repository, revision, weights), weights)


def _in_folder(folder: Path, weights: str | None) -> ModelFiles:
    paths = (path for pattern in ("*", "*/*") for path in folder.glob(pattern) if path.is_file())
    names = {path.relative_to(folder).as_posix() for path in paths}
    return ModelFiles(folder, folder / _choose_weights(str(folder), names, weights))


def _choose_weights(source: str, names: Collection[str], wanted: str | None) -> str:
    found = sorted(name for name in names if name.endswith(".onnx"))
    if not found:
        raise ConfigurationError(
            "NEARFAR_EMBEDDING_MODEL",
            f"{source} holds no .onnx file",
            "choose a model that has one, or export this one to ONNX and give the folder (see "
            "docs/settings.md)",
        )
    if TOKENIZER not in names:
        raise ConfigurationError(
            "NEARFAR_EMBEDDING_MODEL",
            f"{source} holds no {TOKENIZER}",
            "give the folder that holds both it and the ONNX file, which may be in a subfolder",
        )
    choices = (wanted, f"onnx/{wanted}") if wanted else _USUAL_WEIGHTS if len(found) > 1 else found
    for name in choices:
        if name in found:
            return name
    cause = f"has no {wanted}" if wanted else "has several ONNX files"
    raise ConfigurationError(
        "NEARFAR_EMBEDDING_FILE", f"{source} {cause}", f"set it to one of {', '.join(found)}"
    )


def _cached_snapshot(repository: str, revision: str) -> Path:
    # The cache's documented layout is read directly: importing the hub's client would slow every start.
    from huggingface_hub.constants import HF_HUB_CACHE

    cache = Path(HF_HUB_CACHE, "models--" + repository.replace("/", "--"))
    branch = cache / "refs" / revision
    return cache / "snapshots" / (branch.read_text().strip() if branch.is_file() else revision)


def _download(repository: str, revision: str, wanted: str | None) -> Path:
    from huggingface_hub import hf_hub_download, list_repo_files

    try:
        names = list_repo_files(repository, revision=revision)
        weights = _choose_weights(repository, names, wanted)
        log.info("Downloading %s of %s; later starts need no network", weights, repository)
        configs = [name for name in _CONFIGS if name in names]
        outside = [name for name in names if name.startswith((f"{weights}_data", f"{weights}.data"))]
        # The weights come last, so a cache that holds them holds everything.
        for name in (*configs, TOKENIZER, *outside, weights):
            hf_hub_download(repository, name, revision=revision)
    except ConfigurationError:
        raise
    except Exception as error:  # The hub's client lets through the errors of whichever HTTP library it uses.
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise ConfigurationError(
            "NEARFAR_EMBEDDING_MODEL",
            f"{repository} is not a folder and could not be downloaded from Hugging Face ({cause})",
            "check the name and the network, set HF_TOKEN for a private model, or give a folder that holds "
            "the model",
        ) from None
    return _cached_snapshot(repository, revision)
