"""The wheel, in a new project outside the checkout that follows the README."""

import shutil
from types import ModuleType

import pytest

from tests.examples import CHECKOUT, blocks, example_files, write_examples
from tests.support import ADDRESS, command, mail
from tests.wheel import python, unpack_wheel

APPS = {"mailboxes", "polling"}

# One process for all of the README's commands, in a project that has none of the extras.
COMMANDS = """
import sys
sys.modules.update(dict.fromkeys(["dj_database_url", "ninja", "psycopg", "whitenoise"]))

from django.core.management import execute_from_command_line
for command in sys.argv[1:]:
    execute_from_command_line(["manage.py", *command.split()])
"""
BEFORE_MIGRATING = """
import django, logging, sys
from django.core.management import CommandError, call_command

sys.stderr = sys.stdout
django.setup()
logging.getLogger("polling.tasks").info("A line")
try:
    call_command("mailbox_status")
except CommandError as error:
    print(error)
"""


def start_the_readmes_project(folder, more_settings=""):
    python("-m", "django", "startproject", "shop", ".", cwd=folder)
    write_examples("README.md", folder)
    with (folder / "shop" / "settings.py").open("a") as settings:
        settings.write(example_files("README.md")["settings.py"] + more_settings)


def app_files(root):
    return {
        path.relative_to(root)
        for app in APPS
        for path in (root / app).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts and not path.name.startswith(".")
    }


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    return unpack_wheel(tmp_path_factory.mktemp("wheel"))


def test_the_wheel_holds_both_apps_whole_and_nothing_else(installed):
    assert {path.name for path in installed.iterdir() if path.suffix != ".dist-info"} == APPS
    files = app_files(installed)
    assert files == app_files(CHECKOUT)
    assert {"migrations", "static", "templates"} <= {part for path in files for part in path.parts}


@pytest.mark.one_pass
def test_mail_reaches_the_readmes_handler_in_a_new_project(
    installed, imap, new_smtp, migrated_sqlite, tmp_path
):
    start_the_readmes_project(tmp_path, 'MAILTIDE["ALLOWED_NETWORKS"] = ["127.0.0.0/8"]\n')
    with (tmp_path / "shop" / "urls.py").open("a") as urls:
        urls.write(blocks("docs/installing.md", "python")[0])  # The second needs an extra.
    imap.deliver(ADDRESS, mail("Late", "My order is late"))

    shutil.copy(migrated_sqlite, tmp_path / "db.sqlite3")

    smtp = new_smtp("none")
    smtp.password = imap.PASSWORD
    server = f"--host {imap.host} --port {imap.port} --security none --since all"
    server += f" --smtp-host {smtp.host} --smtp-port {smtp.port} --smtp-security none"
    commands = ["migrate", f"add_mailbox {ADDRESS} {server} --password-stdin", "run_sweep"]
    variables = {"PYTHONPATH": str(installed), "DJANGO_SETTINGS_MODULE": "shop.settings"}
    printed = python("-c", COMMANDS, *commands, cwd=tmp_path, stdin=imap.PASSWORD, **variables)

    assert "\nNew ticket: Late " in printed
    assert "1 done, 0 waiting, 0 dead" in printed
    assert [sent.recipients for sent in smtp.sent] == [["customer@example.org"]]


def test_a_new_project_is_told_to_migrate_and_gets_the_clusters_log(tmp_path):
    start_the_readmes_project(tmp_path)
    variables = {"PYTHONPATH": str(CHECKOUT), "DJANGO_SETTINGS_MODULE": "shop.settings"}
    printed = python("-c", BEFORE_MIGRATING, "run_cluster", cwd=tmp_path, **variables)
    assert "INFO polling.tasks: A line" in printed and "Run migrate first" in printed


def test_the_manuals_urls_lead_to_the_api_and_the_health_check(db, client, settings):
    files, urls = example_files("docs/installing.md"), ModuleType("urls")
    exec("urlpatterns = []\n" + files["urls.py"], vars(urls))
    settings.ROOT_URLCONF = urls
    token = command("create_token", "shop", "--all-workspaces").strip()
    assert client.get("/api/v1/mailboxes", headers={"Authorization": f"Bearer {token}"}).json() == {
        "items": [],
        "next": None,
    }
    assert "sweeps" in client.get("/mailtide/health").json()
