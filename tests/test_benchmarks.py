"""The benchmark's own parts. Nothing here depends on how long anything takes."""

from xml.etree import ElementTree

import pytest

from benchmarks import chart, page, report
from benchmarks.operations import OPERATIONS, Case, operands
from benchmarks.rows import Row
from benchmarks.timing import Results, measure


def test_workers_time_a_row_and_its_copy():
    row = Row("core", "add", {"x": (8,)}, "print('noise', end='')\nx.add(1)", numpy="x += 1", bytes=64)
    results = measure([row], ["numpy", "torchlegacy"], threads=1, rounds=2, seconds=0)
    assert set(results.times[row]) == {"numpy", "torchlegacy"}
    assert set(results.copies) == {row}


def test_a_loss_is_bold_and_drawn():
    row = Row("core", "x < y & z", {}, "")
    results = Results({row: {"numpy": 1e-3, "pytorch": 3e-3, "torchlegacy": 2e-3}})
    assert "| core | x < y & z | 3,000 | 1,000 | 2,000 | **0.50** |" in report.rows_table(results)
    assert {"x < y & z", "0.50"} <= set(ElementTree.fromstring(chart.draw(report.ratios(results))).itertext())


def test_the_page_has_a_place_for_each_table():
    text = page.PAGE.read_text()
    parts = dict.fromkeys([*report.tables(Results()), "machine", "endurance"], "new")
    filled = page.fill(text, parts)
    assert filled.count("\nnew\n") == len(parts)
    assert page.fill(filled, parts) == filled
    with pytest.raises(ValueError, match="no place for other"):
        page.fill(text, {"other": ""})


def test_every_operation_of_the_sweep_runs():
    for operation in OPERATIONS:
        for code, names in zip((operation.ours, operation.numpy), operands(Case(100)), strict=True):
            exec(code, names)
