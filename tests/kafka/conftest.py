"""A Kafka broker with plaintext, TLS and SASL listeners, shared by the test session."""

import shutil
import subprocess
from types import SimpleNamespace

import pytest

from tests.kafka.support.broker import KafkaBroker
from tests.kafka.support.reference import ReferenceMarket
from tests.support.environment import skip_or_fail
from tests.support.network import find_free_port

PASSWORD = "correct-horse"
PLAIN_MODULE = "org.apache.kafka.common.security.plain.PlainLoginModule required"
SCRAM_MODULE = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
# Without a callback handler, the broker accepts unsigned JSON Web Tokens.
OAUTH_MODULE = (
    "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required "
    'unsecuredLoginStringClaim_sub="broker";'
)


def create_certificates(directory):
    def run_command(command):
        subprocess.run(command.split(), cwd=directory, check=True, capture_output=True)

    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2"
    signing = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE"
    run_command(f"{request} -subj /CN=ca -addext keyUsage=keyCertSign -keyout ca.key -out ca.pem")
    for name in "broker", "reader":
        subject = f"-subj /CN={name} -addext subjectAltName=IP:127.0.0.1"
        run_command(f"{request} {signing} {subject} -keyout {name}.key -out {name}.pem")
    run_command(
        "openssl pkcs12 -export -in broker.pem -inkey broker.key -passout pass:secret "
        "-out broker.p12"
    )
    run_command("keytool -importcert -noprompt -file ca.pem -keystore trust.p12 -storepass secret")


def configure_security(broker):
    """Add the listeners. Anonymous users are superusers; named users are subject to ACLs."""
    ports = {"OPEN": broker.port} | {name: find_free_port() for name in ("TLS", "MUTUAL", "LOGIN")}
    broker.listeners = {name: f"127.0.0.1:{port}" for name, port in ports.items()}
    settings = {
        "listeners": ",".join(f"{name}://{address}" for name, address in broker.listeners.items()),
        "listener.security.protocol.map": "OPEN:PLAINTEXT,TLS:SSL,MUTUAL:SSL,LOGIN:SASL_SSL",
        "inter.broker.listener.name": "OPEN",
        "listener.name.mutual.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
        "listener.name.login.plain.sasl.jaas.config": f'{PLAIN_MODULE} user_reader="{PASSWORD}";',
        "listener.name.login.scram-sha-256.sasl.jaas.config": SCRAM_MODULE,
        "listener.name.login.scram-sha-512.sasl.jaas.config": SCRAM_MODULE,
        "listener.name.login.oauthbearer.sasl.jaas.config": OAUTH_MODULE,
        "authorizer.class.name": "kafka.security.auth.SimpleAclAuthorizer",
        "super.users": "User:ANONYMOUS;User:CN=reader",
        "group.min.session.timeout.ms": 1_000,
        "log.cleaner.backoff.ms": 200,
        "log.cleaner.dedupe.buffer.size": 2**21,
    }
    for store, file_name in ("keystore", "broker.p12"), ("truststore", "trust.p12"):
        settings[f"ssl.{store}.location"] = broker.directory / file_name
        settings |= {f"ssl.{store}.type": "PKCS12", f"ssl.{store}.password": "secret"}
    properties = "".join(f"{name}={value}\n" for name, value in settings.items())
    (broker.directory / "extra.properties").write_text(properties)


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    for program in "java", "keytool", "openssl", "micromamba":
        if not shutil.which(program):
            skip_or_fail(f"a Kafka broker needs {program} on the PATH")
    broker = KafkaBroker(tmp_path_factory.mktemp("kafka"))
    create_certificates(broker.directory)
    configure_security(broker)
    try:
        try:
            broker.run_script("start")
        except AssertionError as error:
            skip_or_fail(f"the Kafka broker did not start: {error}")
        yield broker
    finally:
        broker.run_script("stop")


@pytest.fixture(scope="session")
def read_only_user(broker):
    """Create the user `reader`, whose only permission is to read the topic `allowed`."""
    zookeeper = f"127.0.0.1:{broker.port + 1}"
    scram = ",".join(f"SCRAM-SHA-{bits}=[password={PASSWORD}]" for bits in (256, 512))
    credentials = f"--zookeeper {zookeeper} --alter --add-config {scram}"
    acl = f"--authorizer-properties zookeeper.connect={zookeeper} --add --operation Read"
    for command in (
        f"kafka.admin.ConfigCommand {credentials} --entity-type users --entity-name reader",
        f"kafka.admin.AclCommand {acl} --allow-principal User:reader --topic allowed",
    ):
        broker.run_script("tool", *command.split())
    return SimpleNamespace(password=PASSWORD, topic=broker.create_topic(name="allowed"))


@pytest.fixture(scope="session")
def reference(tmp_path_factory):
    return ReferenceMarket(tmp_path_factory.mktemp("reference"))
