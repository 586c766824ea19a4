import inspect
from typing import Any

from django.conf import settings
from django.core.checks import CheckMessage, Error, Warning
from django_q.conf import Conf
from standardwebhooks import Webhook

from mailboxes.conf import find_problems, get_settings
from polling import webhook
from polling.deliveries.handlers import load_handler


def check_cluster(**kwargs: Any) -> list[CheckMessage]:
    if not getattr(settings, "Q_CLUSTER", None):
        hint = "Set Q_CLUSTER = {'orm': 'default', 'workers': 3, 'timeout': 150, 'retry': 300}."
        return [Error("django-q2 is not configured.", hint=hint, id="polling.E001")]
    if int(Conf.WORKERS) < 2:
        problem = "With one worker, a slow handler would hold up polling."
        return [Error(problem, hint="Set Q_CLUSTER['workers'] to 2 or more.", id="polling.E002")]
    if not Conf.SCHEDULER:
        problem = "This cluster's scheduler is off, so it starts no sweeps."
        hint = "Leave Q_CLUSTER['scheduler'] on in at least one cluster."
        return [Warning(problem, hint=hint, id="polling.W001")]
    return []


def check_handlers(**kwargs: Any) -> list[CheckMessage]:
    if find_problems():
        return []  # `mailboxes` reports these.
    problems: list[CheckMessage] = []
    for name in get_settings().HANDLERS:
        try:
            handler = load_handler(name)
            inspect.signature(handler).bind("message")
        except Exception as error:
            problems.append(
                Error(
                    f"The handler {name!r} cannot be used: {type(error).__name__}: {error}",
                    hint="Give the dotted path of a function that takes one argument, the message.",
                    id="polling.E003",
                )
            )
        else:
            if handler is webhook.post:
                problems += _check_webhook()
    return problems


def _check_webhook() -> list[CheckMessage]:
    try:
        Webhook(get_settings().WEBHOOK_SECRET)
    except Exception:
        pass
    else:
        if get_settings().WEBHOOK_URL and len(get_settings().WEBHOOK_SECRET) >= 32:
            return []
    return [
        Error(
            "The webhook handler needs MAILTIDE['WEBHOOK_URL'] and MAILTIDE['WEBHOOK_SECRET'].",
            hint="The secret is 'whsec_' and then the output of `openssl rand -base64 32`.",
            id="polling.E004",
        )
    ]
