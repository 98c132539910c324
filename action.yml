name: fatlint support
description: Writes to the job's summary which GPUs each package runs on
inputs:
  paths:
    description: Wheels, folders, environments or images, one path or glob a line
    default: dist
  gpus:
    description: The GPUs that they must run on, such as "H100,MI300X". Without any, each generation is shown
    default: ""
  cuda:
    description: The oldest CUDA version or driver that must work
    default: ""
  rocm:
    description: The oldest ROCm release that must work
    default: ""
  fail:
    description: Whether a GPU that is not served fails the step. Input that cannot be read always does
    default: "true"
runs:
  using: composite
  steps:
    - name: Build fatlint, unless it is on the PATH
      shell: bash
      run: |
        if ! command -v fatlint; then
          cargo install --locked --path "$GITHUB_ACTION_PATH" --root "$RUNNER_TEMP/fatlint"
          echo "$RUNNER_TEMP/fatlint/bin" >>"$GITHUB_PATH"
        fi
    - name: Write the support table
      shell: bash
      env:
        PATHS: ${{ inputs.paths }}
        GPUS: ${{ inputs.gpus }}
        CUDA: ${{ inputs.cuda }}
        ROCM: ${{ inputs.rocm }}
        FAIL: ${{ inputs.fail }}
      run: |
        options=(--format markdown ${GPUS:+"--gpu=${GPUS//$'\n'/,}"} ${CUDA:+"--cuda=$CUDA"} ${ROCM:+"--rocm=$ROCM"})
        IFS=$'\n'
        status=0
        # shellcheck disable=SC2086 # Each line is a glob.
        fatlint support "${options[@]}" -- $PATHS | tee -a "$GITHUB_STEP_SUMMARY" || status=$?
        if [ "$status" = 1 ] && [ "$FAIL" = false ]; then
          status=0
        fi
        exit "$status"
