"""`make test-page`: the .html export, opened from the disk in Chromium and in Firefox."""

import pytest

import lenet_cli
from tests.page.browsers import BROWSERS, start_browser
from tests.page.driving import Page
from tests.support.commands import tiny

# A group runs in one process, so each browser starts once.
_GROUPED = [pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in BROWSERS]


@pytest.fixture(scope="session", params=_GROUPED)
def browser(request):
    return request.param


@pytest.fixture(scope="session")
def tab(browser):
    """It is in dark mode, since that is where transparent pictures vanish."""
    with start_browser(browser, dark=True) as driver:
        yield Page(driver)


@pytest.fixture
def page(tab):
    """The page may ask for nothing but itself, and must log nothing."""
    tab.complaints.clear()
    yield tab
    tab.next_frame()
    assert not tab.complaints


@pytest.fixture(scope="session")
def digit_network():
    return lenet_cli.train(preset="fast", random_seed=1).network


@pytest.fixture(scope="session")
def digits(digit_network, tmp_path_factory):
    """The page of `digit_network`."""
    path = tmp_path_factory.mktemp("page") / "digits.html"
    digit_network.export(path, tiny("train")[0])
    return path
