# Runs by hand, filling {{package}} and {{version}} in the prompts. Each input must be a variable that they use.
name: Firegoat CI with variables
on:
  workflow_dispatch:
    inputs:
      package:
        description: The package to install
        default: acme
      version:
        description: Its version or tag
        default: latest
permissions: {}
concurrency: ${{ github.workflow }}-${{ github.ref }}
jobs:
  agents:
    name: Agents
    runs-on: ubuntu-latest
    permissions:
      contents: read
      checks: read # previews announced as check runs
      deployments: read # previews announced as deployments
      pull-requests: write # the comment
      statuses: write # the verdict
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - id: firegoat
        uses: firegoat-ci/firegoat-ci@v1 # zizmor: ignore[unpinned-uses]
        with:
          anthropic-api-key: ${{ secrets.ANTHROPIC_API_KEY }}
          name: firegoat-manual
          history: false
          # As JSON, a value stays one value whatever it holds.
          template-vars: ${{ toJSON(inputs) }}
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        if: always() && steps.firegoat.outputs.results-path != ''
        with:
          name: firegoat-results
          path: ${{ steps.firegoat.outputs.results-path }}
