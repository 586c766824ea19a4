"""The API page's script and the README's, against the site that bin/start runs."""

import json
import re
import shutil
import subprocess
import sys

import pytest
from standardwebhooks import Webhook

from polling.api.docs import DATA_OF_EVENTS
from tests.config.conftest import site_environ  # noqa: F401
from tests.config.test_start import site  # noqa: F401
from tests.examples import CHECKOUT, blocks
from tests.sending_support import parsed
from tests.servers import certificates, wait_until
from tests.support import mail


def test_the_sample_event_has_real_fields():
    [event] = map(json.loads, blocks("docs/events.md", "json"))
    assert event["data"].keys() <= DATA_OF_EVENTS[event["type"]].model_fields.keys()


@pytest.mark.one_pass
def test_from_a_mailbox_to_a_reply(site, dovecot, smtp, web, tmp_path, migrated_sqlite):  # noqa: F811
    (tmp_path / "data").mkdir()
    shutil.copy(migrated_sqlite, tmp_path / "data" / "mailtide.sqlite3")
    site.environ |= {
        "MAILTIDE_ALLOWED_NETWORKS": "127.0.0.0/8",
        "MAILTIDE_ENDPOINT_NETWORKS": "127.0.0.0/8",
        "MAILTIDE_CA_FILE": str(certificates.ca_file()),
    }
    user = dovecot.new_user()
    smtp.password = dovecot.password(user)
    raw = mail("Invoice", "Total: 7", Message_ID="<1@a.test>", Content_Disposition="attachment")
    dovecot.deliver(user, raw)
    site.start()

    values, *steps, erasing = blocks("docs/api.md", "sh")
    readme = re.search(r"```sh\n(API=.*?)```", (CHECKOUT / "README.md").read_text(), re.S)[1]
    for theirs, ours in {
        ":8000": f":{site.port}",
        ".venv/bin/python manage.py": f"{sys.executable} {CHECKOUT}/manage.py",
        "https://example.com": web.url,
        "help@example.com": user,
        "its-password": smtp.password,
        "imap.example.com IMAP_PORT=993": f"{dovecot.host} IMAP_PORT={dovecot.tls_port}",
        "smtp.example.com SMTP_PORT=465": f"{smtp.host} SMTP_PORT={smtp.port}",
    }.items():
        assert theirs in values
        values, readme = values.replace(theirs, ours), readme.replace(theirs, ours)
    # Erasing would take the events that are still waiting, so the script waits for a line first.
    script = "".join([values, *steps, "read\n", erasing, 'echo; api messages; echo "$SECRET"\n'])
    script += readme.replace("curl ", "curl --silent --fail ")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = ["timeout", "90", "bash", "-ec", script]
    with subprocess.Popen(command, env=site.environ, cwd=tmp_path, **pipes) as shell:

        def has_heard():
            return len(web.requests) == 3 or shell.poll() is not None

        wait_until(has_heard, "three events", timeout=95)
        printed, _ = shell.communicate("\n")
    assert shell.returncode == 0, printed + site.output

    webhook = Webhook(re.search(r"whsec_\S+", printed)[0])
    events = [webhook.verify(request.body, dict(request.headers)) for request in web.requests]
    kinds = {event["type"]: event["data"] for event in events}
    assert kinds.keys() == {"mailbox.connected", "message.received", "mail.sent"}
    assert kinds["message.received"]["subject"] == "Invoice"
    assert (tmp_path / "attachment").read_text() == "Total: 7\n"
    assert [parsed(sent)["In-Reply-To"] for sent in smtp.sent] == ["<1@a.test>"]
    assert '{"erased": 2, "others": {}}\n{"items": [], "next": null}' in printed
