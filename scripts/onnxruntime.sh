# shellcheck shell=bash
# Functions for the scripts that build the ONNX Runtime plug-in to source.

# ensure_onnxruntime FOLDER [PACKAGE]... sees that FOLDER is a conda environment with ONNX Runtime for C++ and Python,
# what the examples import, and the packages named. It installs from conda-forge only what is missing.
ensure_onnxruntime() {
  local folder=$1 package name missing=() action=install
  for package in onnxruntime-cpp=1.24=\*cpu onnxruntime=1.24=\*cpu onnx numpy pillow "${@:2}"; do
    name=${package%%=*}
    compgen -G "$folder/conda-meta/$name-[0-9]*.json" >/dev/null || missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  if [[ ! -d $folder/conda-meta ]]; then
    if [[ -e $folder && -n $(ls -A "$folder") ]]; then
      echo "$folder exists and is not a conda environment. Name one, or a new folder." >&2
      return 2
    fi
    action=create
  fi
  local manager
  for manager in micromamba mamba conda; do
    command -v $manager >/dev/null || continue
    echo "Installing into $folder from conda-forge: ${missing[*]}" >&2
    [[ $action == install || ! -d $folder ]] || rmdir "$folder"
    $manager $action --yes --quiet --prefix "$folder" --override-channels -c conda-forge "${missing[@]}" >&2
    return
  done
  echo "ONNX Runtime's headers come from conda-forge, which needs micromamba, mamba or conda, and none is on the PATH." >&2
  echo "Install one, or build against your own ONNX Runtime as docs/onnxruntime.md describes." >&2
  return 2
}
