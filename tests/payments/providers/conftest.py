import pytest

from sandbox.simulator.thread import running
from tests.payments.providers.rig import SECRET, Rig, listening


@pytest.fixture(scope="module")
def rig_parts(tmp_path_factory):
    data_dir = tmp_path_factory.mktemp("simulator")
    with listening() as receiver, running(data_dir, SECRET, receiver.url) as url:
        yield url, data_dir, receiver


@pytest.fixture(params=["stripe", "adyen", "adyen-plain"])
def rig(request, rig_parts):
    name, _, plain = request.param.partition("-")
    rig = Rig(name, *rig_parts)
    rig.control("reset")
    if plain:
        rig.make_plain()
    rig.receiver.received, rig.receiver.status = [], 200
    return rig
