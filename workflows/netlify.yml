# Waits for Netlify's deploy preview of the pull request's commit. In firegoat-ci.yml:
#
#   url-map:
#     docs.acme.com:
#       deployment: netlify/SITE/deploy-preview
name: Firegoat CI on Netlify
on: pull_request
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
          wait-timeout-minutes: 20
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        if: always() && steps.firegoat.outputs.results-path != ''
        with:
          name: firegoat-results
          path: ${{ steps.firegoat.outputs.results-path }}
