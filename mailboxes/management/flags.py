"""A mailbox's options as flags, for `add_mailbox` and `configure_mailbox`."""

import sys
from argparse import ArgumentParser, BooleanOptionalAction
from functools import partial
from getpass import getpass
from pathlib import Path

from django.core.management.base import CommandError

from mailboxes.onboarding.options import PUBLIC_OPTIONS, Option


def add_option_flags(parser: ArgumentParser, *, is_new: bool) -> None:
    left_out = ["address"] if is_new else ["address", "provider"]
    for option in PUBLIC_OPTIONS:
        if option.name not in left_out:
            _add_flag(parser, option, is_new)
    # A secret is never a flag's value, which other users of the machine could see.
    add = parser.add_argument
    add("--password-stdin", action="store_true", help="Read the password from standard input.")
    add("--client-secret-stdin", action="store_true", help="Read it from standard input.")
    add("--smtp-password-stdin", action="store_true", help="Read it from the next line.")
    add("--service-account-file", metavar="KEY.json", help="A Google key with delegation.")


def _add_flag(parser: ArgumentParser, option: Option, is_new: bool) -> None:
    """A flag that is not passed gives None, which leaves its option as it is."""
    flag = option.flag or f"--{option.name.replace('_', '-')}"
    add = partial(parser.add_argument, flag, dest=option.name, default=None)
    about = option.description.replace("%", "%%")
    if option.kind is list:
        metavar = flag.removeprefix("--").replace("-", "_").upper()
        add(action="append", metavar=metavar, help=f"{about} Repeat it for several.")
    elif option.kind is bool and not is_new:
        add(action=BooleanOptionalAction, help=about)
    elif option.kind is bool and option.field.initial:
        add(action=BooleanOptionalAction, help=f"{about} The default is yes.")
    elif option.kind is bool:
        add(action="store_true", help=about)
    else:
        add(choices=option.choices or None, help=about)


def read_secret(name: str) -> str:
    """The next line of standard input. A terminal asks for it, and does not show it."""
    if sys.stdin.isatty():
        return getpass(f"{name.replace('_', ' ').capitalize().replace('Smtp', 'SMTP')}: ")
    try:
        return sys.stdin.readline().removesuffix("\n").removesuffix("\r")
    except UnicodeError:
        raise CommandError(f"Standard input is not {sys.stdin.encoding} text.") from None


def read_key_file(path: str) -> str:
    try:
        return Path(path).read_text("utf-8-sig", "replace")
    except OSError as error:
        raise CommandError(f"Cannot read {path}: {error.strerror}.") from None
