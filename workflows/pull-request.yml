# Tests every pull request, and every group in a merge queue. Require the commit status `firegoat`.
name: Firegoat CI
on:
  pull_request:
  merge_group:
permissions: {}
concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true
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
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        if: always() && steps.firegoat.outputs.results-path != ''
        with:
          name: firegoat-results
          path: ${{ steps.firegoat.outputs.results-path }}
