import pytest

from tests.sending.fixtures import new_smtp, smtp, smtp_mailbox, waits  # noqa: F401


def _outlet(request):
    server = request.getfixturevalue(request.param)
    if request.param == "smtp":
        server.mailbox = smtp_mailbox(server)
    else:
        server.mailbox = server.add_mailbox(can_send=True)
    return server


@pytest.fixture(params=["smtp", "google", "microsoft"])
def server(request, transactional_db):
    """Each provider's server in turn, with a `mailbox` that sends through it."""
    return _outlet(request)


@pytest.fixture(params=["google", "microsoft"])
def api(request, transactional_db):
    return _outlet(request)
