import html
from argparse import ArgumentParser
from typing import Any

from django.utils.html import strip_tags

from mailboxes.failures.errors import printable
from mailboxes.management.base import ReportingCommand
from mailboxes.management.lookup import add_workspace_argument, select_mailboxes
from mailboxes.models import Mailbox
from mailboxes.models.backoff import DELETING
from mailboxes.models.health import moment
from polling import shapes
from polling.archive.searching.filters import FILTERS, YesOrNo
from polling.archive.searching.finding import Page, search_in
from polling.archive.searching.indexing import gaps_in_index


class Command(ReportingCommand):
    help = "Find stored mail by any word in it or in its files, newest first."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("query", nargs="*", help="put -- before it if it has a -word")
        parser.add_argument("--mailbox", metavar="ADDRESS", help="search only this one")
        add_workspace_argument(parser)
        for name, each in FILTERS.items():
            alone: Any = {"nargs": "?", "const": True} if isinstance(each.field, YesOrNo) else {}
            parser.add_argument(f"--{name.replace('_', '-')}", help=each.help, **alone)
        parser.add_argument("--limit", type=int, default=50)
        parser.add_argument("--cursor", help="go on from an earlier page")

    def handle(self, *args: Any, **flags: Any) -> None:
        mailboxes = select_mailboxes(flags["mailbox"], flags["workspace"]).filter(~DELETING)
        page = search_in(
            mailboxes,
            " ".join(flags["query"]),
            {name: flags[name] for name in FILTERS},
            limit=flags["limit"],
            cursor=flags["cursor"],
            with_bodies=False,
        )
        if self.wants_json:
            items = [shapes.Match.model_validate(one).model_dump(mode="json") for one in page.items]
            self.report({"items": items, "next": page.next})
        else:
            self.print_page(page)
            self.say(*(gaps_in_index(mailboxes) if flags["query"] else []))

    def print_page(self, page: Page) -> None:
        owners = Mailbox.objects.filter(pk__in={match.mailbox_id for match in page.items})
        places = {
            each.pk: f"{each.address} ({each.workspace.slug})"
            for each in owners.select_related("workspace")
        }
        for match in page.items:
            heading = f"{moment(match.received_at)}  {match.from_address}  {match.subject}"
            self.stdout.write(printable(heading))
            place = f"{match.id} in {places.get(match.mailbox_id, 'a deleted mailbox')}"
            for line in filter(None, [html.unescape(strip_tags(match.snippet)), place]):
                self.stdout.write(f"    {line}")
        if page.next:
            self.stdout.write(f"For older mail, add --cursor {page.next}")
        elif not page.items:
            self.stdout.write("No mail was found.")
