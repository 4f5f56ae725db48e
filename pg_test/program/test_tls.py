"""Each `sslmode` means what it does to libpq, which is asked the same questions."""

import shutil

import psycopg
import pytest

from pg_test.program.secure_server import bare_environment
from pg_test.program.support import await_sleeping_claim

MODES = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"]


def conninfo(secure, **options):
    usual = {"host": "db.test", "hostaddr": "127.0.0.1", "port": secure.port, "user": "postgres"}
    return psycopg.conninfo.make_conninfo(dbname="app", **usual | options)


def way(answer):
    return "refused" if "welcome" not in answer else "tls" if "SSL enabled" in answer else "plain"


@pytest.fixture
def ways(secure, log_in, folder, monkeypatch):
    """How a connection comes out under each mode, on which we and libpq must agree."""
    monkeypatch.setenv("HOME", str(folder.path))

    def of_libpq(text):
        try:
            with psycopg.connect(text) as db:
                return "tls" if db.pgconn.ssl_in_use else "plain"
        except psycopg.OperationalError:
            return "refused"

    def run(**options):
        texts = [conninfo(secure, sslmode=mode, **options) for mode in MODES]
        ours = [way(log_in(text)) for text in texts]
        assert ours == [of_libpq(text) for text in texts]
        return " ".join(ours)

    return run


def test_the_right_ca_and_name(secure, ways):
    for host in ["db.test", "127.0.0.1"]:
        assert ways(host=host, sslrootcert=secure.dir / "ca.crt") == "plain plain tls tls tls tls"


def test_a_wrong_name(secure, ways):
    for host in ["wrong.test", "unused.test"]:
        assert ways(host=host, sslrootcert=secure.dir / "ca.crt").endswith("tls tls tls refused")


def test_a_wrong_ca(secure, ways):
    assert (
        ways(sslrootcert=secure.dir / "other_ca.crt") == "plain plain plain refused refused refused"
    )


def test_no_ca(ways):
    assert ways() == "plain plain tls tls refused refused"


def test_a_user_who_may_connect_only_one_way(ways):
    assert ways(user="only_tls").startswith("refused tls tls tls")
    assert ways(user="only_plain").startswith("plain plain plain refused")


def test_a_server_without_tls(secure, ways):
    with secure.reconfigured({"ssl": "off"}):
        assert (
            ways(sslrootcert=secure.dir / "ca.crt") == "plain plain plain refused refused refused"
        )


def test_a_socket_has_no_tls(secure, ways):
    assert ways(host=secure.dir, hostaddr=None) == " ".join(["plain"] * 6)


def test_a_self_signed_certificate_that_has_only_a_common_name(secure, ways):
    itself = secure.dir / "self_signed.crt"
    with secure.reconfigured(secure.certificate("self_signed")):
        assert ways(sslrootcert=itself).endswith("tls tls tls")
        assert ways(sslrootcert=itself, host="wrong.test").endswith("tls tls refused")
        assert ways(sslrootcert=secure.dir / "ca.crt").endswith("refused refused refused")


@pytest.mark.parametrize("version", ["TLSv1.2", "TLSv1.3"])
def test_a_certificate_without_extensions_serves_to_encrypt(secure, log_in, version):
    with secure.reconfigured(secure.certificate("bare")):
        assert version in log_in(conninfo(secure, ssl_max_protocol_version=version))


def test_a_least_version(secure, log_in):
    with secure.reconfigured({"ssl_max_protocol_version": "TLSv1.2"}):
        text = conninfo(secure, sslmode="require")
        assert way(log_in(text, PGSSLMINPROTOCOLVERSION="TLSv1.3")) == "refused"


def test_the_systems_roots(secure, log_in):
    def run(ca, **options):
        text = conninfo(secure, **options)
        return log_in(text, PGSSLROOTCERT="system", SSL_CERT_FILE=secure.dir / ca)

    assert way(run("ca.crt")) == "tls"
    assert way(run("other_ca.crt")) == "refused"
    assert 'not for "wrong.test"' in run("ca.crt", host="wrong.test")
    assert "needs sslmode=verify-full" in run("ca.crt", sslmode="require")


def test_a_client_certificate_and_the_default_files(secure, log_in, folder):
    text = conninfo(secure, user="certified", sslmode="verify-full")
    home = folder.path / ".postgresql"
    home.mkdir()
    shutil.copy(secure.dir / "ca.crt", home / "root.crt")
    assert way(log_in(text)) == "refused"
    named = {"PGSSLCERT": secure.dir / "client.crt", "PGSSLKEY": secure.dir / "client.key"}
    assert way(log_in(text, **named)) == "tls"
    for kind in ["crt", "key"]:
        shutil.copy(secure.dir / f"client.{kind}", home / f"postgresql.{kind}")
    assert way(log_in(text)) == "tls"
    (home / "postgresql.key").chmod(0o644)
    assert "chmod 600" in log_in(text)
    (home / "root.crl").touch()
    assert "sslcrl" in log_in(text, **named)


def test_a_file_that_is_named_must_exist(secure, log_in):
    for name in ["PGSSLROOTCERT", "PGSSLCERT"]:
        assert f"cannot read {name}" in log_in(conninfo(secure), **{name: "missing"})


def test_a_wait_is_cancelled_over_tls(secure, launch):
    worker = launch(bare_environment(), "-d", conninfo(secure, sslmode="require"), "true")
    with secure.client("app") as q:
        await_sleeping_claim(q)
    worker.drain().finish()
    assert "canceling statement due to user request" in secure.log()
