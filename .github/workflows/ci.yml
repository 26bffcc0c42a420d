name: CI
on:
  pull_request:
  push:
    branches: [main]
permissions: {}
concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true
jobs:
  test:
    name: Tests
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Install what the tests start
        run: |
          sudo apt-get update
          sudo apt-get install --yes bubblewrap debian-archive-keyring mmdebstrap
          # Ubuntu keeps user namespaces from bubblewrap by default.
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          sudo scripts/base-image.sh
      - run: make test
  action:
    name: The Action
    runs-on: ubuntu-latest
    timeout-minutes: 15
    # The Action runs nothing for these two, whatever the definitions need.
    if: github.actor != 'dependabot[bot]' && !github.event.pull_request.head.repo.fork
    permissions:
      contents: read
      pull-requests: write # the comment
      statuses: write # the verdict
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./ # zizmor: ignore[self-repository]
        with:
          config: .github/firegoat-ci.yml
          history: false
