"""Whatever a label file holds, only our own errors come out."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.fuzz.fuzz_labels import SEEDS, read, write_seeds

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=4,
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("seeds")
    write_seeds(folder)
    return folder


@pytest.mark.parametrize("name", SEEDS)
def test_the_seeds_are_valid(folder, name):
    assert read(folder, name, SEEDS[name].encode()).labelled


@pytest.mark.parametrize("name", SEEDS)
@given(st.data())
def test_spliced_bytes(folder, name, data):
    seed = SEEDS[name].encode()
    start = data.draw(st.integers(0, len(seed)))
    dataset = read(folder, name, seed[:start] + data.draw(st.binary(min_size=1, max_size=4)) + seed[start + 2 :])
    assert dataset is None or len(dataset)


@pytest.mark.parametrize("part", ["images", "categories", "annotations"])
@given(st.data(), VALUES)
def test_any_value_in_any_coco_field(folder, part, data, value):
    content = json.loads(SEEDS["coco/labels.json"])
    content[part][0][data.draw(st.sampled_from(sorted(content[part][0])))] = value
    dataset = read(folder, "coco/labels.json", json.dumps(content).encode())
    assert dataset is None or len(dataset) == 1
