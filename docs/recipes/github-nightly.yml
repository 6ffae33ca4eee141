# Compares main with the last release, so that small accepted losses cannot add up unseen.
# At each release: agent-eval baseline record --baseline release
name: Agent drift
on:
  schedule:
    - cron: "17 3 * * *"
permissions:
  contents: read
jobs:
  drift:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/cache/restore@v4
        with:
          path: .agent-eval/runs
          key: agent-eval-history-${{ github.run_id }}
          restore-keys: agent-eval-history-
      - uses: OWNER/agent-eval@v0.1.0
        with:
          arguments: --baseline release --trials 10
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
      - if: always()
        run: |
          agent-eval runs prune --keep 90
          agent-eval runs --last 90
      - if: always()
        uses: actions/cache/save@v4
        with:
          path: .agent-eval/runs
          key: agent-eval-history-${{ github.run_id }}
