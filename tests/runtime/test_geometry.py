from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeyolo.core.detections import Detections
from edgeyolo.core.pictures import scale_into
from edgeyolo.core.placement import Placement
from edgeyolo.core.spec import ModelSpec, parse_imgsz
from edgeyolo.errors import UsageError
from edgeyolo.runtime.letterbox import letterbox

SPEC = ModelSpec(3, ("cat", "Dog", "7"), (640, 640))


@pytest.mark.parametrize(
    ("imgsz", "picture", "expected"),
    [
        (None, (720, 1280), (384, 640)),
        (None, (1920, 1080), (640, 384)),
        (None, None, (640, 640)),
        (320, (720, 1280), (192, 320)),
        (330, None, (352, 352)),
        ((640, 640), (720, 1280), (640, 640)),
        ((360, 640), (100, 100), (384, 640)),
        (None, (1, 5000), (32, 640)),
    ],
)
def test_the_input_fits_the_picture(imgsz, picture, expected):
    assert SPEC.input_shape(imgsz, picture) == expected


def test_pinned_stretched_and_fixed_models_keep_their_shape():
    for change in ({"pinned": True}, {"placement": "stretch"}, {"resizable": False}):
        assert replace(SPEC, **change).input_shape(None, (720, 1280)) == (640, 640)
    with pytest.raises(UsageError, match="640x640 only"):
        replace(SPEC, resizable=False).input_shape(320)


def test_sizes_as_people_type_them():
    assert [parse_imgsz(text) for text in ("640", " 384 X 640 ", "384,640", [384, 640])] == [640, *[(384, 640)] * 3]
    for wrong in ("", "big", "0", "-32", "1x2x3", "99999", 6.5):
        with pytest.raises(UsageError, match="--imgsz"):
            parse_imgsz(wrong)


def test_classes_by_name_or_number():
    assert SPEC.class_ids([" dog", "0", "7"]) == [0, 1, 2]
    with pytest.raises(UsageError, match="Did you mean 'cat'"):
        SPEC.class_ids(["cats"])


@pytest.mark.parametrize(
    ("placement", "rows"), [("centre", slice(1, 3)), ("top-left", slice(0, 2)), ("stretch", slice(0, 5))]
)
def test_golden_inputs(placement, rows):
    expected = np.full((5, 4, 3), 114, np.uint8)
    expected[rows] = 10, 20, 30
    image = np.full((4, 8, 3), (10, 20, 30), np.uint8)
    assert np.array_equal(letterbox(image, replace(SPEC, placement=placement), (5, 4)), expected)


@given(st.integers(200, 1000), st.integers(200, 1000), st.sampled_from(["centre", "top-left", "stretch"]))
def test_a_painted_box_maps_back_to_where_it_was(height, width, placement):
    spec, box = replace(SPEC, placement=placement), [width // 5, height // 3, width // 2, height - 9]
    image = np.zeros((height, width, 3), np.uint8)
    image[box[1] : box[3], box[0] : box[2]] = 255
    rows, columns = np.nonzero(letterbox(image, spec, (384, 640))[..., 0] > 127)
    seen = np.array([[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]], np.float32)
    found = Detections(seen, np.ones(1, np.float32), np.zeros(1, np.int32))
    back = Placement.of((height, width), (384, 640), spec).boxes_to_source(found.xyxy)
    assert np.abs(back[0] - box).max() <= 0.51 * max(1, height / 384, width / 640) + 0.1


@given(st.integers(1, 7), st.integers(1, 40), st.none() | st.integers(1, 200), st.integers(1, 200))
def test_scaling_equals_opencvs_bilinear(ratio, rows, before, after):
    image = np.random.default_rng(0).integers(0, 256, (ratio * rows, before or ratio * after, 3), np.uint8)
    window = np.empty((rows, after + 5, 3), np.uint8)[:, 5:]
    scale_into(image, window)
    assert np.array_equal(window, cv2.resize(image, (after, rows)))
