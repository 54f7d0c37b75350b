"""Turns a Kafka library's errors into a cause and a remedy.

A library's own words are matched but never quoted, since they can hold a secret or a record's bytes.
"""

import re
from collections.abc import Iterable

from stream_psi.config.services import KafkaSettings

# Asking again will not mend these. The first match wins, so the more specific comes first.
_REFUSALS = {
    r"Hostname mismatch|IP address mismatch": (
        "a broker's certificate is not for the host name by which it was reached. "
        "Use a name that it lists, in kafka.bootstrap_servers and the broker's advertised.listeners."
    ),
    r"certificate has expired|certificate is not yet valid": (
        "a broker's certificate has expired or is not yet valid. Renew it, or check this host's clock."
    ),
    r"certificate verify failed": (
        "a broker's certificate is not signed by a trusted CA. Set kafka.tls.ca_file to the cluster's CA."
    ),
    r"alert (bad certificate|certificate (required|unknown|expired)|unknown ca)": (
        "the broker wants a client certificate that it trusts. Check kafka.tls.cert_file and key_file."
    ),
    r"Unsupported ?SASL ?mechanism|IllegalSaslState|not valid in current SASL state"
    r"|SaslHandshakeRequest\n.*socket disconnected": (
        "the broker does not offer {mechanism} on this port. "
        "Check kafka.sasl.mechanism, and kafka.security_protocol, which is {protocol}."
    ),
    r"SaslAuthenticationFailed|SASL authentication error|SaslAuthenticateRequest\n.*socket disconnected": (
        "the broker refused {credentials}."
    ),
    r"Topic_?Authorization_?Failed": (
        "permission to describe or read the topic was refused. "
        "Grant Read and Describe on it, and check its name."
    ),
    r"Group_?Authorization_?Failed": (
        "permission to use the group {group!r} was refused. Grant Read on it, or leave kafka.group_id out."
    ),
}
_OUTAGES = {
    r"Failed to resolve|DNS lookup failed|DNS Resolution failure": (
        "a broker's host name does not resolve. "
        "Check kafka.bootstrap_servers, and the brokers' advertised.listeners."
    ),
    r"Connection refused|ECONNREFUSED": (
        "the connection was refused. "
        "Check that Kafka is running, kafka.bootstrap_servers, and the brokers' advertised.listeners."
    ),
    r"disconnected|Handshake failed|Connection reset|Invalid (frame length|response size)|Broken pipe": (
        "the broker closed the connection. Unless it is restarting, its port does not speak {protocol}: "
        "check kafka.security_protocol, kafka.tls and kafka.sasl."
    ),
    r"Leader_?Not_?Available|Not_?Leader|UnknownBrokerId": "a partition has no leader. Check the brokers.",
}
_SILENCE = (
    "no broker answered in time. Check that Kafka is running, kafka.bootstrap_servers, "
    "the brokers' advertised.listeners, and kafka.security_protocol, which is {protocol}."
)


def refusal(errors: Iterable[str], settings: KafkaSettings) -> str | None:
    """Returns why the cluster refused this client, or None if the errors show no refusal."""
    cause = _first_match(_REFUSALS, errors)
    return cause and _filled(cause, settings)


def outage(errors: Iterable[str], settings: KafkaSettings) -> str:
    """Returns the likeliest reason why the cluster gave no answer."""
    return _filled(_first_match(_REFUSALS | _OUTAGES, errors) or _SILENCE, settings)


def _first_match(causes: dict[str, str], errors: Iterable[str]) -> str | None:
    text = "\n".join(errors)
    return next((cause for pattern, cause in causes.items() if re.search(pattern, text, re.IGNORECASE)), None)


def _filled(cause: str, settings: KafkaSettings) -> str:
    mechanism = settings.sasl and settings.sasl.mechanism
    credentials = (
        "the OAuth token. Check its expiry, issuer and audience"
        if mechanism == "OAUTHBEARER"
        else "the username or password. Check them, and the mechanism, in kafka.sasl"
    )
    return cause.format(
        protocol=settings.protocol, group=settings.group_id, mechanism=mechanism, credentials=credentials
    )
