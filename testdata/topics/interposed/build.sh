#!/usr/bin/env bash
# Objects with one template kernel, which the tests link in many ways.
# shellcheck source=testdata/topics/tools.sh
source "$(dirname "$0")/../tools.sh"

# What CUDA 12 does by default.
EXPORTED=(-static-global-template-stub=false -device-entity-has-hidden-visibility=false)

nvidia() {
  cuda "$2" "${EXPORTED[@]}" -c ../scale.cu -DENTRY="$1" "${@:3}" -o "$1.o"
  objcopy --strip-unneeded "$1.o"
}
amd() { hip 22 --offload-arch="$2" -c ../scale.cu -DENTRY="$1" "${@:3}" -o "$1.o"; }

nvidia cuda "$(cubins 80 90)"
nvidia cuda_alike "$(cubins 80 90)" -DCROWDED
nvidia cuda_plus_1 "$(cubins 80 90)" -DOFFSET=1
nvidia cuda_plus_2 "$(cubins 80 90)" -DOFFSET=2
nvidia cuda_wide "$(cubins 80 90)" -DPADDING=4
nvidia cuda_80 "$(cubins 80)"
nvidia cuda_90 "$(cubins 90)"
nvidia cuda_lz4 "$(cubins 90)" -DLONG -Xfatbin -compress-all -compress-mode=speed
nvidia ptx "$(ptx 80)"
nvidia ptx_alike "$(ptx 80)" -DCROWDED
nvidia ptx_plus_1 "$(ptx 80)" -DOFFSET=1
amd hip gfx90a,gfx1200
amd hip_alike gfx90a,gfx1200 -DCROWDED
amd hip_plus_1 gfx90a,gfx1200 -DOFFSET=1 --offload-compress
amd hip_wide gfx90a -DPADDING=4 --offload-compress
amd hip_gfx90a gfx90a --offload-compress
