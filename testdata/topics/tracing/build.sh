#!/bin/bash
# Each file registers two kernels and two variables.
# shellcheck source=testdata/topics/tools.sh
source "$(dirname "$0")/../tools.sh"

object() { cuda "$(cubins 80)" -Xfatbin -compress-all -c ../names.cu -o "$@"; }
object profiled.o -Xcompiler -fprofile-generate,-fprofile-prefix-path="$PWD",-fprofile-dir=/profile
object descriptors.o -Xcompiler -fprofile-generate,-fprofile-prefix-path="$PWD",-fprofile-dir=/profile,-mtls-dialect=gnu2
ld.lld-22 -shared -s descriptors.o -o descriptors.so
object thread-sanitizer.o -Xcompiler -fsanitize=thread

cc -O2 -fPIC -shared -s thread-sanitizer.o ../hook.c -o endless-hook.so

static() { cc -O2 -fPIC -fvisibility=hidden -fno-ipa-icf -shared -s ../runtime.c "$@"; }
object names.o
cuda "$(cubins 75 80)" -c ../unregistered.cu -o unregistered.o
static names.o unregistered.o -o static-runtime.so
static thread-sanitizer.o -o static-runtime-thread-sanitizer.so

names() { hip 22 --offload-arch=gfx90a --offload-compress -c ../names.cu "$@"; }
names -Xarch_host -mapxf -o apx.o
names -include ../profiled.hip -o profile-data.o
names --target=aarch64-linux-gnu -Xarch_host -fsanitize=hwaddress -o tagged.o
ld.lld-22 -shared -s -z max-page-size=4096 tagged.o -o tagged.so
names -o names.o
ld.lld-22 -shared -s --pack-dyn-relocs=android names.o -o packed.so
ld.lld-22 -shared -s --pack-dyn-relocs=android+relr -z rel names.o -o packed-rel.so
rm names.o unregistered.o
