#!/usr/bin/env bash
# nvcc's rarer entries, and device links that were made for another GPU.
# shellcheck source=testdata/topics/tools.sh
source "$(dirname "$0")/../tools.sh"

cuda "$(cubins 80 100 120f) $(ptx 80 100)" -concat -Xptxas -O1 -c ../plain.cu -o concat.o
cuda "$(ptx 100)" -std=c++20 --enable-tile -c ../tile.cu -o tile.o
cuda --generate-code=arch=compute_80,code=lto_80 -dc ../plain.cu -o lto-only.o
cuda "$(cubins 80) --generate-code=arch=compute_80,code=lto_80" -dc ../plain.cu -o lto-and-cubin.o
gcc -O2 -flto -frandom-seed=0 -ffile-prefix-map="$PWD=." -c ../registers.c -o gcc-lto.o

# The arguments are the library, and the targets of its two parts. The link is for sm_80 alone.
linked() {
  cuda "$2" -dc ../parts.cu -o caller.o
  cuda "$3" -dc -DCALLEE ../parts.cu -o callee.o
  cuda "$(cubins 80)" -dlink -cudadevrt none caller.o callee.o -o link.o
  cuda_library "$(cubins 80)" -Xlinker -s caller.o callee.o link.o -o "$1"
  rm caller.o callee.o link.o
  # nvlink records its search paths in the cubin.
  local tools
  tools=$(dirname "$(command -v nvcc)")
  LC_ALL=C sed -i "s|$tools|${tools//?/_}|g" "$1"
}
linked cubins.so "$(cubins 80 90)" "$(cubins 80 90)"
linked mixed.so "$(cubins 80 90)" "$(cubins 80) $(ptx 80)"
linked one-part.so "$(cubins 80 90) $(ptx 80)" "$(cubins 80)"
