#!/usr/bin/env bash
# Objects and libraries that differ in the GPUs that they are built for.
# shellcheck source=testdata/topics/tools.sh
. "$(dirname "$0")/../tools.sh"

# The file's name, its kernel's name, and its targets.
object() { cuda "$3" -DNAME="$2" --compress-mode=speed -Xfatbin -compress-all -c ../one.cu -o "$1.o"; }
library() { cuda_library "$(cubins 75)" -nodlink -Xlinker -s "${@:2}" -o "$1.so"; }

object general general "$(cubins 75 80 90)"
object ampere ampere "$(cubins 80)"
object hopper hopper "$(cubins 90a)"
object hopper-general general "$(cubins 90)"
object ampere-general general "$(cubins 80)"
object blackwell blackwell "$(cubins 100)"
object portable portable "$(cubins 80) $(ptx 80)"
cuda "$(cubins 80 90)" -c ../chooser.cu -o chooser.o
cuda "$(cubins 80)" -c ../variable.cu -o variable.o
cuda "$(cubins 90)" -DNAME=packed --compress-mode=size -Xfatbin -compress-all -c ../one.cu -o zstd.o
library forgotten general.o ampere.o
library tuned general.o ampere.o hopper.o
library chosen chooser.o ampere.o hopper.o
rm chooser.o
