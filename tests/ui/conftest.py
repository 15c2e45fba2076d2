from tests.support.web import browser, page, visit, web  # noqa: F401
