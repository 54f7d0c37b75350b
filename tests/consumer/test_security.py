"""Both clients against a real secured broker, as a principal with only Read and Describe."""

import base64
import json
import logging
import socket
import threading
import time
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from stream_psi.config.services import KafkaSettings, Sasl
from stream_psi.consumer import cluster
from stream_psi.consumer.connect import connect
from stream_psi.consumer.security import Tokens
from stream_psi.errors import InputError, ServiceError
from tests.support import wait_for
from tests.support.reading import Reader
from tests.support.secured import KEY_PASSWORD, PASSWORD, USER, secured_broker, token

WRONG = "not-the-password"
SCRAM = {"mechanism": "SCRAM-SHA-512", "username": USER, "password": PASSWORD}
TRUST = {"ca_file": "ca.pem"}
MUTUAL = {**TRUST, "cert_file": "client.pem", "key_file": "client.key", "key_password": KEY_PASSWORD}


@pytest.fixture(scope="session")
def secured():
    return secured_broker()


@pytest.fixture
def client_of(secured, library, caplog, capfd):
    """Also proves that no test of this file logs or prints a secret, at any level."""
    caplog.set_level(logging.DEBUG)

    def client_of(listener="SASL_SSL", topic="open-scores", host="127.0.0.1", **settings):
        address = secured.addresses[listener].replace("127.0.0.1", host)
        settings = {"bootstrap_servers": address, "client": library, **settings}
        return closing(connect(KafkaSettings.model_validate(settings, context=secured.folder), topic))

    yield client_of
    assert_no_secret([record.getMessage() for record in caplog.get_records("call")], capfd.readouterr())


def assert_no_secret(*said):
    assert [secret for secret in (PASSWORD, KEY_PASSWORD, WRONG, token()[:20]) if secret in str(said)] == []


@pytest.mark.parametrize(
    "settings",
    [
        pytest.param({"tls": TRUST, "sasl": SCRAM}, id="SCRAM-SHA-512"),
        pytest.param({"tls": TRUST, "sasl": {**SCRAM, "mechanism": "SCRAM-SHA-256"}}, id="SCRAM-SHA-256"),
        pytest.param({"tls": TRUST, "sasl": {**SCRAM, "mechanism": "PLAIN"}}, id="PLAIN"),
        pytest.param({"listener": "MUTUAL", "tls": MUTUAL}, id="mutual TLS"),
        pytest.param(
            {"listener": "SASL_PLAINTEXT", "security_protocol": "SASL_PLAINTEXT", "sasl": SCRAM}, id="no TLS"
        ),
    ],
)
def test_read_and_describe_on_the_topic_are_enough(client_of, settings):
    with client_of(**settings) as client:
        assert Reader(client).until({0: 3}).values(0) == [b"1", b"2", b"3"]
        assert client.end_offsets([0]) == {0: 3}


def test_a_group_needs_only_read_on_it_besides(client_of, library):
    with client_of(tls=TRUST, sasl=SCRAM, group_id=f"open-{library}") as client:
        assert Reader(client).until({0: 3}).values(0) == [b"1", b"2", b"3"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"tls": TRUST, "sasl": {**SCRAM, "password": WRONG}}, "refused the username or password"),
        ({"tls": TRUST, "sasl": {**SCRAM, "mechanism": "PLAIN", "password": WRONG}}, "username or password"),
        ({"sasl": SCRAM}, "not signed by a trusted CA"),
        ({"tls": {"ca_file": "stranger.pem"}, "sasl": SCRAM}, "not signed by a trusted CA"),
        ({"host": "localhost", "tls": TRUST, "sasl": SCRAM}, "not for the host name"),
        ({"listener": "MUTUAL", "tls": TRUST}, "wants a client certificate"),
        (
            {"listener": "MUTUAL", "tls": {**TRUST, "cert_file": "stranger.pem", "key_file": "stranger.key"}},
            "wants a client certificate",
        ),
        ({"listener": "MUTUAL", "tls": MUTUAL, "sasl": SCRAM}, "does not offer SCRAM-SHA-512"),
        (
            {
                "listener": "SASL_PLAINTEXT",
                "security_protocol": "SASL_PLAINTEXT",
                "sasl": {**SCRAM, "mechanism": "PLAIN"},
            },
            "does not offer PLAIN",
        ),
        ({"topic": "closed-scores", "tls": TRUST, "sasl": SCRAM}, "Grant Read and Describe"),
        ({"topic": "listed-scores", "tls": TRUST, "sasl": SCRAM}, "permission to read the topic"),
        ({"topic": "open-score", "tls": TRUST, "sasl": SCRAM}, "Did you mean 'open-scores'"),
        ({"group_id": "closed", "tls": TRUST, "sasl": SCRAM}, "permission to use the group 'closed'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_says_what_is_wrong(client_of, settings, cause):
    with client_of(**settings) as client, pytest.raises(ServiceError, match=cause) as raised:
        client.describe()
    assert_no_secret(raised.value)


@pytest.mark.parametrize(
    "refused",
    [
        {"tls": TRUST, "sasl": {**SCRAM, "password": WRONG}},
        {"sasl": SCRAM},
        {"group_id": "closed", "tls": TRUST, "sasl": SCRAM},
    ],
    ids=["login", "certificate", "permission"],
)
def test_one_clients_refusal_does_not_fail_a_healthy_client(client_of, monkeypatch, refused):
    with client_of(tls=TRUST, sasl=SCRAM) as healthy, client_of(**refused) as neighbour:
        look_up = healthy._look_up

        def slow_look_up():
            """The neighbour is refused while this client waits for its own answer."""
            with suppress(ServiceError):
                neighbour.describe()
            time.sleep(0.3)
            return look_up()

        monkeypatch.setattr(healthy, "_look_up", slow_look_up)
        assert healthy.describe().partitions == (0,)
        with pytest.raises(ServiceError, match=r"refused|not signed"):
            neighbour.describe()


def test_one_clients_refusal_is_not_given_as_the_cause_of_anothers_outage(client_of, monkeypatch):
    monkeypatch.setattr(cluster, "TIMEOUT_S", 3)
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        client_of(bootstrap_servers=f"127.0.0.1:{silent.getsockname()[1]}") as waiting,
        client_of(tls=TRUST, sasl={**SCRAM, "password": WRONG}) as neighbour,
    ):
        outage = cluster.in_background(waiting.describe)
        with pytest.raises(ServiceError, match="refused the username or password"):
            neighbour.describe()
        assert "no broker answered in time" in str(outage.exception())


@pytest.mark.parametrize(
    ("settings", "protocol"),
    [({}, "PLAINTEXT"), ({"tls": TRUST}, "SSL"), ({"listener": "PLAINTEXT", "tls": TRUST}, "SSL")],
    ids=["TLS left out", "SASL left out", "TLS on a plain port"],
)
def test_a_wrong_protocol_is_named(client_of, monkeypatch, settings, protocol):
    monkeypatch.setattr(cluster, "TIMEOUT_S", 2)
    with client_of(**settings) as client, pytest.raises(ServiceError, match="security_protocol") as raised:
        client.describe()
    assert f" {protocol}" in str(raised.value)


@pytest.mark.parametrize(
    ("tls", "cause"),
    [
        ({"ca_file": "absent.pem"}, "ca_file.*No such file"),
        ({"ca_file": "client.key"}, "ca_file.*PEM"),
        ({**MUTUAL, "key_password": WRONG}, "key_password"),
        ({**MUTUAL, "key_password": None}, "key_password"),
        ({**MUTUAL, "key_file": "stranger.key"}, "not a pair"),
    ],
)
def test_an_unusable_certificate_file_is_named(client_of, tls, cause):
    with pytest.raises(InputError, match=cause) as raised:
        client_of("MUTUAL", tls=tls)
    assert_no_secret(raised.value)


def test_a_token_file_is_read_again_so_that_reading_outlives_a_token(client_of, tmp_path):
    path, lifetime_s = tmp_path / "token", 12
    path.write_text(token(lifetime_s=lifetime_s) + "\n")
    expired = time.time() + lifetime_s + 1
    with client_of(tls=TRUST, sasl={"mechanism": "OAUTHBEARER", "token_file": path}) as client:
        client.describe()
        (tmp_path / "next").write_text(token())
        (tmp_path / "next").replace(path)
        reader = Reader(client).until({0: 3})
        wait_for(lambda: reader.turn() and time.time() > expired, interval=0.5)
        assert client.end_offsets([0]) == {0: 3}
        assert Reader(client).until({0: 3}).values(0) == [b"1", b"2", b"3"]


def test_an_expired_or_absent_token_is_named(client_of, tmp_path):
    sasl = {"mechanism": "OAUTHBEARER", "token_file": tmp_path / "token"}
    with (
        client_of(tls=TRUST, sasl=sasl) as client,
        pytest.raises(ServiceError, match="token_file: cannot read"),
    ):
        client.describe()
    (tmp_path / "token").write_text(token(lifetime_s=-3))
    with (
        client_of(tls=TRUST, sasl=sasl) as client,
        pytest.raises(ServiceError, match="refused the OAuth token"),
    ):
        client.describe()


@pytest.fixture
def issuer():
    """A token endpoint for one client, which keeps the forms that it granted."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            form = self.rfile.read(int(self.headers["Content-Length"])).decode()
            login = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
            if self.headers["Authorization"] != f"Basic {login}":
                self.send_error(401)
                return
            server.forms.append(form)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(server.reply).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.forms, server.reply = [], {"access_token": token(), "expires_in": 600}
        url = f"http://127.0.0.1:{server.server_port}/token"
        server.sasl = {**SCRAM, "mechanism": "OAUTHBEARER", "token_url": url, "scope": "kafka read"}
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield server
        server.shutdown()


def test_client_credentials_get_one_token_for_all_connections(client_of, issuer):
    with client_of(tls=TRUST, sasl=issuer.sasl) as client:
        assert Reader(client).until({0: 3}).values(0) == [b"1", b"2", b"3"]
    assert issuer.forms == ["grant_type=client_credentials&scope=kafka+read"]


def test_a_granted_token_is_renewed_before_it_expires(issuer):
    tokens = Tokens(Sasl(**issuer.sasl), None)
    issuer.reply = {"access_token": "first", "expires_in": 0.2}
    assert tokens.current() == "first"
    issuer.reply = {"access_token": "second"}
    time.sleep(0.1)
    assert tokens.current() == "second"


def test_a_token_endpoint_that_grants_nothing_is_explained(issuer):
    with pytest.raises(ServiceError, match="answered 401") as raised:
        Tokens(Sasl(**{**issuer.sasl, "password": WRONG}), None).current()
    assert_no_secret(raised.value)
    issuer.reply = ["no token"]
    with pytest.raises(ServiceError, match="not JSON with an access_token"):
        Tokens(Sasl(**issuer.sasl), None).current()
