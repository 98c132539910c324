#!/usr/bin/env bash
# Device code in each form that a program can keep as data, and a DLL that keeps two of them.
# shellcheck source=testdata/topics/tools.sh
source "$(dirname "$0")/../tools.sh"

cuda "$(cubins 80 90)" -fatbin --compress-mode=none ../image.cu -o plain.fatbin
cuda "$(cubins 80 90)" -fatbin -Xfatbin -compress-all ../image.cu -o packed.fatbin
cuda --generate-code=arch=compute_80,code=lto_80 -rdc=true -fatbin ../image.cu -o lto.fatbin
cuda -arch=sm_86 -cubin ../image.cu -o image.cubin
cuda -arch=compute_75 -ptx ../image.cu -o image.ptx

clang-22 --target=x86_64-pc-windows-msvc -c ../carrier.c -o carrier.obj
lld-link-22 /dll /noentry /brepro /export:images,DATA /out:carrier.dll carrier.obj
rm carrier.obj carrier.lib
