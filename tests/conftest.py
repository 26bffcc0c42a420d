import os

from hypothesis import settings

pytest_plugins = ["sandboxes", "projects"]

# No test may find a real key, or believe that it runs in a real job.
for name in list(os.environ):
    if name.startswith(("ANTHROPIC_", "OPENAI_", "CLAUDE", "GITHUB_", "INPUT_", "EVALS_")):
        del os.environ[name]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")
