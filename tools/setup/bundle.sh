# shellcheck shell=bash disable=SC2154  # common.sh sets the variables
# Packs what a build needs beyond PyTorch and the compilers. tools/cmake/bundle.cmake reads it.

bundled_headers=(libtbb-dev libtomlplusplus-dev libsndfile1-dev libsamplerate0-dev libsoxr-dev
  libmpg123-dev libcli11-dev nlohmann-json3-dev libfmt-dev libxxhash-dev zlib1g-dev libvorbis-dev
  libogg-dev libspng-dev libsentencepiece-dev libprotozero-dev libgloo-dev libgtest-dev libgmock-dev
  libglib2.0-dev libflac-dev libopus-dev libopusfile-dev libwebp-dev libtiff-dev libstb-dev
  libexif-dev libarchive-dev libisal-dev libsimdjson-dev libcsv-dev)
bundled_libraries=(fmt.so tomlplusplus.so tbb.so spng.so xxhash.so sndfile.so samplerate.so soxr.so
  mpg123.so vorbis.so ogg.so z.so jpeg.so sentencepiece.so gmock.a gtest.a gtest_main.a
  glib-2.0.so gobject-2.0.so gio-2.0.so FLAC.so opus.so opusfile.so webp.so webpdemux.so tiff.so
  stb.so exif.so archive.so isal.so simdjson.so csv.so)
# The benchmark's peer imports these. Only their Python files go in, which any Python can run.
bundled_python=(encodec einops torchaudio)

# Systems differ in which packages own these.
other_headers() { dpkg -S /usr/include/jpeglib.h /usr/include/glib-2.0/gio/gio.h | cut -d: -f1; }

bundle_headers() {
  local file name
  while IFS= read -r file; do
    name=${file#/usr/include/}
    [[ ! -f $file ]] || install -D -m 644 "$file" "$1/include/${name#"$(g++ -print-multiarch)/"}"
  done < <(other_headers | xargs dpkg -L "${bundled_headers[@]}" | grep '^/usr/include/')
  cp "$(pkg-config --variable=libdir glib-2.0)/glib-2.0/include/glibconfig.h" "$1/include"
}

# With all that they load in turn, except what comes with any g++.
bundle_libraries() {
  local name file soname
  mkdir -p "$1/lib"
  for name in "${bundled_libraries[@]}"; do
    file=$(g++ -print-file-name="lib$name")
    if [[ $name == *.a ]]; then
      cp "$file" "$1/lib"
      continue
    fi
    soname=$(objdump -p "$file" | awk '$1 == "SONAME" { print $2 }')
    cp -L "$file" "$1/lib/$soname"
    ln -s "$soname" "$1/lib/lib$name"
    ldd "$file" | awk '$2 == "=>" && $1 !~ /^lib(c|m|mvec|gcc_s|gomp|stdc\+\+)\.so/ { print $3 }' |
      xargs -r cp -L -t "$1/lib"
  done
}

# pack_bundle FILE
pack_bundle() (
  local folder
  folder=$(mktemp -d)
  trap 'rm -rf "$folder"' EXIT
  install_build_packages
  install_packages "${bundled_headers[@]}"
  install_bench_venv
  bundle_headers "$folder"
  bundle_libraries "$folder"
  mkdir -p "$folder/python" "$(dirname "$1")"
  cd "$(site_packages "$cache/bench")" || return
  find "${bundled_python[@]}" -name '*.py' -exec cp --parents -t "$folder/python" {} +
  tar -czf "$1" -C "$folder" .
)
