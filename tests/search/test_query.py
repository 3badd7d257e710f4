import os
from datetime import date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from indexer import Index, UsageError
from indexer.search import query
from indexer.search.filters import checked


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("cat", ("cat", 1)),
        ("cat::2", ("cat", 2)),
        ("cat::-.5", ("cat", -0.5)),
        ("a::b::1.5", ("a::b", 1.5)),
        ("std::vector", ("std::vector", 1)),
        (f"cat::{0.00001}", ("cat", 0.00001)),
        ("cat::nan", ("cat::nan", 1)),
        ("16:9", ("16:9", 1)),
    ],
)
def test_only_a_closing_number_is_a_weight(term, expected):
    assert query.split_weight(term) == expected


def test_a_file_whose_name_looks_weighted_is_taken_literally(tmp_path):
    (tmp_path / "a::2").touch()
    found = query.terms(None, None, None, [f"{tmp_path}/a::2", f"{tmp_path}/b::2"], None)
    assert [(os.path.basename(term.value), term.weight) for term in found] == [("a::2", 1), ("b", 2)]


@pytest.mark.parametrize(
    ("value", "first", "last"),
    [
        ("2024", "2024-01-01", "2024-12-31"),
        (2024, "2024-01-01", "2024-12-31"),
        ("2024-02", "2024-02-01", "2024-02-29"),
        ("2024-06-30", "2024-06-30", "2024-06-30"),
        (date(1826, 6, 1), "1826-06-01", "1826-06-01"),
        (datetime(2024, 6, 30, 12), "2024-06-30", "2024-06-30"),
    ],
)
def test_a_date_covers_its_whole_year_month_or_day(value, first, last):
    assert checked({"since": value, "until": value}).period[:2] == (first, last)


@given(st.dates(), st.datetimes(datetime(1900, 1, 1), datetime(2200, 1, 1)), st.booleans())
def test_an_mtime_and_a_camera_date_fall_on_the_same_side(day, moment, is_since):
    for edge in (day, moment.date()):
        period = checked({"since" if is_since else "until": edge}).period
        expected = moment.date() >= edge if is_since else moment.date() <= edge
        assert (period.first_day <= str(moment.date()) <= period.last_day) == expected
        assert (
            period.first_ns <= int(moment.replace(microsecond=0).timestamp()) * 10**9 <= period.last_ns
        ) == expected


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"text": None}, "nothing to search for"),
        ({"text": " \n"}, "empty"),
        ({"text": "::2"}, "empty"),
        ({"text": b"cat"}, "must be a str"),
        ({"text": "a" * 10_001}, "10,000"),
        ({"text": "cat::" + "9" * 400}, "too large"),
        ({"add": ["cat"] * 1000}, "1,000"),
        ({"like": 3.5}, "PIL image"),
        ({"like": ""}, "needs a path"),
        ({"like_id": "3"}, "whole number"),
        ({"in_": "a\0b"}, "needs a path"),
        ({"top": 0}, "at least 1"),
        ({"top": 2.5}, "whole number"),
        ({"offset": -1}, "at least 0"),
        ({"min_score": 30}, "between -1 and 1"),
        ({"min_score": float("nan")}, "between -1 and 1"),
        ({"since": "2023-02-29"}, "not a date"),
        ({"until": "0000"}, "not a date"),
        ({"until": ""}, "not a date"),
        ({"since": "2024-02", "until": "2024-01"}, "is after"),
        ({"sort": "name"}, "score, date or sharpness"),
        ({"sheet": "out.gif"}, "JPEG or a PNG"),
        ({"sheet": "out.jpg", "top": 401}, "at most 400"),
    ],
)
def test_wrong_usage_is_refused_before_the_index_is_opened(tmp_path, options, words):
    with pytest.raises(UsageError, match=words):
        Index(tmp_path / "absent").search(**{"text": "cat"} | options)
