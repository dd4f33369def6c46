"""Models that come as safetensors alone."""

import json
import subprocess
import sys
from contextlib import closing

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from nearfar.errors import ConfigurationError
from nearfar.models import floor
from nearfar.models.factory import create_embedder
from nearfar.models.model_files import locate
from nearfar.settings import Settings

TEXTS = [*floor.QUESTIONS, *floor.STATEMENTS, " ".join(floor.STATEMENTS)]


def embed(model=None):
    settings = (
        Settings(embedding_model=str(model), embedding_file="model.safetensors") if model else Settings()
    )
    with closing(create_embedder(settings)) as embedder:
        return np.stack([embedder.embed_query(text) for text in TEXTS])


@pytest.fixture(scope="module")
def source():
    """The default model as its authors publish it."""
    return locate("all-MiniLM-L6-v2", "model.safetensors").folder


@pytest.fixture
def cache(source, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "nearfar"


@pytest.fixture
def variant(source, tmp_path, cache):
    def write(tensors=None, **changes):
        folder = tmp_path / "model"
        folder.mkdir()
        (folder / "tokenizer.json").symlink_to(source / "tokenizer.json")
        config = json.loads((source / "config.json").read_text())
        (folder / "config.json").write_text(json.dumps(config | changes))
        save_file((tensors or dict)(load_file(source / "model.safetensors")), folder / "model.safetensors")
        return folder

    return write


def test_a_converted_model_agrees_with_its_published_onnx_file(source):
    assert np.sum(embed("all-MiniLM-L6-v2") * embed(), axis=1).min() > 0.98


def as_roberta(tensors):
    places = "embeddings.position_embeddings.weight"
    tensors[places] = np.pad(tensors[places], ((2, 0), (0, 0)))
    return {f"roberta.{name}": tensor for name, tensor in tensors.items()}


def test_roberta_numbers_its_positions_from_after_the_padding(variant):
    folder = variant(as_roberta, model_type="roberta", pad_token_id=1)
    assert np.array_equal(embed(folder), embed("all-MiniLM-L6-v2"))


@pytest.mark.parametrize("kind", [np.float16, ml_dtypes.bfloat16])
def test_half_precision_weights_are_read(variant, kind):
    folder = variant(lambda tensors: {name: tensor.astype(kind) for name, tensor in tensors.items()})
    assert np.sum(embed(folder) * embed(), axis=1).min() > 0.98


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"model_type": "t5"}, "model_type"),
        ({"hidden_act": "relu"}, "hidden_act"),
        ({"position_embedding_type": "alibi"}, "position_embedding_type"),
        ({"num_hidden_layers": 7}, "no tensor encoder.layer.6"),
    ],
)
def test_another_kind_of_model_is_refused_and_leaves_nothing(variant, cache, changes, cause):
    with pytest.raises(ConfigurationError, match=cause):
        embed(variant(**changes))
    assert not [path for path in cache.iterdir() if path.is_dir()]


def test_weights_that_are_cut_short_are_refused(variant):
    folder = variant()
    with (folder / "model.safetensors").open("r+b") as file:
        file.truncate(10_000)
    with pytest.raises(ConfigurationError, match="fetch it again"):
        embed(folder)


def test_processes_that_race_to_convert_get_the_same_bytes_as_any_other(source, tmp_path, monkeypatch):
    expected = locate(str(source), "model.safetensors").digest()
    monkeypatch.setenv("HF_ASSETS_CACHE", str(tmp_path))
    script = "import sys, nearfar.models.model_files as m; print(m.locate(*sys.argv[1:]).digest())"
    command = [sys.executable, "-c", script, source, "model.safetensors"]
    racers = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    assert [racer.communicate()[0].strip() for racer in racers] == [expected] * 2
