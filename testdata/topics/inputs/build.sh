#!/usr/bin/env bash
# One faulty library in the dialects that GNU tar, 7-Zip, mksquashfs (4.6 or later) and Apptainer write.
# shellcheck source=testdata/topics/tools.sh
. "$(dirname "$0")/../tools.sh"

mkdir lib
hip 22 --offload-arch=gfx1030 -c "$CASES/wave_template_arg.hip" -o a.o
# Wide alignment leaves runs of zeros, which become holes.
cc -shared -s -nostdlib -Wl,-z,max-page-size=0x10000 a.o -o dense.so
cp --sparse=always dense.so lib/a.so
touch -d 2000-01-01 lib/a.so

pack() { tar --owner=0 --group=0 --numeric-owner "${@:2}" -c lib/a.so | gzip -n >"$1.tgz"; }
pack sparse-gnu --format=gnu --sparse
for version in 0.0 0.1 1.0; do
  pack "sparse-$version" --format=pax --sparse --sparse-version="$version"
done
pack label-gnu --format=gnu --label=backup
pack label-pax --format=pax --label=backup --pax-option=globexthdr.name=label
pack v7 --format=v7

for method in BZip2 Deflate64 LZMA PPMd XZ; do
  7z a -bso0 -tzip -mm="$method" "$method.zip" lib/a.so
done
7z a -bso0 -tzip -psecret secret.zip lib/a.so
7z a -bso0 a.7z lib/a.so
mksquashfs lib a.squashfs -quiet -no-progress -all-root

# An installed package, with empty files, folders and links between the files that have bytes.
mkdir -p env/lib/empty env/demo-1.0.dist-info
cp --sparse=always lib/a.so env/lib/a.so
echo lib/a.so,, >env/demo-1.0.dist-info/RECORD
echo text | tee env/README env/lib/ünï.txt >env/lib/z.txt
touch env/lib/a.py
ln -s a.so env/lib/b.so
ln -s "$(printf 'far/%.0s' {1..100})" env/lib/dangling

seven() { (cd env && 7z a -bso0 -snl "${@:2}" "../$1.7z" .); }
seven LZMA2
seven LZMA -m0=LZMA -ms=off -mhc=off
for method in BZip2 Deflate PPMd; do seven "$method" -m0="$method"; done
for filter in BCJ BCJ2 ARM64 Delta:4; do seven "${filter%:*}" -mf="$filter" -mhc=off; done
seven secret -psecret
seven secret-names -psecret -mhe

squash() { mksquashfs env "$1.squashfs" -quiet -no-progress -all-root -nopad "${@:2}"; }
for method in gzip lzo lz4 xz zstd; do squash "$method" -comp "$method" -b 8K; done
squash plain-tables -noI -no-fragments -b 4K
# So many names fill several pages of each table, and an attribute gives each inode its long form.
for number in {1..600}; do echo "$number" >"env/lib/a-file-with-a-long-name-$number"; done
mkfifo env/pipe
squash long-forms -comp xz -Xbcj x86 -always-use-fragments -b 8K -xattrs-add security.selinux=label

# The numbers say: a recipe; then a squashfs partition, the primary one, for x86-64.
apptainer sif new a.sif
apptainer sif add --datatype 1 a.sif env/README
apptainer sif add --datatype 4 --partfs 1 --parttype 2 --partarch 2 a.sif zstd.squashfs
gzip -n a.sif

# 7-Zip does not write method 93, so a stored member is relabelled.
zstd -q lib/a.so -o a.zst
python3 - <<'PYTHON'
import struct
import zipfile
import zlib
from pathlib import Path

with zipfile.ZipFile("zstd.zip", "w") as archive:
    archive.writestr(zipfile.ZipInfo("lib/a.so"), Path("a.zst").read_bytes())
plain, data = Path("lib/a.so").read_bytes(), bytearray(Path("zstd.zip").read_bytes())
for method in (8, data.rindex(b"PK\1\2") + 10):
    struct.pack_into("<H", data, method, 93)
    struct.pack_into("<I", data, method + 6, zlib.crc32(plain))
    struct.pack_into("<I", data, method + 14, len(plain))
Path("zstd.zip").write_bytes(data)
PYTHON
rm -r env lib a.o a.zst dense.so
