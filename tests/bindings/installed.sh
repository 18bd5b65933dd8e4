#!/usr/bin/env bash
# installed.sh SOURCE BUILD: installs frit, moves the installation, and builds and runs a user's project against it.
set -euo pipefail
source=$1 build=$2 work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export FRIT_CACHE_DIR=$work/cache

cmake --install "$build" --prefix "$work/first" --strip >/dev/null
prefix="$work/moved here"
mv "$work/first" "$prefix"

library=$(find "$prefix" -type f -name 'libfrit.so.*')
foreign=$(nm --dynamic --defined-only --demangle --format=just-symbols "$library" |
  sed -E '/^(frit_|((typeinfo|typeinfo name|vtable) for )?frit::)/d')
[[ -z $foreign ]] || { echo "libfrit.so exports symbols that are not frit's: $foreign" && exit 1; }
# The last is for LLVM Support before release 19.
allowed='^(ld-linux|lib(c|m|dl|rt|pthread|gcc_s|stdc[+][+]|tinfo)[.]so)'
needed=$(objdump -p "$library" | awk -v allowed="$allowed" '$1 == "NEEDED" && $2 !~ allowed')
[[ -z $needed ]] || { echo "libfrit.so has gained a dependency: $needed" && exit 1; }
bytes=$(stat --format=%s "$library")
echo "libfrit.so has $bytes bytes"
((bytes < 5000000))

cp -r "$source/examples/cmake_project" "$work/project"
cp "$source/examples/kernels.toml" "$work/project/"
echo 'frit_add_bundle(kernels MANIFEST kernels.toml ARCHITECTURES sm_90)' >>"$work/project/CMakeLists.txt"
cmake -S "$work/project" -B "$work/build" --log-level=WARNING -DCMAKE_PREFIX_PATH="$prefix" \
  -DCMAKE_C_FLAGS='-Wall -Wextra -Werror -pedantic'
cmake --build "$work/build"
"$work/build/from_cpp"
"$work/build/from_c"
FRIT_NO_JIT=1 "$prefix/bin/frit" run 'y = clip(x * scale, -1, 1)' --in 'x=f32[2,4]' scale=0.5 --device sim \
  --bundle "$work/build/kernels.bundle"
