import pytest

from nearfar.text import analysis
from nearfar.text.analysis import fold
from nearfar.text.unicode import normalized


@pytest.mark.parametrize("marks", ["\u0301\u0316", "\u0f73", "\uff9e\u0316", "\u0f72\u0f71\u00ad"])
def test_an_endless_run_of_marks_is_cut_before_it_is_sorted(marks):
    assert len(fold("ཀ" + marks * 5000)) < 200


def test_ordinary_marks_are_kept_in_a_long_text():
    assert normalized("NFC", "Vie\u0323\u0302t น้ำ " * 100) == "Việt น้ำ " * 100


@pytest.mark.parametrize(
    "text", ["my 10-year-old", "19.99 or 100mb", "at 10:30 on 2024-05-01", "the U.S.A. 5k"]
)
def test_everyday_figures_are_not_identifiers(text):
    assert not len(analysis.identifiers(text))
