import base64
import hashlib
import json
import secrets
from dataclasses import replace
from datetime import UTC, datetime
from functools import lru_cache
from http import HTTPStatus
from typing import Any
from urllib.parse import urlencode

from google.auth.crypt import RSASigner
from google.auth.transport.requests import Request
from google.oauth2 import credentials as user_credentials
from google.oauth2 import service_account

from mailboxes.conf import get_settings
from mailboxes.credentials.grant import Consent, Grant, IssuedToken, Needs
from mailboxes.credentials.token_session import TokenSession
from mailboxes.failures.errors import KnownFailure, OwnFault
from mailboxes.network.http import GuardedSession, json_object
from mailboxes.providers.api import api_error

IMAP_HOST, SMTP_HOST = "imap.gmail.com", "smtp.gmail.com"

_GMAIL = "https://www.googleapis.com/auth/gmail."
_EVERYTHING = "https://mail.google.com/"


def scopes_for(needs: Needs) -> list[str]:
    if needs.imap:
        return [_EVERYTHING]
    if needs.writes:
        return [f"{_GMAIL}modify"]  # Covers sending too.
    if needs.sends:
        return [f"{_GMAIL}readonly", f"{_GMAIL}send"]
    return [f"{_GMAIL}readonly"]


def covers(granted: list[str], scope: str) -> bool:
    wider = [_EVERYTHING] if scope == _EVERYTHING else [_EVERYTHING, f"{_GMAIL}modify"]
    return any(one in granted for one in [scope, *wider])


def begin(http: TokenSession, needs: Needs, redirect_uri: str, login_hint: str) -> dict[str, Any]:
    # Not google-auth-oauthlib, whose HTTP layer writes tokens to the debug log.
    state, verifier = secrets.token_urlsafe(32), secrets.token_urlsafe(64)
    challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).rstrip(b"=")
    query = {
        "client_id": _client()["client_id"],
        "redirect_uri": redirect_uri,
        "response_type": "code",
        "scope": " ".join(scopes_for(needs)),
        "state": state,
        "code_challenge": challenge.decode(),
        "code_challenge_method": "S256",
        "access_type": "offline",
        "prompt": "consent",  # Otherwise a second consent brings no refresh token.
        **({"login_hint": login_hint} if login_hint else {}),
    }
    return {
        "auth_uri": f"{get_settings().GOOGLE.AUTHORIZE_URL}?{urlencode(query)}",
        "state": state,
        "code_verifier": verifier,
        "redirect_uri": redirect_uri,
        "scope": scopes_for(needs),
    }


def complete(http: TokenSession, flow: dict[str, Any], answer: dict[str, str]) -> Consent:
    settings = get_settings().GOOGLE
    form = {
        **_client(),
        "grant_type": "authorization_code",
        "code": answer.get("code", ""),
        "code_verifier": flow["code_verifier"],
        "redirect_uri": flow["redirect_uri"],
    }
    tokens = http.request("POST", str(settings.TOKEN_URL), data=form).json()
    granted = tokens["scope"].split() if "scope" in tokens else flow["scope"]
    if not tokens.get("refresh_token") or not set(flow["scope"]) <= set(granted):
        raise KnownFailure("partial_consent")
    with GuardedSession(http.deadline) as api:
        profile = api.request(
            "GET",
            f"{str(settings.API_URL).rstrip('/')}/gmail/v1/users/me/profile",
            headers={"Authorization": f"Bearer {tokens['access_token']}"},
        )
    if profile.status_code not in (HTTPStatus.OK, HTTPStatus.BAD_REQUEST):  # 400: it has no Gmail.
        raise api_error(profile)
    if not (address := json_object(profile).get("emailAddress")):
        raise KnownFailure("no_mailbox")
    return Consent("google", address.lower(), address, Grant(tokens["refresh_token"], granted))


def refresh(http: TokenSession, grant: Grant) -> IssuedToken:
    credentials = user_credentials.Credentials(  # type: ignore[no-untyped-call]
        None,
        refresh_token=grant.refresh_token,
        token_uri=str(get_settings().GOOGLE.TOKEN_URL),
        **_client(),
    )
    access_token, expires_in = _fetch(http, credentials)
    rotated = replace(grant, refresh_token=credentials.refresh_token)
    return IssuedToken(access_token, expires_in, rotated.dump())


def delegate(http: TokenSession, key: str, user: str, needs: Needs) -> IssuedToken:
    credentials = read_key(key).with_subject(user).with_scopes(scopes_for(needs))
    return IssuedToken(*_fetch(http, credentials), secret=key)


def pubsub_token(http: TokenSession, key: str) -> tuple[str, float]:
    """A token of the service account itself, and the seconds that it lasts."""
    try:
        credentials = read_key(key)
    except ValueError:
        raise KnownFailure("bad_client") from None
    return _fetch(http, credentials.with_scopes(["https://www.googleapis.com/auth/pubsub"]))


def read_key(key: str) -> Any:
    """Take only the signer from a key file. Its URLs would let it send us anywhere."""
    info = json.loads(key)
    return service_account.Credentials(  # type: ignore[no-untyped-call]
        _signer(info["private_key"], info.get("private_key_id")),
        info["client_email"],
        token_uri=str(get_settings().GOOGLE.TOKEN_URL),
    )


@lru_cache  # Checking an RSA key is slow, and an organisation's mailboxes all have the same one.
def _signer(private_key: str, key_id: str | None) -> Any:
    return RSASigner.from_string(private_key, key_id)  # type: ignore[no-untyped-call]


def _fetch(http: TokenSession, credentials: Any) -> tuple[str, float]:
    credentials.refresh(Request(http))
    if not credentials.expiry:
        return credentials.token, 0
    expiry = credentials.expiry.replace(tzinfo=UTC)
    return credentials.token, (expiry - datetime.now(UTC)).total_seconds()


def _client() -> dict[str, str]:
    settings = get_settings().GOOGLE
    if not (settings.CLIENT_ID and settings.CLIENT_SECRET):
        raise OwnFault("oauth_client")
    return {"client_id": settings.CLIENT_ID, "client_secret": settings.CLIENT_SECRET}
