"""The wheel, in a new project outside the checkout that follows the README."""

import os
import subprocess
import sys
import zipfile

import pytest

from tests.examples import CHECKOUT, example_files, write_examples
from tests.support import ADDRESS, mail

APPS = {"mailboxes", "polling"}


def python(*arguments, cwd, stdin="", **variables):
    environment = {
        name: value
        for name, value in os.environ.items()
        if name not in ("DJANGO_SETTINGS_MODULE", "PYTHONPATH")
    }
    result = subprocess.run(
        [sys.executable, *arguments],
        cwd=cwd,
        env=environment | variables,
        input=stdin,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def app_files(root):
    return {
        path.relative_to(root)
        for app in APPS
        for path in (root / app).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts and not path.name.startswith(".")
    }


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A folder with the unpacked wheel. Its dependencies are those of the running Python."""
    dist, packages = tmp_path_factory.mktemp("dist"), tmp_path_factory.mktemp("packages")
    python("-m", "hatchling", "build", "--target", "wheel", "--directory", dist, cwd=CHECKOUT)
    [wheel] = dist.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(packages)
    return packages


def test_the_wheel_holds_both_apps_whole_and_nothing_else(installed):
    assert {path.name for path in installed.iterdir() if path.suffix != ".dist-info"} == APPS
    files = app_files(installed)
    assert files == app_files(CHECKOUT)
    assert {"migrations", "static", "templates"} <= {part for path in files for part in path.parts}


def test_mail_reaches_the_readmes_handler_in_a_new_project(installed, imap, tmp_path):
    def manage(*arguments, stdin=""):
        return python("manage.py", *arguments, cwd=tmp_path, stdin=stdin, PYTHONPATH=str(installed))

    python("-m", "django", "startproject", "shop", ".", cwd=tmp_path)
    write_examples("README.md", tmp_path)
    with (tmp_path / "shop" / "settings.py").open("a") as settings:
        settings.write(example_files("README.md")["settings.py"])
        settings.write('MAILTIDE["ALLOWED_NETWORKS"] = ["127.0.0.0/8"]\n')
    imap.deliver(ADDRESS, mail("Late", "My order is late"))

    manage("migrate")
    server = ["--host", imap.host, "--port", str(imap.port), "--security", "none"]
    manage(
        "add_mailbox", ADDRESS, *server, "--since", "all", "--password-stdin", stdin=imap.PASSWORD
    )
    printed, _, report = manage("run_sweep").partition("\n")

    assert printed == "New ticket: Late"
    assert "1 done, 0 waiting, 0 dead" in report
