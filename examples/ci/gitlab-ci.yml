# Add to .gitlab-ci.yml. The runner needs p2pbench installed. Set GPUS to the number of GPUs that
# it should have.
gpu-links:
  tags: [gpu]
  timeout: 10 minutes
  variables:
    GPUS: "8"
  # The baseline is this runner's last 30 runs that passed. The first night has none.
  cache:
    key: p2pbench-$CI_RUNNER_ID
    paths: [p2pbench-history]
  # Any exit code but 0 fails the job, so a night on which nothing was measured is not green.
  script:
    - if [ -d p2pbench-history ]; then baseline="--baseline p2pbench-history"; fi
    - status=0
    - p2pbench --expect-gpus "$GPUS" $baseline --out links || status=$?
    - p2pbench check links --format junit >links.xml || true
    - if [ "$status" -ne 0 ]; then exit "$status"; fi
    - mkdir -p p2pbench-history
    - cp -r links "p2pbench-history/$(date -u +%Y%m%dT%H%M%S.%N)"
    - ls -d p2pbench-history/* | head -n -30 | xargs -r rm -r
  artifacts:
    when: always
    paths: [links]
    reports:
      junit: links.xml
