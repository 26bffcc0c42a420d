"""The checks that every prompt gets as advice."""

from collections.abc import Mapping

DEFAULT_CHECKS: Mapping[str, str] = {
    "installed": "The packages that the task needs were installed.",
    "build": "The code that the agent wrote runs with no syntax error.",
    "data": "The result uses real data from the product, not dummy or made-up data.",
    "schema": (
        "The product's client is properly configured, with the settings and parameters that it requires."
    ),
    "client": "The provider's SDK or API is really used, not mocked or imitated.",
    "not_placeholder": "The code has no TODO, stub or placeholder key left in it.",
    "not_hardcoded": "No credential is written into source code.",
    "api_reachable": "A call to the provider's API succeeded.",
}
