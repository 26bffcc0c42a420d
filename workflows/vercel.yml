# Starts when Vercel's preview is up, so no runner waits for it. In firegoat-ci.yml:
#
#   url-map:
#     docs.acme.com:
#       deployment: Preview   # with several projects: Preview - PROJECT
#       headers: {x-vercel-protection-bypass: {env: VERCEL_BYPASS}}
name: Firegoat CI on Vercel
on: deployment_status
permissions: {}
jobs:
  agents:
    name: Agents
    if: contains(fromJSON('["success", "failure", "error"]'), github.event.deployment_status.state)
    runs-on: ubuntu-latest
    # By environment too, or another project's deployment would cancel this one's run.
    concurrency:
      group: ${{ github.workflow }}-${{ github.event.deployment.environment }}-${{ github.event.deployment.ref }}
      cancel-in-progress: true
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
        env:
          VERCEL_BYPASS: ${{ secrets.VERCEL_AUTOMATION_BYPASS_SECRET }}
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        if: always() && steps.firegoat.outputs.results-path != ''
        with:
          name: firegoat-results
          path: ${{ steps.firegoat.outputs.results-path }}
