import pytest

from sandbox.simulator.thread import running
from tests.payments.providers.rig import SECRET, Rig, listening


@pytest.fixture(scope="module")
def rig_parts(tmp_path_factory):
    data_dir = tmp_path_factory.mktemp("simulator")
    with listening() as receiver, running(data_dir, SECRET, receiver.url) as url:
        yield url, data_dir, receiver


@pytest.fixture(params=["stripe", "adyen"])
def rig(request, rig_parts):
    rig = Rig(request.param, *rig_parts)
    rig.control("reset")
    rig.receiver.received, rig.receiver.status = [], 200
    return rig
