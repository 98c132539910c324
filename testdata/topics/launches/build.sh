#!/bin/bash
# shellcheck source=testdata/topics/tools.sh
source "$(dirname "$0")/../tools.sh"

# The same launches for each CPU and file format, optimized and not.
limits() { hip 22 --offload-arch=gfx90a --offload-compress -c ../limits.hip "$@"; }
for cpu in x86_64 aarch64; do
  limits --target=$cpu-linux-gnu -O0 -o hip-$cpu-unoptimized.o
  limits --target=$cpu-linux-gnu -o linux.o
  ld.lld-22 -shared -s --eh-frame-hdr -z max-page-size=4096 linux.o -o hip-$cpu.so
  limits --target=$cpu-pc-windows-msvc -fno-PIC -o windows.obj
  { echo 'LIBRARY amdhip64_7.dll' && echo EXPORTS && llvm-nm-22 -uj windows.obj; } >imports.def
  llvm-dlltool-22 -m "$([ $cpu = x86_64 ] && echo i386:x86-64 || echo arm64)" -d imports.def -l imports.lib
  lld-link-22 /dll /noentry /brepro /opt:noref windows.obj imports.lib /out:hip-$cpu.dll
done
limits -DLARGE -o hip-large.o
hip 22 --offload-arch=gfx90a,gfx1030 --offload-compress -c ../postponed.hip -o postponed.o
zstd -q --rm hip-large.o postponed.o
limits -fno-plt -o linux.o
cc -shared -s linux.o -o hip-no-plt.so

library() { cuda_library "$2" -Xlinker -s -o "$1" "${@:3}"; }
library cuda.so "$(cubins 80)" ../limits.cu
library cuda-unoptimized.so "$(cubins 80)" -ccbin clang++-19 -O0 ../limits.cu
library tuned.so "$(cubins 80 90)" ../tuned.cu
library table.so "$(cubins 80)" --compress-mode=size -Xfatbin -compress-all ../table.cu
library no-table.so "$(cubins 80)" -DFEW ../table.cu
library null.so "$(cubins 75)" ../null.cu
library null-large-model.so "$(cubins 75)" -Xcompiler -mcmodel=large,-fno-inline ../null.cu
library null-by-order.so "$(cubins 80 75)" ../null.cu
cuda "$(cubins 75 80)" -c ../null.cu -o null-other-order.o
cuda "$(cubins 75)" -DSOUND -c ../null.cu -o zeros.o

# A stripped library with a runtime linked in.
cuda "$(cubins 80)" -c ../limits.cu -o linux.o
cc -O2 -fPIC -fvisibility=hidden -fno-ipa-icf -shared -s linux.o ../../tracing/runtime.c -o cuda-static.so
rm linux.o windows.obj imports.* hip-*.lib
