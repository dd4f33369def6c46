"""One loaded ONNX model with its tokenizer."""

import os
from collections.abc import Callable

import numpy as np

from nearfar.domain.embedded import Vector
from nearfar.errors import ConfigurationError
from nearfar.models.model_config import has_dense_layer
from nearfar.models.model_files import ModelFiles
from nearfar.models.recipe import Recipe
from nearfar.models.tokenizer import Tokenizer
from nearfar.models.word_table import WORD_ROWS, WordTable

_POOL: dict[str, Callable[[Vector], Vector]] = {
    "mean": lambda tokens: tokens.mean(axis=0),
    "cls": lambda tokens: tokens[0],
    "max": lambda tokens: tokens.max(axis=0),
    "last": lambda tokens: tokens[-1],
}
_POOLED_OUTPUT = "sentence_embedding"
_TOKEN_OUTPUTS = ("last_hidden_state", "token_embeddings")


class OnnxModel:
    """A call runs on the calling thread alone, and any number may share one copy of the weights."""

    def __init__(self, files: ModelFiles, tokenizer: Tokenizer, recipe: Recipe, *, pool_tokens: bool) -> None:
        """Unless `pool_tokens` is set, a graph that does its own pooling is trusted to."""
        # It reads this when it is imported.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        self.tokenizer, self._recipe = tokenizer, recipe
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        # The arena never gives back its peak, and a memory pattern is kept for every length of input.
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False
        options.log_severity_level = 4
        self._session = onnxruntime.InferenceSession(files.weights, options, ["CPUExecutionProvider"])
        self._inputs = {
            given.name: np.int32 if given.type == "tensor(int32)" else np.int64
            for given in self._session.get_inputs()
        }
        widths = [given.shape[-1] for given in self._session.get_inputs() if given.name == WORD_ROWS]
        self._words = WordTable(files.weights, widths[0]) if widths else None
        outputs = [output.name for output in self._session.get_outputs()]
        preferred = _TOKEN_OUTPUTS if pool_tokens else (_POOLED_OUTPUT, *_TOKEN_OUTPUTS)
        self._output = next((name for name in preferred if name in outputs), outputs[0])
        if self._output != _POOLED_OUTPUT:
            _check_pooling_is_enough(files, recipe)

    def embed(self, text: str) -> Vector:
        """One text at a time: a quantized model's output depends on what shares its batch."""
        ids = self.tokenizer.ids(text) or [0]
        # A chunk cut inside a word can tokenise longer than it measured; the next chunk holds that word too.
        del ids[self._recipe.max_tokens - 1 : -1]
        known = {
            "input_ids": ids,
            "attention_mask": [1] * len(ids),
            "token_type_ids": [0] * len(ids),
            "position_ids": range(len(ids)),
        }
        feed = {name: np.array([known[name]], kind) for name, kind in self._inputs.items() if name in known}
        if self._words:
            feed[WORD_ROWS] = self._words.rows(ids)
        output: Vector = self._session.run([self._output], feed)[0][0].astype(np.float32, copy=False)
        # The copy lets go of the other tokens' vectors.
        return output if output.ndim == 1 else _POOL[self._recipe.pooling](output).copy()


def _check_pooling_is_enough(files: ModelFiles, recipe: Recipe) -> None:
    if recipe.pooling not in _POOL:
        raise ConfigurationError(
            "NEARFAR_EMBEDDING_POOLING",
            f"the model asks for {recipe.pooling} pooling, which is not supported",
            f"set it to one of {', '.join(_POOL)}",
        )
    if has_dense_layer(files.folder):
        raise ConfigurationError(
            "NEARFAR_EMBEDDING_MODEL",
            f"{files.weights} stops before the model's dense layer",
            f"give an ONNX file of the whole model, with a {_POOLED_OUTPUT} output, and leave "
            "NEARFAR_EMBEDDING_POOLING unset",
        )
