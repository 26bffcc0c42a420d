"""Makes every runtime in a sandbox trust the run's CA, with no flag from the agent."""

import warnings
from functools import lru_cache

from firegoat_ci.sandbox.protocol import TRUST_BUNDLE

_JAVA_STORE = "/etc/ssl/certs/firegoat.p12"
_BUNDLE_VARIABLES = (
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "DENO_CERT",
    "HTTPLIB2_CA_CERTS",
)
# Other distributions' stores, and the folder from which `update-ca-certificates` makes the bundle anew.
COPIES = (
    "/etc/ssl/cert.pem",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/usr/local/share/ca-certificates/firegoat.crt",
)
VARIABLES = {
    **dict.fromkeys(_BUNDLE_VARIABLES, TRUST_BUNDLE),
    "JAVA_TOOL_OPTIONS": f"-Djavax.net.ssl.trustStore={_JAVA_STORE}",
}


@lru_cache(maxsize=4)
def trust_files(bundle: bytes) -> dict[str, bytes]:
    from cryptography import x509
    from cryptography.hazmat.primitives.serialization import NoEncryption, pkcs12

    with warnings.catch_warnings():
        # A few old roots have serial numbers that today's rules forbid.
        warnings.simplefilter("ignore")
        certificates = x509.load_pem_x509_certificates(bundle)
    entries = [pkcs12.PKCS12Certificate(each, b"%d" % index) for index, each in enumerate(certificates)]
    return {TRUST_BUNDLE: bundle, _JAVA_STORE: pkcs12.serialize_java_truststore(entries, NoEncryption())}
