"""The program finds its server and logs in as psql does."""

import os
import pwd
import socket
from urllib.parse import quote

from harness import free_port
from pg_test.program.secure_server import PASSWORD

WELCOME = "welcome user=postgres database=app application_name=queue-ext work"


def test_each_form_of_dbname(secure, log_in):
    place = {"PGHOST": secure.dir, "PGPORT": secure.port, "PGUSER": "postgres"}
    assert log_in(secure.dsn("app")) == WELCOME
    assert log_in(secure.url("app")) == WELCOME
    assert log_in("app", **place, PGDATABASE="other") == WELCOME
    assert log_in("postgresql:///app", **place) == WELCOME
    assert log_in(f"postgres://{quote(str(secure.dir), safe='')}/app", **place) == WELCOME
    assert log_in(**place, PGDATABASE="app", PGAPPNAME="mine").endswith("application_name=mine")


def test_the_usual_socket_directories_and_the_systems_user_are_the_default(secure, log_in):
    assert log_in("app", PGPORT=secure.port, PGUSER="postgres") == WELCOME
    user = pwd.getpwuid(os.geteuid()).pw_name
    assert f'"{user}" does not exist' in log_in(PGPORT=secure.port)


def test_options_reach_the_server(secure, log_in):
    assert "nonsense" in log_in(secure.dsn("app"), PGOPTIONS="-c work_mem=nonsense")


def test_a_password(secure, log_in):
    server = f"127.0.0.1:{secure.port}/app"
    assert "welcome user=ann" in log_in(f"postgresql://ann:{quote(PASSWORD)}@{server}")
    for mode in ["disable", "require&channel_binding=require"]:
        assert "welcome" in log_in(f"postgresql://ann@{server}?sslmode={mode}", PGPASSWORD=PASSWORD)
    assert "authentication failed" in log_in(f"postgresql://ann@{server}", PGPASSWORD="w\\ord")
    assert "password missing" in log_in(f"postgresql://ann@{server}")
    assert "channel binding" in log_in(f"postgresql://postgres@{server}?channel_binding=require")


def test_the_password_file(secure, log_in, folder):
    url = f"postgresql://ann@127.0.0.1:{secure.port}/app"
    escaped = PASSWORD.replace("\\", "\\\\").replace(":", "\\:")
    file = folder.path / ".pgpass"
    file.write_text(f"*:*:*:bob:wrong\n127.0.0.1:{secure.port}:*:ann:{escaped}\n*:*:*:*:wrong\n")
    file.chmod(0o644)
    assert "chmod 600" in log_in(url)
    file.chmod(0o600)
    assert "welcome" in log_in(url)
    assert "welcome" in log_in(url, PGPASSFILE=file.rename(folder.path / "elsewhere"))


def test_a_service_ranks_between_dbname_and_the_environment(secure, log_in, folder):
    text = f"[shop]\nhost={secure.dir}\nport={secure.port}\nuser=postgres\ndbname=app\n"
    file = folder.path / ".pg_service.conf"
    file.write_text(text)
    assert log_in(PGSERVICE="shop", PGUSER="ann") == WELCOME
    assert "welcome user=ann" in log_in("service=shop user=ann")
    assert 'the service "other"' in log_in(PGSERVICE="other")
    file = file.rename(folder.path / "pg_service.conf")
    assert log_in("service=shop", PGSERVICEFILE=file) == WELCOME
    assert log_in("service=shop", PGSYSCONFDIR=folder.path) == WELCOME


def test_several_hosts_are_tried_in_turn(secure, log_in):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        ports = [free_port(), silent.getsockname()[1], secure.port]
        servers = ",".join(f"127.0.0.1:{port}" for port in ports)
        url = f"postgresql://postgres@{servers}/app"
        assert WELCOME in log_in(url, PGCONNECT_TIMEOUT=1)
        refusal = log_in(url, PGCONNECT_TIMEOUT=1, PGTARGETSESSIONATTRS="standby")
    assert all(why in refusal for why in ["refused", "no answer in 1 s", "not a standby"])


def test_target_session_attrs(secure, log_in):
    for wanted in ["any", "read-write", "primary", "prefer-standby"]:
        assert log_in(f"{secure.dsn('app')} target_session_attrs={wanted}") == WELCOME
    assert "not read-only" in log_in(secure.dsn("app"), PGTARGETSESSIONATTRS="read-only")


def test_what_cannot_be_honoured_is_refused_by_name(secure, log_in):
    for name, value in [
        ("PGGSSENCMODE", "require"),
        ("PGREQUIREAUTH", "scram-sha-256"),
        ("PGREQUIREPEER", "postgres"),
        ("PGREQUIRESSL", "1"),
        ("PGSSLCERTMODE", "require"),
        ("PGSSLCRL", "list"),
        ("PGSSLMODE", "verify"),
        ("PGCONNECT_TIMEOUT", "soon"),
    ]:
        assert log_in(secure.dsn("app"), **{name: value}).startswith(f"queue-ext: {name}")
    for option in ["sslpassword", "sslcrldir", "sslmod"]:
        assert option in log_in(f"{secure.dsn('app')} {option}=w\\\\ord")
    assert "port must be a number" in log_in("port=http")
    assert "port has 2 values for 3 servers" in log_in("host=/a,/b,/c port=1,2")
