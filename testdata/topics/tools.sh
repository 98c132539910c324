# shellcheck shell=bash
# Sourced by each topic's build.sh, which then works in an empty folder `built` beside its sources.
# docs/development.md lists the tools that they need.
set -euo pipefail

cd "$(dirname "$0")"
rm -rf built
mkdir built
cd built
CASES=../../../cases
CUDA_LIBRARIES=$(dirname "$(command -v nvcc)")/../lib

# nvcc's flags for cubins, and for PTX, of these compute capabilities.
cubins() { for number; do printf -- '--generate-code=arch=compute_%s,code=sm_%s ' "$number" "$number"; done; }
ptx() { for number; do printf -- '--generate-code=arch=compute_%s,code=compute_%s ' "$number" "$number"; done; }

# The flags in a first argument such as "$(cubins 80 90)" are split at spaces.
cuda() {
  local -a targets
  read -ra targets <<<"$1"
  nvcc -w -O2 -std=c++17 --extended-lambda -Xcompiler "-fPIC,-ffile-prefix-map=$PWD=." "${targets[@]}" "${@:2}"
}

# A library that imports the runtime, so that it holds none of NVIDIA's code.
cuda_library() {
  cuda "$1" -shared -cudart none -cudadevrt none -L"$CUDA_LIBRARIES" -l:libcudart.so.13 "${@:2}"
}

# The first argument is clang's version.
hip() {
  "clang-$1" -x hip -fhip-new-launch-api -std=c++17 -O2 -w -fPIC -nogpuinc -nogpulib \
    -ffile-prefix-map="$PWD=." -include "$CASES/minihip.h" "${@:2}"
}
