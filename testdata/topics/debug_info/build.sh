#!/usr/bin/env bash
# Debug info in each form that distributions ship, and types that a name does not identify.
# shellcheck source=testdata/topics/tools.sh
source "$(dirname "$0")/../tools.sh"

TOP=$(cd ../../.. && pwd)
described() { hip "$1" --offload-arch=gfx90a -Xarch_host -g -ffile-prefix-map="$TOP=." -c "${@:2}"; }
host() { clang-22 -O2 -g -fPIC -ffile-prefix-map="$PWD=." -c "$@"; }
library() { ld.lld-22 -shared --build-id -o "$@"; }

described 22 ../work.hip -gdwarf-4 -o work.o
host ../user.cc -gdwarf-4 -o user.o
library whole.so work.o user.o
objcopy --compress-debug-sections=zlib-gnu whole.so zdebug.so
dwz whole.so -o dwz.so

# As Debian does it: what two binaries share goes to a third file, and the rest to debug files.
cp whole.so stripped.so
cp whole.so second.so
dwz -m shared.debug -M /usr/lib/debug/.dwz/shared.debug stripped.so second.so
objcopy --only-keep-debug --compress-debug-sections stripped.so stripped.debug
objcopy --strip-all --remove-section=.gnu_debugaltlink --add-gnu-debuglink=stripped.debug stripped.so
cp whole.so standard.so
cp whole.so second.so
dwz --dwarf-5 -m standard.sup standard.so second.so

for version in 4 5; do
  described 22 ../work.hip -gdwarf-$version -Xarch_host -gsplit-dwarf -o split$version.o
  library split$version.so split$version.o
done
described 22 ../work.hip -Xarch_host -gsplit-dwarf -Xarch_host -fdebug-types-section -o packed.o
library packed.so packed.o
llvm-dwp-22 packed.dwo -o packed.so.dwp

described 22 ../params.hip -o params.o
host -x c ../other_params.hip -o c.o
host -x c++ -Dkept=kept_in_cxx ../other_params.hip -o cxx.o
described 22 -Dkept=kept_in_hip ../other_params.hip -o hip.o
library unrelated.so params.o c.o cxx.o hip.o

for version in 19 22; do
  described $version ../closures.hip -o closures$version.so.o
  library closures$version.so closures$version.so.o
done

cuda_library "$(cubins 90)" ../variables.cu -o variables.so
objcopy --strip-debug --redefine-sym _Z5firstPi=vendor_3f786850e387550fdab836ed7e6dc881 variables.so
rm -f ./*.o ./*gfx90a*.dwo second.so whole.so packed.dwo
