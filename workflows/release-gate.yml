# Applies the `release` gate to a tag, on five runners. Give your publishing job `needs: gate`.
name: Firegoat CI release gate
on:
  push:
    tags: ["v*"]
permissions: {}
concurrency: ${{ github.workflow }}-${{ github.ref }}
jobs:
  shard:
    name: Shard
    runs-on: ubuntu-latest
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4, 5]
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - id: firegoat
        uses: firegoat-ci/firegoat-ci@v1 # zizmor: ignore[unpinned-uses]
        with:
          anthropic-api-key: ${{ secrets.ANTHROPIC_API_KEY }}
          release: ${{ github.ref_name }}
          shard: ${{ matrix.shard }}/${{ strategy.job-total }}
          budget: 250 # for all shards together
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        if: always() && steps.firegoat.outputs.results-path != ''
        with:
          name: shard-${{ matrix.shard }}-attempt-${{ github.run_attempt }}
          path: ${{ steps.firegoat.outputs.results-path }}
  gate:
    name: Gate
    needs: shard
    # Also after a shard fails. Its slots stay open, and open slots never help a verdict.
    if: always()
    runs-on: ubuntu-latest
    permissions:
      contents: write # the firegoat-history branch
      statuses: write # the verdict
    steps:
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: shard-*
          path: shards
      - id: firegoat
        uses: firegoat-ci/firegoat-ci@v1 # zizmor: ignore[unpinned-uses]
        with:
          name: firegoat-release
          merge: shards
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        if: always() && steps.firegoat.outputs.results-path != ''
        with:
          name: firegoat-results
          path: ${{ steps.firegoat.outputs.results-path }}
