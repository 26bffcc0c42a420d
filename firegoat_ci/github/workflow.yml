name: Firegoat CI
on: pull_request
concurrency: {group: "firegoat-${{ github.ref }}", cancel-in-progress: true}
jobs:
  agents:
    runs-on: ubuntu-latest
    permissions:
      contents: read
      checks: read
      deployments: read
      pull-requests: write
      statuses: write
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false}
      - uses: firegoat-ci/firegoat-ci@v1
        with:
          anthropic-api-key: ${{ secrets.ANTHROPIC_API_KEY }}
