"""The one place that validates and saves a mailbox's options: for Python, commands and admin."""

from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction
from django.views.decorators.debug import sensitive_variables

from mailboxes import fields, signals
from mailboxes.clock import database_now
from mailboxes.encryption import encrypt
from mailboxes.models import Mailbox, Server, Workspace
from mailboxes.models.mailbox import inbox_only
from mailboxes.models.server import Security

IMAP_PORTS = {"tls": 993, "starttls": 143, "none": 143}

# A stored secret goes only where it went when it was entered.
DESTINATION = {"host", "port", "security"}
# A change to any of these may be the cure for a failure, so it is tried at once.
CONNECTION = DESTINATION | {"address", "username", "password", "folders"}

ALREADY_EXISTS = "This workspace already has a mailbox with this address."


class MailboxForm(forms.ModelForm):  # type: ignore[type-arg]
    host = fields.HostField(max_length=253)
    port = fields.PortField(help_text="Empty means 993 for TLS, otherwise 143.")
    security = forms.ChoiceField(choices=Security, initial=Security.TLS)
    password = fields.SecretField(help_text="Stored encrypted and never shown again.")
    folders = fields.FoldersField(required=False, help_text="One a line.")
    since = fields.SinceField(
        required=False,
        help_text="Take mail from this date on, such as 2026-01-31, or 'all'. Empty means now.",
    )

    class Meta:
        model = Mailbox
        fields = ["address", "username", "mark_read", "move_to"]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.adding = self.instance.pk is None
        self.initial = {**current_options(self.instance), **self.initial}

    def clean_address(self) -> str:
        return str(self.cleaned_data["address"]).lower()

    def clean_username(self) -> str:
        fields.single_line(username := str(self.cleaned_data["username"]))
        return username

    def clean_move_to(self) -> str:
        return fields.folder_name(self.cleaned_data["move_to"])

    def clean(self) -> dict[str, Any]:
        options = self.cleaned_data
        if self.errors:
            return options
        self._fill_in_defaults(options)
        self.changes = {name for name, value in options.items() if value != self.initial.get(name)}
        if options["move_to"].casefold() in map(str.casefold, options["folders"]):
            self.add_error("move_to", "Mail cannot be moved to a folder that is polled.")
        if "address" in self.changes and self.is_taken(options["address"]):
            self.add_error("address", ALREADY_EXISTS)
        self._check_credentials(options)
        return options

    def _fill_in_defaults(self, options: dict[str, Any]) -> None:
        before = self.initial
        on_usual_port = not self.adding and before["port"] == IMAP_PORTS[before["security"]]
        if not options["port"] or (on_usual_port and options["port"] == before["port"]):
            options["port"] = IMAP_PORTS[options["security"]]
        options["folders"] = options["folders"] or inbox_only()
        options["since"] = options["since"] or before.get("since")

    def _check_credentials(self, options: dict[str, Any]) -> None:
        if options["password"]:
            return
        if self.adding:
            self.add_error("password", "Enter the mailbox's password.")
        elif self.changes & DESTINATION:
            self.add_error("password", "Enter the password again to use it with another server.")

    def is_taken(self, address: str) -> bool:
        workspace = self.cleaned_data.get("workspace") or self.instance.workspace
        return Mailbox.objects.filter(workspace=workspace, address=address).exists()

    def server(self, host: str, port: int, security: str) -> Server:
        return Server.objects.get_or_create(host=host, port=port, security=security)[0]

    @sensitive_variables()
    def build(self) -> Mailbox:
        """The mailbox with the options applied, not yet saved."""
        mailbox: Mailbox = self.instance
        options = self.cleaned_data
        mailbox.server = self.server(options["host"], options["port"], options["security"])
        mailbox.folders = options["folders"]
        since = options["since"] or database_now().replace(microsecond=0)
        mailbox.since = None if since == fields.ALL_MAIL else since
        if options["password"]:
            mailbox.secret = encrypt(options["password"])
        return mailbox

    def store(self, *, by: object = None) -> Mailbox:
        """Save the options alone: a poll may be writing the row's other columns right now."""
        with transaction.atomic():
            mailbox = self.build()
            if self.adding:
                mailbox.save()
                signals.poll_requested.send(Mailbox)
                return mailbox
            columns = [*MailboxForm.Meta.fields, "folders", "since"]
            if "password" in self.changes:
                columns += ["secret", "server"]
            mailbox.save(update_fields=columns)
            if self.changes & CONNECTION:
                mailbox.record_reconfigured(by=by)
        return mailbox


def current_options(mailbox: Mailbox) -> dict[str, Any]:
    """The options that would leave this mailbox as it is."""
    options = {name: getattr(mailbox, name) for name in [*MailboxForm.Meta.fields, "folders"]}
    options |= {"password": "", "security": Security.TLS}
    if mailbox.pk:
        options |= {name: getattr(mailbox.server, name) for name in DESTINATION}
        options["since"] = mailbox.since or fields.ALL_MAIL
    return options


@sensitive_variables()
def apply_options(mailbox: Mailbox, options: dict[str, Any]) -> Mailbox:
    options = dict(options)
    workspace = options.pop("workspace", None)
    if mailbox.pk is None:
        mailbox.workspace = Workspace.objects.named(workspace)
    elif workspace and Workspace.objects.named(workspace) != mailbox.workspace:
        raise ValidationError({"workspace": "A mailbox cannot move. Add it to the other one."})
    if unknown := options.keys() - MailboxForm.base_fields.keys():
        known = ", ".join(sorted(["workspace", *MailboxForm.base_fields]))
        raise ValidationError(dict.fromkeys(unknown, f"No such option. There are: {known}."))
    given = {name: value for name, value in options.items() if value is not None}
    form = MailboxForm(current_options(mailbox) | given, instance=mailbox)
    if not form.is_valid():
        raise ValidationError(form.errors.as_data())
    try:
        return form.store()
    except IntegrityError:
        raise ValidationError({"address": ALREADY_EXISTS}) from None
