name: Thinking budget

on: [pull_request, workflow_dispatch]

permissions:
  contents: read
  pull-requests: write

jobs:
  thinkbudget:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install
        run: pip install . # or however your project installs pytest-thinkbudget
      - name: Measure
        run: >-
          pytest suites/test_starter.py --budget 1024 --think-out=reports/ci
          --think-require "all fixed:1024 accuracy>=0.5"
      # The next steps run after an unmet gate too, which is when the summary matters most.
      - name: Show the summary
        if: ${{ !cancelled() && hashFiles('reports/ci/summary.md') != '' }}
        run: cat reports/ci/summary.md >> "$GITHUB_STEP_SUMMARY"
      - name: Post the summary
        # A pull request from a fork has no right to comment.
        if: >-
          ${{ !cancelled() && hashFiles('reports/ci/summary.md') != ''
          && github.event.pull_request.head.repo.full_name == github.repository }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: gh pr comment "$NUMBER" --body-file reports/ci/summary.md
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: thinkbudget
          path: reports/ci
