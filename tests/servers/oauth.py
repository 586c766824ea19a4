"""What the Google and Microsoft stand-ins share: consent, tokens, and a clock that tests move."""

import base64
import hashlib
import html
import re
import secrets
import threading
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlencode, urlsplit

from django.contrib.sessions.backends.signed_cookies import SessionStore
from django.test import RequestFactory

from tests.servers.web import Answer, WebServer

CALLBACK = "https://app.example.test/connected/"
TOKEN_LIFE = 3600

CONSENT_PAGE = """<!doctype html><title>Sign in</title><h1>Mailtide wants access</h1>
<ul>{scopes}</ul><form method="post"><label>Account <input name="user" value="{user}"></label>
<button name="choice" value="allow">Allow</button><button name="choice" value="deny">Deny</button>
</form>"""


class Refusal(Exception):
    """Ends a request with this Answer."""


@dataclass
class Grant:
    user: str | None  # None for an app that acts as itself.
    scopes: frozenset
    revoked: bool = False


@dataclass
class Sent:
    user: str
    raw: bytes
    thread_id: str = ""


def route(pattern):
    """Mark a method as the answer to "METHOD /path", a regular expression."""

    def mark(method):
        method.pattern = re.compile(pattern, re.IGNORECASE)
        return method

    return mark


def token_error(code, status=400, **more):
    body = {"error": code, "error_description": "Sentence-from-the-server", **more}
    return Answer(status, body)


class OAuthServer(WebServer):
    """`on_api(request)` and `on_token(request)` may return an answer in place of the real one."""

    CLIENT_ID = "mailtide-client"
    CLIENT_SECRET = "the-client-secret"
    vendor = None

    def __init__(self):
        self.clock = 0
        self.signed_in = "help@example.test"  # Whom the consent page offers.
        self.withheld_scopes = set()  # Those that the person unticks.
        self.consents, self.sent, self.api_requests, self.token_requests = [], [], [], []
        self.codes, self.access_tokens, self.refresh_tokens = {}, {}, {}
        self.on_api = self.on_token = lambda request: None
        self.bodies_sent = 0
        self._lock = threading.RLock()
        methods = [getattr(type(self), name) for name in dir(type(self))]
        self._routes = [method for method in methods if hasattr(method, "pattern")]
        super().__init__(tls=True)

    def advance(self, seconds):
        self.clock += seconds

    def expire_access_tokens(self):
        self.access_tokens = {token: (grant, 0) for token, (grant, _) in self.access_tokens.items()}

    def revoke(self):
        """Withdraw every consent given so far."""
        for grant in self.refresh_tokens.values():
            grant.revoked = True

    @property
    def secrets(self):
        return [self.CLIENT_SECRET, *self.access_tokens, *self.refresh_tokens, *self.codes]

    def connect(self, user="help@example.test", *, allow=True, **options):
        """Go through the connect flow as `user`, with no browser. Returns the mailbox."""
        session, url = self.begin(**options)
        return self.finish(session, self.consent(url, user, allow=allow))

    def begin(self, **options):
        from mailboxes import oauth

        request = RequestFactory().get("/connect/")
        request.session = SessionStore()
        options = options if "mailbox" in options else {"since": "all"} | options
        response = oauth.start(request, self.vendor, redirect_uri=CALLBACK, **options)
        return request.session, response["Location"]

    def finish(self, session, parameters):
        from mailboxes import oauth

        request = RequestFactory().get(urlsplit(CALLBACK).path, parameters)
        request.session = session
        return oauth.finish(request)

    def consent(self, url, user, *, allow=True):
        """The parameters that the browser would bring back from `url`."""
        assert url.startswith(self.url + "/")
        return self._decide(dict(parse_qsl(urlsplit(url).query)), user, allow)

    def answer(self, request):
        if request.path.endswith("/token"):
            self.token_requests.append(request)
            fault = self.on_token(request)
        elif "Authorization" in request.headers:
            self.api_requests.append(request)
            fault = self.on_api(request)
        else:
            fault = None
        try:
            return fault or self._dispatch(request)
        except Refusal as refusal:
            return refusal.args[0]

    def _dispatch(self, request):
        for method in self._routes:
            if match := method.pattern.fullmatch(f"{request.method} {request.path}"):
                with self._lock:
                    answer = method(self, request, *match.groups())
                return answer if isinstance(answer, Answer) else Answer(200, answer)
        return Answer(404, b"<h1>Not found</h1>")

    @route("GET .*/authorize")
    def consent_page(self, request):
        scopes = "".join(f"<li>{html.escape(scope)}" for scope in request.get("scope").split())
        page = CONSENT_PAGE.format(scopes=scopes, user=html.escape(self.signed_in))
        return Answer(200, page.encode())

    @route("POST .*/authorize")
    def consent_given(self, request):
        asked = {name: request.get(name) for name in request.query}
        reply = self._decide(asked, request.form["user"], request.form["choice"] == "allow")
        return Answer(302, headers={"Location": f"{asked['redirect_uri']}?{urlencode(reply)}"})

    def _decide(self, asked, user, allow):
        assert (asked["client_id"], asked["response_type"]) == (self.CLIENT_ID, "code")
        assert asked.get("response_mode", "query") == "query"
        assert asked["code_challenge_method"] == "S256"
        self.consents.append(asked)
        if not allow:
            return {"error": "access_denied", "state": asked["state"]}
        code = f"code-{secrets.token_hex(8)}"
        scopes = frozenset(asked["scope"].split()) - self.withheld_scopes
        self.codes[code] = (Grant(user, scopes), asked)
        return {"code": code, "state": asked["state"]}

    def check_client(self, request):
        given = (request.form.get("client_id"), request.form.get("client_secret"))
        scheme, _, basic = request.headers.get("Authorization", "").partition(" ")
        if scheme == "Basic":
            given = tuple(base64.b64decode(basic).decode().split(":", 1))
        if given != (self.CLIENT_ID, self.CLIENT_SECRET):
            raise Refusal(token_error("invalid_client", 401))

    def redeem_code(self, form):
        """A code works once. Returns its grant, and what the consent page was asked."""
        grant, asked = self.codes.get(form.get("code")) or (None, None)
        digest = hashlib.sha256(form.get("code_verifier", "").encode()).digest()
        if (
            not grant
            or asked["code_challenge"] != base64.urlsafe_b64encode(digest).decode().rstrip("=")
            or asked["redirect_uri"] != form.get("redirect_uri")
        ):
            raise Refusal(token_error("invalid_grant"))
        self.codes[form["code"]] = None
        return grant, asked

    def redeem_refresh_token(self, form):
        grant = self.refresh_tokens.get(form.get("refresh_token"))
        if not grant or grant.revoked:
            raise Refusal(token_error("invalid_grant"))
        return grant

    def issue(self, grant, *, refreshable=False):
        access, refresh = f"access-{secrets.token_hex(12)}", f"refresh-{secrets.token_hex(12)}"
        self.access_tokens[access] = (grant, self.clock + TOKEN_LIFE)
        reply = {"access_token": access, "token_type": "Bearer", "expires_in": TOKEN_LIFE - 1}
        if refreshable:
            self.refresh_tokens[refresh] = grant
            reply["refresh_token"] = refresh
        return reply | ({"scope": " ".join(sorted(grant.scopes))} if grant.user else {})

    def grant_of(self, token):
        """What a token allows, or None if it is no good."""
        grant, expires_at = self.access_tokens.get(token.removeprefix("Bearer "), (None, 0))
        return grant if expires_at > self.clock and not grant.revoked else None
