"""Which tests run in which pass, and that CI skips none."""

import os
import random
from itertools import groupby

import pytest
from django.db import connection

DATABASE_FIXTURES = {"db", "transactional_db", "live_server"}
ON_REQUEST = {"full_size", "outside"}


def pytest_addoption(parser):
    parser.addoption(
        "--database-only",
        action="store_true",
        help="Leave out the tests that use no database, as a second pass need not repeat them.",
    )
    parser.addoption(
        "--shared",
        action="store_true",
        help="The other database's pass has the same seed, and takes its share of the tests.",
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "postgres: runs only on PostgreSQL")
    config.addinivalue_line("markers", "one_pass: is slow and not about the database")
    config.addinivalue_line("markers", "both_passes: is about what differs between the databases")
    config.addinivalue_line("markers", "live: uses an account that LIVE_* variables describe")
    config.addinivalue_line("markers", "full_size: runs only when asked for, with -m full_size")
    config.addinivalue_line("markers", "outside: fetches a server, and runs only with -m outside")


@pytest.hookimpl(trylast=True)  # After the shuffle.
def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[item for item in items if not _is_wanted(item)])
    # The browser's event loop runs until its module ends, so its tests come last there.
    items[:] = [
        item
        for _, module in groupby(filter(_is_wanted, items), lambda item: item.path)
        for item in sorted(module, key=lambda item: "chromium" in item.fixturenames)
    ]


def _is_wanted(item):
    asked_for = item.config.getoption("-m")
    if any(item.get_closest_marker(name) and name not in asked_for for name in ON_REQUEST):
        return False
    if item.get_closest_marker("postgres"):
        return connection.vendor == "postgresql"
    uses_one = item.get_closest_marker("django_db") or DATABASE_FIXTURES & set(item.fixturenames)
    if not uses_one or item.get_closest_marker("one_pass"):
        return not item.config.getoption("database_only")
    if item.config.getoption("shared") and not item.get_closest_marker("both_passes"):
        lot = random.Random(f"{item.config.getoption('randomly_seed')} {item.nodeid}")
        return lot.choice(["sqlite", "postgresql"]) == connection.vendor
    return True


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_skip_in_ci((yield))


def _fail_skip_in_ci(report):
    if os.environ.get("CI") and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"CI must run every test. {report.longrepr[-1]}"
    return report
