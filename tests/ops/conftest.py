from tests.console.conftest import finance, operator  # noqa: F401
