"""The demo's three mailboxes. They, and what a visitor does to them, survive a restart."""

import socket
import threading
import time

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

from config import data
from config.demo.server import HOST, PASSWORD, ImapServer
from config.supervisor import Supervisor
from mailboxes.models import Mailbox

HEALTHY = "support@example.com"
WRONG_PASSWORD = "billing@example.com"
SERVER_DOWN = "orders@example.org"

SECONDS_BETWEEN_MESSAGES = 20
PORTS = range(21100, 21200)

NOTES = f"""\
The demo polls three mailboxes every minute:

  {HEALTHY}  is healthy, and gets a message every {SECONDS_BETWEEN_MESSAGES} seconds.
  {WRONG_PASSWORD}  has the wrong password. Change it to {PASSWORD} and it recovers.
  {SERVER_DOWN}   is on a server that is down, so it backs off."""


def start_demo(supervisor: Supervisor) -> str:
    """Start the IMAP server and the flow of mail, and return a guide for the visitor."""
    live_port, dead_port = _ports()
    server = ImapServer(settings.DATA_DIR / "imap", live_port, [HEALTHY, WRONG_PASSWORD])
    server.start(supervisor)
    for user in server.users * 3:
        server.receive_mail(user)
    threading.Thread(target=_keep_mail_coming, args=[server], daemon=True).start()

    _add_once(HEALTHY, live_port, PASSWORD)
    _add_once(WRONG_PASSWORD, live_port, "last-year's-password")
    _add_once(SERVER_DOWN, dead_port, PASSWORD)
    return NOTES


def _add_once(address: str, port: int, password: str) -> None:
    if not Mailbox.objects.filter(address=address).exists():
        Mailbox.objects.add(
            address, host=HOST, port=port, security="none", password=password, since="all"
        )


def _keep_mail_coming(server: ImapServer) -> None:
    while True:
        time.sleep(SECONDS_BETWEEN_MESSAGES)
        server.receive_mail(HEALTHY)


def _ports() -> list[int]:
    """Two free ports, chosen on the first run and then kept, as the mailboxes point at them."""
    free = [str(port) for port in PORTS if _is_free(port)]
    chosen = data.private_file(settings.DATA_DIR / "imap_ports", f"{free[0]} {free[-1]}")
    ports = chosen.read_text().split()
    if busy := [port for port in ports if port not in free]:
        raise ImproperlyConfigured(
            f"The demo needs port {busy[0]}, which is in use. Is it running already? If not, "
            f"delete {settings.DATA_DIR} to start afresh on other ports."
        )
    return [int(port) for port in ports]


def _is_free(port: int) -> bool:
    try:
        socket.create_server((HOST, port)).close()
    except OSError:
        return False
    return True
