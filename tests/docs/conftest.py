import runpy
import sys

import pytest

from tests.examples import write_examples


@pytest.fixture
def examples(tmp_path, monkeypatch, configure):
    """Make a page's examples importable, and apply the MAILTIDE of its settings.py."""
    monkeypatch.syspath_prepend(tmp_path)

    def load(page):
        write_examples(page, tmp_path)
        if (tmp_path / "settings.py").exists():
            project = {"INSTALLED_APPS": [], "DATABASES": {"default": {}}, "MAILTIDE": {}}
            settings = runpy.run_path(tmp_path / "settings.py", project)
            configure(**settings["MAILTIDE"])

    yield load
    for name in [name for name in sys.modules if name.partition(".")[0] == "support"]:
        del sys.modules[name]
