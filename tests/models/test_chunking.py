from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nearfar.models.chunking import split


def one_token_a_character(text, tokens):
    return min(len(text), tokens)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text("ab .\n。京", max_size=400), st.integers(10, 60))
def test_chunks_fit_and_leave_nothing_out(text, tokens):
    spans = split(text, one_token_a_character, tokens, tokens)
    assert (spans[0][0], spans[-1][1]) == (0, len(text))
    assert all(end - start <= tokens for start, end in spans)
    for (start, end), (next_start, next_end) in pairwise(spans):
        assert start < next_start < end <= next_end


def test_a_text_that_the_model_can_read_is_not_split():
    assert split("x" * 100, one_token_a_character, 100, 20) == [(0, 100)]
    assert len(split("x" * 101, one_token_a_character, 100, 20)) > 5


@pytest.mark.parametrize("sentence", ["The cat sat down. ", "来週は京都で会議があります。"])
def test_chunks_end_where_sentences_do(sentence):
    text = sentence * 40
    assert all(text[:end].endswith(sentence) for _, end in split(text, one_token_a_character, 100, 100))


@pytest.mark.parametrize("unit", ["word ", "京", ".", " ", "\n", "a. "])
def test_the_text_examined_is_linear_in_its_length(unit):
    text = unit * (500_000 // len(unit))
    examined = 0

    def fit(ahead, tokens):
        nonlocal examined
        examined += len(ahead)
        return min(len(ahead), tokens * 4)

    assert split(text, fit, 256, 96)[-1][1] == len(text)
    assert examined < 4 * len(text)
