"""The Google and Microsoft stand-ins, with the settings pointing at them."""

import contextlib

import pytest


@pytest.fixture
def google(configure):
    from tests.servers.google import Google

    with contextlib.closing(Google()) as server:
        configure(GOOGLE=server.settings)
        yield server


@pytest.fixture
def microsoft(configure):
    from tests.servers.microsoft import Microsoft

    with contextlib.closing(Microsoft()) as server:
        configure(MICROSOFT=server.settings)
        yield server
