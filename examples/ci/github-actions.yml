# Save as .github/workflows/gpu-links.yml. The runner needs p2pbench installed. Set GPUS to the
# number of GPUs that it should have.
name: GPU links
on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:
permissions:
  contents: read
env:
  GPUS: 8
jobs:
  links:
    runs-on: [self-hosted, linux]
    timeout-minutes: 10
    steps:
      - name: Measure
        shell: bash
        # Any exit code but 0 fails the job, so a night on which nothing was measured is not green.
        # The baseline is this runner's last 30 runs that passed. The first night has none.
        run: |
          history=$HOME/p2pbench-history/$(hostname)
          baseline=()
          if compgen -G "$history/*/run.csv" >/dev/null; then baseline=(--baseline "$history"); fi
          p2pbench --expect-gpus "$GPUS" "${baseline[@]}" --out "$RUNNER_TEMP/links" \
            --format markdown >>"$GITHUB_STEP_SUMMARY"
          mkdir -p "$history"
          cp -r "$RUNNER_TEMP/links" "$history/$(date -u +%Y%m%dT%H%M%S.%N)"
          printf '%s\n' "$history"/* | head -n -30 | xargs -r -d '\n' rm -r
      - name: Keep the run
        if: always()
        uses: actions/upload-artifact@v4
        with:
          name: gpu-links
          path: ${{ runner.temp }}/links
