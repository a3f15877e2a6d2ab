# shellcheck shell=bash disable=SC2154  # common.sh sets the variables
# Finds LibTorch, or installs it into the cache. tools/cmake/find_torch.cmake does the looking.

torch_version=2.11.0
conda_torch_version=2.10.0
torch_venv=$cache/torch-$torch_version

install_torch_wheel() { install_venv "$torch_venv" "" torch "torch==$torch_version" numpy pyarrow; }

install_conda_libtorch() {
  local client prefix=$cache/torch-$conda_torch_version-conda
  for client in micromamba mamba conda; do
    have "$client" || continue
    say "installing with $client into $prefix: libtorch $conda_torch_version from conda-forge"
    # Conda cannot resume a half-made prefix, but it keeps its downloads elsewhere.
    rm -rf "$prefix"
    "$client" create --yes --prefix "$prefix" --override-channels --channel conda-forge \
      "libtorch=$conda_torch_version=cpu*" >&2 || return
    touch "$prefix/.installed"
    return
  done
  return 1
}

# Keeps the LIBTORCH of the last build unless it is set now, even to nothing.
recall_libtorch() {
  if [[ ! -v LIBTORCH ]]; then
    LIBTORCH=$(sed -n 's/^LIBTORCH:[A-Z]*=//p' "$root/build/CMakeCache.txt" 2>/dev/null || true)
  fi
  export LIBTORCH=${LIBTORCH:+$(realpath -ms "$LIBTORCH")}
}

find_libtorch() { FLOWRUN_CACHE=$cache cmake -P "$root/tools/cmake/find_torch.cmake"; }

# Prints the folder of the LibTorch to build with.
provide_libtorch() {
  local torch
  torch=$(find_libtorch) || return
  if [[ -z $torch ]]; then
    say "no LibTorch yet. PyTorch takes 5 GB; to use one you have, run: make LIBTORCH=<folder>"
    install_torch_wheel || install_conda_libtorch ||
      die "neither pip nor conda could supply LibTorch. Get one and run: make LIBTORCH=<folder>"
    torch=$(find_libtorch) || return
  fi
  echo "$torch"
}

# The Python of tests/interop. It shares the cache's PyTorch, if there is one.
install_interop_venv() {
  local base=$torch_venv requirements
  mapfile -t requirements < <(grep '^[^#]' "$root/tests/interop/requirements.txt")
  if [[ ! -f $base/.installed ]]; then
    base=
    requirements+=("torch==$torch_version" numpy pyarrow)
  fi
  install_venv "$cache/interop" "$base" pytest "${requirements[@]}"
}

# The Python of the benchmarks' peers.
install_bench_venv() {
  install_packages python3-venv
  install_torch_wheel || die "the peers need PyTorch, and pip could not supply it"
  install_venv "$cache/bench" "$torch_venv" encodec encodec==0.1.1 "torchaudio==$torch_version" \
    librosa==0.11.0 soundfile==0.14.0 soxr==1.2.0 safetensors==0.8.0 transformers==5.27.1 \
    torchvision==0.26.0 descript-audio-codec==1.0.0 vocos==0.1.0 pesq==0.0.4
}
