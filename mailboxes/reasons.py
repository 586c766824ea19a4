"""Every reason code, with its class and what we tell people about it."""

from typing import NamedTuple

from django.db import models


class FailureClass(models.TextChoices):
    TRANSPORT = "transport"
    THROTTLED = "throttled"
    UNKNOWN = "unknown"
    AUTH = "auth"
    POLICY = "policy"


NEEDS_A_PERSON = (FailureClass.AUTH, FailureClass.POLICY)


class Reason(NamedTuple):
    failure_class: str  # Empty when the mailbox is not to blame, and so does not back off.
    what_happened: str
    remedy: str


_WAIT = "Nothing to do: polling goes on by itself."
_CHECK_SERVER = "If this lasts, check the host, the port and the server itself."
_TEST = "If this lasts, test the connection to read the server's answer."

REASONS = {
    "refused": Reason("transport", "The server refused the connection", _CHECK_SERVER),
    "closed": Reason("transport", "The connection was cut", _CHECK_SERVER),
    "network": Reason("transport", "The server could not be reached", _CHECK_SERVER),
    "timeout": Reason("transport", "The server did not answer in time", _CHECK_SERVER),
    "dns": Reason("transport", "The host name was not found", "Check the host's spelling."),
    "tls": Reason(
        "transport",
        "The TLS handshake failed",
        "Check that the security mode fits the port: TLS for 993, STARTTLS for 143.",
    ),
    "tls_certificate": Reason(
        "transport",
        "The server's certificate was not trusted",
        "Use the host name on the certificate, renew it, or add its issuer to CA_FILE.",
    ),
    "unavailable": Reason("transport", "The server said that it is unavailable", _WAIT),
    "server_down": Reason(
        "transport",
        "The server stopped answering its mailboxes",
        "Nothing to do here: polling resumes as soon as the server is back.",
    ),
    "rate_limited": Reason("throttled", "The server asked us to slow down", _WAIT),
    "folder_missing": Reason(
        "unknown",
        "A folder could not be opened",
        "Test the connection to list the folders, then correct the name.",
    ),
    "sign_in_refused": Reason(
        "unknown",
        "The server refused the sign-in without blaming the password",
        "Test the connection to read why. The account may need an app password.",
    ),
    "server_refused": Reason("unknown", "The server refused a request", _TEST),
    "unexpected": Reason("unknown", "The server's answer made no sense", _TEST),
    "too_large": Reason("unknown", "A message was larger than the server had said", _WAIT),
    "bad_credentials": Reason(
        "auth", "The server rejected the password", "Enter a new password to retry now."
    ),
    "forbidden": Reason(
        "auth",
        "The account may not use this mailbox",
        "Have its administrator grant access, then reset the backoff.",
    ),
    "no_mechanism": Reason(
        "auth",
        "The server offered no way to sign in with these credentials",
        "Use TLS or STARTTLS, or connect the mailbox with OAuth.",
    ),
    "network_guard": Reason(
        "policy",
        "The host's address was refused because it is not public",
        "If the server is yours, add its network to ALLOWED_NETWORKS in the MAILTIDE setting.",
    ),
    "no_tls": Reason(
        "policy",
        "The server and the mailbox's settings did not agree on encryption",
        "Choose the TLS security mode and its port.",
    ),
    "aborted": Reason("", "The poll was stopped", _WAIT),
    "database": Reason(
        "",
        "Mailtide could not write to its own database",
        "The mailbox is fine. Check the database and the worker's log.",
    ),
    "internal": Reason(
        "", "Mailtide hit an error of its own", "The mailbox is fine. Check the worker's log."
    ),
    "encryption_key": Reason(
        "",
        "Mailtide could not decrypt the stored credentials",
        "Put the old key back in ENCRYPTION_KEYS, or enter the credentials again.",
    ),
    "action_refused": Reason(
        "",
        "The server refused to mark or move handled mail",
        "New mail still arrives. Check the target folder and the account's rights.",
    ),
}
