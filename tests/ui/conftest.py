from tests.support.desk import desk  # noqa: F401
from tests.support.history import long_history  # noqa: F401
from tests.support.web import browser, page, visit, web  # noqa: F401
