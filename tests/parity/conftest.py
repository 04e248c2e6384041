import os

import pytest


@pytest.fixture(scope="session")
def oracle(tmp_path_factory):
    """Helpers that need PyTorch and Ultralytics, which is kept off the network and out of the user's settings."""
    settings = tmp_path_factory.mktemp("ultralytics")
    os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false", YOLO_CONFIG_DIR=str(settings))
    pytest.importorskip("torch")
    pytest.importorskip("ultralytics").settings.update(sync=False)
    from tests.parity import pytorch

    return pytorch
