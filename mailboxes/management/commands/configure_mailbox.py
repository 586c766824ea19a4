import json
from argparse import ArgumentParser
from typing import Any

from django.core.exceptions import ValidationError
from django.core.management.base import CommandError
from django.core.serializers.json import DjangoJSONEncoder

from mailboxes.management.base import ReportingCommand
from mailboxes.management.flags import add_option_flags, read_key_file, read_secret
from mailboxes.management.lookup import add_workspace_argument, command_error, find_mailbox
from mailboxes.onboarding.options import OPTIONS

TYPED_SECRETS = ["password", "client_secret", "smtp_password"]


class Command(ReportingCommand):
    help = "Change the options that you name, and no others. With none, show them all."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("mailbox", metavar="address")
        add_option_flags(parser, is_new=False)
        add_workspace_argument(parser)

    def handle(self, *args: Any, **flags: Any) -> None:
        mailbox = find_mailbox(flags["mailbox"], flags["workspace"])
        given = {name: flags[name] for name in OPTIONS if flags.get(name) is not None}
        secrets, before = _read_secrets(flags), mailbox.options
        if not given and not secrets:
            lines = [f"{name}: {_shown(value)}" for name, value in before.items()]
            self.report({"changed": [], "options": before}, *lines)
            return
        try:
            mailbox.configure(**given, **secrets)
        except ValidationError as error:
            lacking = getattr(error, "error_dict", {}).keys() & set(TYPED_SECRETS) - secrets.keys()
            advice = "".join(f" Pass --{name.replace('_', '-')}-stdin." for name in sorted(lacking))
            raise CommandError(f"{command_error(error)}{advice}") from None
        after = mailbox.options
        changed = [name for name in after if after[name] != before[name]]
        self.report(
            {"changed": [*changed, *secrets], "options": after},
            f"Changed {mailbox}." if changed or secrets else f"{mailbox} is unchanged.",
            *(f"{name}: {_shown(before[name])} -> {_shown(after[name])}" for name in changed),
            *(f"{name}: stored" for name in secrets),
        )


def _read_secrets(flags: dict[str, Any]) -> dict[str, str]:
    secrets = {name: read_secret(name) for name in TYPED_SECRETS if flags[f"{name}_stdin"]}
    if path := flags["service_account_file"]:
        secrets["service_account_key"] = read_key_file(path)
    if empty := [name for name, secret in secrets.items() if not secret]:
        raise CommandError(f"{empty[0]}: It is empty, so nothing was changed.")
    return secrets


def _shown(value: object) -> str:
    return json.dumps(value, cls=DjangoJSONEncoder, ensure_ascii=False)
