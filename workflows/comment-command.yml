# `/firegoat run SHA`, from someone with write access, tests that commit of a fork or of Dependabot.
# It then runs with your secrets: read the change first, firegoat-ci.yml included.
name: Firegoat CI on request
on:
  issue_comment: # zizmor: ignore[dangerous-triggers] The first step checks the author and the commit.
    types: [created]
permissions: {}
jobs:
  agents:
    name: Agents
    if: github.event.issue.pull_request && startsWith(github.event.comment.body, '/firegoat run')
    runs-on: ubuntu-latest
    # By author too, or a stranger's comment would cancel a run.
    concurrency:
      group: ${{ github.workflow }}-${{ github.event.issue.number }}-${{ github.event.comment.user.id }}
      cancel-in-progress: true
    permissions:
      contents: read
      checks: read # previews announced as check runs
      deployments: read # previews announced as deployments
      pull-requests: write # the comment
      statuses: write # the verdict
    steps:
      # The Action checks all this again. Here it guards the checkout, and any build step that you add.
      - id: asked
        name: Check who asked, and for which commit
        env:
          GH_TOKEN: ${{ github.token }}
          AUTHOR: ${{ github.event.comment.user.login }}
          BODY: ${{ github.event.comment.body }}
        run: |
          level=$(gh api "repos/$GITHUB_REPOSITORY/collaborators/$AUTHOR/permission" --jq .permission)
          if [[ $level != admin && $level != write ]]; then
            echo "::error::Only someone with write access can ask for a run."
            exit 1
          fi
          command='^/firegoat run[ `]+([0-9a-f]{40})'
          if [[ $BODY =~ $command ]]; then echo "commit=${BASH_REMATCH[1]}" >> "$GITHUB_OUTPUT"; fi
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          ref: ${{ steps.asked.outputs.commit }}
      - id: firegoat
        uses: firegoat-ci/firegoat-ci@v1 # zizmor: ignore[unpinned-uses]
        with:
          anthropic-api-key: ${{ secrets.ANTHROPIC_API_KEY }}
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        if: always() && steps.firegoat.outputs.results-path != ''
        with:
          name: firegoat-results
          path: ${{ steps.firegoat.outputs.results-path }}
