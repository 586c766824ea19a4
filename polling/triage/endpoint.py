"""One call to the model, within the daily cap and the endpoint's own backoff."""

from functools import cache
from typing import Any, NamedTuple

from mailboxes import hints
from mailboxes.conf import TriageSettings, get_settings
from polling.models import ModelEndpoint
from polling.notices import outbox
from polling.outcomes import Postponed

ABOUT_THE_MESSAGE = (400, 413, 422)  # Such as a filter on its content. Others may get through.
PROBLEMS = {
    401: "rejected the API key",
    403: "rejected the API key",
    404: "does not know the model",
    429: "asked us to slow down",
}


class Reply(NamedTuple):
    text: str = ""
    input_tokens: int = 0
    output_tokens: int = 0


def ask(settings: TriageSettings, request: dict[str, Any]) -> Reply:
    """Raises Postponed while the model cannot be asked: that is no message's fault."""
    import openai  # An optional extra.

    endpoint = ModelEndpoint.objects.get_or_create(pk=1)[0]
    if wait := endpoint.admit(settings.DAILY_LIMIT, on_cap=outbox.model_capped):
        raise Postponed(wait, reason=f"Waiting for the model, which {endpoint.problem}")
    hint = None
    try:
        completion = _client(str(settings.BASE_URL), settings.API_KEY).chat.completions.create(
            **request, timeout=get_settings().HANDLER_TIMEOUT * 0.75
        )
        reply = _read(completion)
    except openai.APIStatusError as error:
        if error.status_code in ABOUT_THE_MESSAGE:
            endpoint.record_success(on_recovery=outbox.model_recovered)
            return Reply()
        problem = PROBLEMS.get(error.status_code, f"answered {error.status_code}")
        hint = hints.from_headers(error.response.headers)
    except openai.APIConnectionError:
        problem = "did not answer"
    except (openai.OpenAIError, ValueError, AttributeError, LookupError, TypeError):
        problem = "gave an answer that is not a chat completion"
    else:
        endpoint.record_success(on_recovery=outbox.model_recovered)
        return reply
    wait = endpoint.record_failure(problem, hint, on_lasting=outbox.model_failing)
    # Longer than the others, so that the next try is not made with what may have caused this.
    raise Postponed(wait * 1.1, reason=f"Waiting for the model, which {problem}")


def _read(completion: Any) -> Reply:
    text, usage = completion.choices[0].message.content or "", completion.usage
    if not usage:
        return Reply(str(text))
    return Reply(str(text), usage.prompt_tokens or 0, usage.completion_tokens or 0)


@cache
def _client(base_url: str, api_key: str) -> Any:
    import openai

    # Never None, or the library would send OPENAI_API_KEY to whatever endpoint this is.
    return openai.OpenAI(base_url=base_url, api_key=api_key or "none", max_retries=0)
