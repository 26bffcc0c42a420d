name: Firegoat CI
description: Tells you, on each pull request, whether coding agents can still succeed with your product.
branding: {icon: check-circle, color: orange}

inputs:
  anthropic-api-key:
    description: For Claude models and the judge. Not needed if no lane or check uses a model.
  openai-api-key:
    description: For the codex harness.
  github-token:
    description: Reads previews, and writes the comment, the statuses and the history.
    default: ${{ github.token }}
  config:
    description: The definitions.
    default: firegoat-ci.yml
  prompts:
    description: Which prompts or prompt/scenario ids to run, separated by commas or lines. By default every active one.
  prompt-id:
    description: Another spelling of `prompts`.
  template-vars:
    description: Values of template variables, as a JSON object, a YAML map or KEY=VALUE lines.
  url-map:
    description: Production hostnames to URLs, as a JSON object, a YAML map or HOST=URL lines. Overrides the file host by host.
  name:
    description: Names the comment and the commit statuses. Give each workflow its own.
    default: firegoat
  rollouts:
    description: Rollouts for each lane.
  min-rollouts:
    description: Graded rollouts that each lane's gate needs.
  min-pass-rate:
    description: The pass rate that each lane's gate needs, such as 90% or 0.9.
  early-stop:
    description: Whether a lane stops once its verdict is certain. By default only on pull requests.
  harness:
    description: Runs every prompt with this harness.
  model:
    description: Runs every prompt with this model.
  image:
    description: Runs every prompt in this Docker image.
  concurrency:
    description: Rollouts at a time.
  budget:
    description: US dollars for the whole run, or `none`.
  due:
    description: Runs only the prompts whose cadence is due.
    default: "false"
  release:
    description: A release's name, which applies the release gate. On a `release` event, its tag by default.
  history:
    description: Whether to read baselines from the firegoat-history branch, and to add to it from the default branch, schedules and releases.
    default: "true"
  shard:
    description: Runs share I of N, as I/N, and posts nothing.
  merge:
    description: Folders that hold the shards' results, one a line. Joins them and posts the verdict.
  wait-timeout-minutes:
    description: How long to wait for preview deployments.
    default: "15"
  skip-comment:
    description: Posts no comment.
    default: "false"
  skip-status:
    description: Sets no commit statuses.
    default: "false"

outputs:
  verdict:
    description: passed, failed or insufficient. Empty for an event that asked for nothing.
  pass-rate:
    description: Passes among the gated lanes' graded rollouts, from 0 to 1. Empty if none was graded.
  run-id:
    description: The run's id.
  results-path:
    description: The run's folder, relative to the workspace.
  cost:
    description: US dollars spent. Empty if unknown.

runs:
  using: docker
  image: Dockerfile
  # No shell comes between: dash drops variables with a hyphen in their name, which most inputs have.
  entrypoint: /entrypoint.py
  post-entrypoint: /firegoat_ci/github/post.py
