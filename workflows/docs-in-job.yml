# Builds the docs in the job and serves them under their production name, with no deploy.
# For a static site, `docs.acme.com: {directory: build}` in the url-map needs no server at all.
name: Firegoat CI on built docs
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
      - name: Build and serve the docs
        run: |
          npm ci
          npm run build
          npm run serve -- --port 3000 >"$RUNNER_TEMP/docs.log" 2>&1 &
          curl --silent --show-error --fail --retry 30 --retry-delay 1 --retry-all-errors --output /dev/null http://localhost:3000
      - id: firegoat
        uses: firegoat-ci/firegoat-ci@v1 # zizmor: ignore[unpinned-uses]
        with:
          anthropic-api-key: ${{ secrets.ANTHROPIC_API_KEY }}
          url-map: docs.acme.com=http://localhost:3000
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        if: always() && steps.firegoat.outputs.results-path != ''
        with:
          name: firegoat-results
          path: ${{ steps.firegoat.outputs.results-path }}
