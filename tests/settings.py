import atexit
import os
import shutil
import tempfile

from sandbox.folder import DataFolder

os.environ["QUITTANCE_DATA_DIR"] = _data_dir = tempfile.mkdtemp(prefix="quittance-tests-")
atexit.register(shutil.rmtree, _data_dir, ignore_errors=True)
DataFolder(_data_dir).prepare()

from sandbox.settings import *  # noqa: E402, F403
from sandbox.settings import ALLOWED_HOSTS, DATABASES  # noqa: E402

del os.environ["QUITTANCE_DATA_DIR"]  # The sandboxes that tests launch have folders of their own.
ALLOWED_HOSTS = [*ALLOWED_HOSTS, "testserver"]
DATABASES["default"]["TEST"] = {"NAME": f"test_quittance_{os.getpid()}"}
INCREMENT_WAIT_SECONDS = 0  # No worker runs, and webhooks wait for a tick.
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
WHITENOISE_AUTOREFRESH = True  # Or each new test client would list every static file.
