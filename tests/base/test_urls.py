import pytest

from agentd.base.urls import check_url, show_url


@pytest.mark.parametrize("url", ["https://a.example", "http://localhost:1/v1", "http://127.0.0.2/", "http://[::1]:80/"])
def test_https_and_loopback_http_are_allowed(url):
    assert check_url(url) is None


@pytest.mark.parametrize(
    "url",
    [
        "http://a.example",
        "http://localhost.a.example",
        "http://localhost@a.example",
        "ftp://localhost",
        "localhost:80",
        "https://",
        "https://a:port",
        "https://[",
        "https://a b",
        "https://me:hunter2@a.example",
        "https://a..b",
    ],
)
def test_other_urls_are_refused(url):
    with pytest.raises(ValueError, match=r"URL|plain http") as caught:
        check_url(url)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://me:pw@a/b@c?key=1", "https://a/b@c"),
        ("https://a/#token=1", "https://a/"),
        ("https://me:pw@proxy/https://a", "https://proxy/https://a"),
        ("me:pw@a/b", "a/b"),
    ],
)
def test_a_shown_url_has_no_credentials(url, shown):
    assert show_url(url) == shown
