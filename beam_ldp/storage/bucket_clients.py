"""Clients of S3 and GCS, set up from Beam's options or else from the usual variables."""

import os
from collections.abc import Callable, Mapping
from datetime import timedelta
from functools import lru_cache
from typing import Any

from ..core.errors import InputError

# Each of Beam's S3 options, after its `--s3_` or `--aws_`, and the variable that it overrides.
VARIABLES = {
    "endpoint_url": "AWS_ENDPOINT_URL_S3",
    "region_name": "AWS_REGION",
    "access_key_id": "AWS_ACCESS_KEY_ID",
    "secret_access_key": "AWS_SECRET_ACCESS_KEY",
    "session_token": "AWS_SESSION_TOKEN",
    "verify": "AWS_CA_BUNDLE",
}
_KEYS = ("access_key_id", "secret_access_key", "session_token")
_RETRIES: Any = {"max_retries": 5, "retry_timeout": timedelta(minutes=1)}
# The default allows a whole request 30 seconds, which is too little for a large object.
_TIMEOUTS: Any = {"timeout": "1h", "read_timeout": "60s"}
_GOOGLE_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]

_beam_options: Callable[[], Mapping[str, Any]] = dict


def take_options_from(source: Callable[[], Mapping[str, Any]]) -> None:
    """This layer cannot import Beam, so the layer that can tells it where the options are."""
    global _beam_options
    _beam_options = source


def as_variables(options: Mapping[str, Any]) -> dict[str, str]:
    """The variables that say what Beam's options do."""
    given = {name: options.get(f"s3_{name}") or options.get(f"aws_{name}") for name in VARIABLES}
    if given["access_key_id"]:  # A key must not be mixed with another key's secret or token.
        given |= {name: given[name] or "" for name in _KEYS}
    return {VARIABLES[name]: str(value) for name, value in given.items() if value is not None}


def client_of(scheme: str, bucket: str) -> Any:
    """It is looked up at each use, so that no key is ever an attribute, or part of a job graph."""
    options = _beam_options()
    try:
        if scheme == "gs":
            emulator = os.environ.get("STORAGE_EMULATOR_HOST")
            return _gcs(bucket, emulator, options.get("impersonate_service_account"))
        given = as_variables(options)
        settings = {name: given.get(it, os.environ.get(it)) for name, it in VARIABLES.items()}
        endpoint = settings.pop("endpoint_url") or os.environ.get("AWS_ENDPOINT_URL")
        return _s3(bucket, endpoint, **settings)
    except InputError:
        raise
    except ImportError:
        extra = "gcp" if scheme == "gs" else "aws"
        raise InputError(f"To use {scheme}://{bucket}, install beam-ldp[{extra}].") from None
    except Exception as error:  # Each library has errors of its own, whose text may quote a key.
        raise InputError(
            f"Cannot sign in to {scheme}://{bucket} ({type(error).__name__}). Check the "
            "credentials and the endpoint."
        ) from None


@lru_cache(maxsize=32)
def _s3(bucket: str, endpoint: str | None, verify: str | None, **given: str | None) -> Any:
    from obstore.store import S3Store

    options: Any = dict(_TIMEOUTS)
    region = given["region_name"]
    settings: dict[str, Any] = {}
    if given["access_key_id"]:
        if not given["secret_access_key"]:
            raise InputError(f"The key for s3://{bucket} has no secret. Give both, or neither.")
        keys = {name: given[name] for name in _KEYS[:2]}
        keys |= {"token": given["session_token"] or None, "expires_at": None}
        settings["credential_provider"] = lambda: keys
    else:
        # Profiles, single sign-on and roles are then found just as Beam finds them.
        import boto3
        from obstore.auth.boto3 import Boto3CredentialProvider

        session = boto3.Session(region_name=region)
        if session.get_credentials() is None:
            raise InputError(
                f"There are no credentials for s3://{bucket}. Set AWS_ACCESS_KEY_ID and "
                "AWS_SECRET_ACCESS_KEY, or AWS_PROFILE."
            )
        settings["credential_provider"] = Boto3CredentialProvider(session)
        region, endpoint = session.region_name, endpoint or _profile_endpoint(session)
    if region:
        settings["region"] = region
    if endpoint:
        # Under this name it also overrides AWS_ENDPOINT_URL_S3, which the library reads itself.
        settings["aws_endpoint_url_s3"], options["allow_http"] = _checked(endpoint), True
    if verify:
        with open(verify, "rb") as certificates:
            options["root_certificate"] = certificates.read()
    return S3Store(bucket, client_options=options, retry_config=_RETRIES, **settings)


def _profile_endpoint(session: Any) -> str | None:
    endpoint = session.client("s3").meta.endpoint_url
    return None if endpoint.endswith(".amazonaws.com") else endpoint


@lru_cache(maxsize=32)
def _gcs(bucket: str, emulator: str | None, accounts: str | None) -> Any:
    from obstore.store import GCSStore

    settings: dict[str, Any] = {"retry_config": _RETRIES, "client_options": dict(_TIMEOUTS)}
    if emulator:  # As in Google's own clients, an emulator is never sent real credentials.
        settings["client_options"]["allow_http"] = True
        token: Any = {"token": "emulator", "expires_at": None}
        url = _checked(emulator)
        return GCSStore(bucket, base_url=url, credential_provider=lambda: token, **settings)

    from google.auth import default, impersonated_credentials
    from obstore.auth.google import GoogleCredentialProvider

    credentials, _ = default(_GOOGLE_SCOPES)
    if accounts:
        *delegates, target = accounts.split(",")
        credentials = impersonated_credentials.Credentials(
            credentials, target, _GOOGLE_SCOPES, delegates
        )
    return GCSStore(bucket, credential_provider=GoogleCredentialProvider(credentials), **settings)


def _checked(endpoint: str) -> str:
    if not endpoint.startswith(("http://", "https://")) or "@" in endpoint or " " in endpoint:
        raise InputError("The bucket's endpoint is not an address. Write it as https://HOST:PORT.")
    return endpoint.rstrip("/")
