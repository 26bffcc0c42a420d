# The tasks that coding agents must be able to do with your product.
# `firegoat-ci validate` checks this file, and `firegoat-ci schema` describes every key.

gate: {min-pass-rate: 80%, min-rollouts: 5}

# The agent uses your production hostnames. Map them to test the pull request's own version:
# url-map:
#   docs.example.com:
#     deployment: Preview    # or `directory: site`, for docs that the job builds

prompts:
  quickstart:
    name: Follow the quickstart
    # Write it as a customer would, and say what to do, not how.
    prompt: Use https://docs.example.com to install the SDK and make a first API call.
    end-goal: The SDK is installed, and a real API call succeeded and printed its result.
    scaffold: python         # or node, empty, or a folder of your own
    # env: [EXAMPLE_API_KEY]
    # checks:
    #   called-api: {request: "GET api.example.com/v1/*", status: 2xx}
