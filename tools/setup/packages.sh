# shellcheck shell=bash disable=SC2154  # common.sh sets the variables
# Installs system and Python packages.

as_root() {
  if [[ $(id -u) == 0 ]]; then
    "$@"
  elif have sudo; then
    sudo "$@"
  else
    die "this needs root, and there is no sudo. As root, run: $*"
  fi
}

refresh_package_lists() {
  [[ -z ${lists_refreshed:-} ]] || return 0
  as_root apt-get update -qq || say "some package lists could not be refreshed; going on"
  lists_refreshed=yes
}

is_installed() { [[ $(dpkg-query -W -f ' ${db:Status-Status}' "$1" 2>/dev/null) == *" installed"* ]]; }

install_packages() {
  if ! have apt-get; then
    say "no apt-get here; assuming that the equivalents of these are installed: $*"
    return
  fi
  local package missing=()
  for package in "$@"; do
    is_installed "$package" || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  say "installing with apt-get: ${missing[*]}"
  refresh_package_lists
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" ||
    die "apt-get failed. The build is tried on Debian 12 and 13; see docs/building.md"
}

install_build_packages() {
  install_packages g++ cmake ninja-build ccache pkg-config python3-venv libtbb-dev \
    libtomlplusplus-dev libsndfile1-dev libsamplerate0-dev libsoxr-dev libmpg123-dev libcli11-dev \
    nlohmann-json3-dev libfmt-dev libxxhash-dev zlib1g-dev libvorbis-dev libspng-dev \
    libjpeg-dev libsentencepiece-dev libprotozero-dev libgloo-dev graphviz fonts-liberation \
    python3-dev curl libglib2.0-dev libflac-dev libopusfile-dev libwebp-dev libtiff-dev libstb-dev \
    libexif-dev libarchive-dev libisal-dev libsimdjson-dev libcsv-dev
}

install_test_packages() {
  local browser=()
  # Ubuntu has Chromium only as a snap. Without a browser, the tests that need one are skipped.
  if grep -qsx ID=debian /etc/os-release; then browser=(chromium); fi
  install_packages libgtest-dev libgmock-dev ffmpeg libjpeg-turbo-progs patchelf "${browser[@]}"
}

site_packages() { "$1/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))'; }

# install_venv FOLDER BASE MODULE REQUIREMENT...: a Python environment with these requirements, in
# which MODULE imports. It also sees the packages of the environment BASE, if that is not empty.
# The stamp is written last, so an interrupted installation is resumed and never used.
install_venv() (
  local venv=$1 base=$2 module=$3
  shift 3
  local wanted="$*${base:+ on $base}" python=("$venv/bin/python")
  local pip=("${python[@]}" -m pip install --disable-pip-version-check)
  mkdir -p "$venv" && exec 9>"$venv/.lock" && flock 9 || return
  if [[ -x ${python[0]} && $(cat "$venv/.installed" 2>/dev/null) == "$wanted" ]]; then return; fi

  say "installing with pip into $venv: $*"
  rm -f "$venv/.installed"
  if ! "${python[@]}" -m pip --version &>/dev/null; then
    "${base:+$base/bin/}python3" -m venv "$venv" || return
  fi
  if [[ -n $base ]]; then site_packages "$base" >"$(site_packages "$venv")/base.pth" || return; fi
  "${pip[@]}" "$@" >&2 || return
  if ! "${python[@]}" -c "import $module"; then
    say "the installation is damaged; installing it again"
    "${pip[@]}" --force-reinstall "$@" >&2 && "${python[@]}" -c "import $module" || return
  fi
  echo "$wanted" >"$venv/.installed"
)
