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
_CHECK_WORKERS = "The workers are overloaded or failing. Check their log, or add workers."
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
    "tls_outdated": Reason(
        "transport",
        "The server offers no TLS version or cipher that is still safe",
        "Ask its administrator to turn on TLS 1.2 or later, with current ciphers.",
    ),
    "tls_certificate": Reason(
        "transport",
        "The server's certificate was not trusted",
        "Use the name on the certificate, or renew it. For a private one, set certificate_sha256.",
    ),
    "unavailable": Reason("transport", "The server said that it is unavailable", _WAIT),
    "token_endpoint": Reason("transport", "The sign-in service gave no token", _WAIT),
    "server_down": Reason(
        "transport",
        "The server stopped answering its mailboxes",
        "Nothing to do here: polling resumes as soon as the server is back.",
    ),
    "never_connected": Reason(
        "transport",
        "Never connected to its server with these settings",
        "Check the host, port and encryption. "
        "Test connection, or the command check_mailbox, shows the step that fails.",
    ),
    "rate_limited": Reason("throttled", "The server asked us to slow down", _WAIT),
    "folder_missing": Reason(
        "unknown",
        "A folder could not be opened",
        "Test the connection to list the folders, then correct the name.",
    ),
    "no_sent_folder": Reason(
        "unknown",
        "Its Sent folder was not found",
        "Give that folder's name as sent_folder. If it has none, make one called Sent.",
    ),
    "sign_in_refused": Reason(
        "unknown",
        "The server refused the sign-in without blaming the password",
        "Test the connection to read why. The account may need an app password.",
    ),
    "not_connected": Reason(
        "unknown",
        "Exchange accepted the sign-in but did not open the mailbox",
        "If this lasts, check that the mailbox has IMAP on and that the account may open it.",
    ),
    "no_mailbox": Reason(
        "unknown",
        "The provider has no usable mailbox for this account",
        "Check the address, the account's licence, and that the mail API is enabled.",
    ),
    "foreign_link": Reason("unknown", "The server linked to another host", _TEST),
    "server_refused": Reason("unknown", "The server refused a request", _TEST),
    "unexpected": Reason("unknown", "The server's answer made no sense", _TEST),
    "too_large": Reason("unknown", "A message was larger than the server had said", _WAIT),
    "endless_answer": Reason("unknown", "The server's answer did not end", _TEST),
    "endless_listing": Reason("unknown", "The server's list of changes went in a circle", _WAIT),
    "killed_worker": Reason(
        "unknown",
        "Its poll ended the worker, even when nothing else was being polled",
        "Check the worker's log and memory. Lowering MAX_MESSAGE_SIZE may help.",
    ),
    "bad_credentials": Reason(
        "auth", "The server rejected the password", "Enter a new password to retry now."
    ),
    "revoked": Reason(
        "auth",
        "The grant was revoked or has expired",
        "Reconnect the mailbox. With a service account, check that the user exists.",
    ),
    "token_rejected": Reason(
        "auth",
        "The server rejected a new token",
        "Reconnect the mailbox, or check the access that the app was given.",
    ),
    "bad_client": Reason(
        "auth",
        "The provider rejected the app's own credentials",
        "Check the tenant and the client id, and whether the client secret has expired.",
    ),
    "partial_consent": Reason(
        "auth", "Not all of the access was granted", "Connect again and allow all of it."
    ),
    "forbidden": Reason(
        "auth",
        "The account may not use this mailbox",
        "Have its administrator grant access, then reset the backoff or reconnect.",
    ),
    "api_disabled": Reason(
        "auth",
        "The Gmail API is not enabled for the app",
        "Enable it in the app's Google Cloud project, then reset the backoff.",
    ),
    "no_mechanism": Reason(
        "auth",
        "The server offered no way to sign in with these credentials",
        "Use TLS or STARTTLS, or connect the mailbox with OAuth.",
    ),
    "no_smtp_auth": Reason(
        "auth",
        "The outgoing server offers no sign-in",
        "Use TLS or STARTTLS. If it is a relay that needs none, turn smtp_sign_in off.",
    ),
    "smtp_auth_off": Reason(
        "policy",
        "SMTP AUTH is switched off for this mailbox or its organisation",
        "In the Microsoft 365 admin center, open the user, then Mail, then Manage email apps, "
        "and tick Authenticated SMTP. Or connect the mailbox through Graph.",
    ),
    "network_guard": Reason(
        "policy",
        "The host's address was refused because it is not public",
        "If the server is yours, add its network to ALLOWED_NETWORKS in the MAILTIDE setting, "
        "or to MAILTIDE_ALLOWED_NETWORKS on the standalone site.",
    ),
    "wrong_certificate": Reason(
        "policy",
        "The server's certificate is not the one that this mailbox pins",
        "Test the connection to see its fingerprint. If it is right, set certificate_sha256 to it.",
    ),
    "no_tls": Reason(
        "policy",
        "The server and the mailbox's settings did not agree on encryption",
        "Choose the TLS security mode and its port.",
    ),
    "aborted": Reason("", "The poll was stopped", _WAIT),
    "enough_for_now": Reason("", "The poll had used its share of the provider's quota", _WAIT),
    "oauth_client": Reason(
        "",
        "This site's OAuth client is not set up",
        "Set CLIENT_ID and CLIENT_SECRET under GOOGLE or MICROSOFT in the MAILTIDE setting.",
    ),
    "database": Reason(
        "",
        "Mailtide could not write to its own database",
        "The mailbox is fine. Check the database, its free disk space and the worker's log.",
    ),
    "no_resources": Reason(
        "",
        "The worker ran out of file descriptors, threads or memory",
        "The mailbox is fine. Raise the worker's limits, such as LimitNOFILE.",
    ),
    "overloaded": Reason(
        "",
        "The poll ran out of time while it waited for Mailtide itself",
        "The mailbox is fine. Check how busy the database and the workers are.",
    ),
    "workers_stopped": Reason(
        "",
        "No worker is running",
        "Start them with run_cluster. If they seem to run, check their log and the disk.",
    ),
    "overdue": Reason("", "No worker has taken its poll", _CHECK_WORKERS),
    "deliveries_overdue": Reason(
        "",
        "Its mail is stored, and is overdue at a handler",
        "Check the workers' log. If the handler is slow, raise its concurrency or add workers.",
    ),
    "sending_overdue": Reason("", "Mail in its outbox is overdue", _CHECK_WORKERS),
    "changes_overdue": Reason("", "Changes to its mail are overdue", _CHECK_WORKERS),
    "drafts_overdue": Reason(
        "",
        "A draft is not getting through to its server",
        "The console's list of drafts says why. Mend that, or discard the draft.",
    ),
    "events_overdue": Reason(
        "",
        "Events are overdue at one of its workspace's endpoints",
        "Check the workers' log, and how quickly the endpoint answers.",
    ),
    "search_overdue": Reason("", "Search cannot find some of its mail yet", _CHECK_WORKERS),
    "background_stuck": Reason(
        "", "A background job, such as reading stored mail again, is stuck", _CHECK_WORKERS
    ),
    "loop_stopped": Reason(
        "",
        "Some of its outgoing mail was stopped as a loop",
        "Release or cancel that mail in the outbox.",
    ),
    "clock_put_back": Reason(
        "",
        "The database's clock was put back, so its next poll is too far off",
        "A running worker mends this within a minute. If it lasts, restart the workers.",
    ),
    "disk_full": Reason(
        "",
        "The database's disk is full",
        "Make room. No mail is lost meanwhile: it stays on the server.",
    ),
    "body_store_failing": Reason(
        "",
        "The body store is failing",
        "Check BODY_STORAGE and the worker's log. New mail stays in the database meanwhile.",
    ),
    "body_missing": Reason(
        "",
        "The body store has lost or damaged a message's file",
        "Check that the storage is the right one, or restore its files from a backup.",
    ),
    "deleting": Reason("", "It is being deleted", "Nothing to do: the workers finish that."),
    "internal": Reason(
        "", "Mailtide hit an error of its own", "The mailbox is fine. Check the worker's log."
    ),
    "encryption_key": Reason(
        "",
        "Mailtide could not decrypt the stored credentials",
        "Put the old key back in ENCRYPTION_KEYS, or enter the credentials again.",
    ),
    "nothing_fetched": Reason(
        "",
        "The server listed new mail but handed over none of it",
        "It is tried again by itself. See the skipped messages, and ask the mail administrator.",
    ),
    "mail_skipped": Reason(
        "",
        "Some of its mail could not be fetched",
        "Other mail still arrives. Skipped messages says why. For one that is too large, raise "
        "MAX_MESSAGE_SIZE or dismiss it.",
    ),
    "no_handler": Reason(
        "",
        "Its mail is stored, but no handler takes it",
        "Correct the handlers' mailboxes and workspaces, then run replay_deliveries.",
    ),
    "copy_not_saved": Reason(
        "",
        "Its mail is sent, but no copy could be put in its Sent folder",
        "Give that folder's name as sent_folder, and check that the mailbox is not full.",
    ),
    "handler_paused": Reason(
        "",
        "Its mail is stored, and waits for a handler that someone has paused",
        "Press Resume on the overview, or run resume_handler.",
    ),
    "handler_held": Reason(
        "",
        "Its mail is stored, and waits for a handler or an endpoint that keeps failing",
        "Mend that, and press its Try now on the overview. It is also tried again by itself.",
    ),
    "folder_slow": Reason(
        "",
        "A folder did not open in time",
        "The other folders are still read. Test the connection, or raise POLL_TIMEOUT.",
    ),
    "label_conflict": Reason(
        "",
        "Mail is not moved or labelled, because Gmail has a label with nearly the name asked for",
        "Gmail does not tell a slash, a hyphen and a space apart. Use that label, or another name.",
    ),
    "not_followed": Reason(
        "",
        "The server refused to say what has become of stored mail",
        "New mail still arrives, but flags and folders may be out of date. Check the account's "
        "rights.",
    ),
    "action_refused": Reason(
        "",
        "The server refused to mark or move mail",
        "New mail still arrives. Check the target folder and the account's rights, or reconnect.",
    ),
}

# Our own faults. While one lasts, a poll stores nothing.
CANNOT_STORE = ("database", "internal", "no_resources", "overloaded")
CANNOT_SIGN_IN = ("encryption_key", "oauth_client")
OWN_FAULTS = (*CANNOT_STORE, *CANNOT_SIGN_IN)

# One outage shows itself in several of these ways.
OUTAGES = [code for code, one in REASONS.items() if one.failure_class == FailureClass.TRANSPORT]
