#!/usr/bin/env bash
# Serves SmolLM2-1.7B-Instruct as `smollm2` on 127.0.0.1:11434, to record the examples against.
# Each step is skipped once done. The first run downloads 3.4 GB and needs about 10 GB of disk.
set -euo pipefail

scripts=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
folder=${MODEL_DIR:-$HOME/.cache/replay-harness/model}
mkdir -p "$folder"
cd "$folder"

export OLLAMA_HOST=127.0.0.1:11434 OLLAMA_MODELS=$PWD/models OLLAMA_NO_CLOUD=1 OLLAMA_KEEP_ALIVE=1h
ollama=$PWD/ollama/bin/ollama

fail() {
  echo "model.sh: $*" >&2
  exit 1
}

answers() {
  "$ollama" list >/dev/null 2>&1
}

install_ollama() {
  command -v micromamba >/dev/null ||
    fail "micromamba is not on PATH, and Ollama is installed with it. Install micromamba, then run this again."
  micromamba create --yes --prefix "$PWD/ollama" --channel conda-forge 'ollama=0.24.0=cpu*'
}

serve() {
  # Job control gives the server its own process group, so that it outlives a Ctrl-C here.
  set -m
  nohup nice "$ollama" serve >ollama.log 2>&1 </dev/null &
  set +m
  echo $! >ollama.pid
  for _ in {1..60}; do
    if answers; then
      echo "Started Ollama. To stop it: kill \$(cat '$PWD/ollama.pid')"
      return
    fi
    kill -0 $! 2>/dev/null || break
    sleep 1
  done
  fail "Ollama did not start on $OLLAMA_HOST. See $PWD/ollama.log."
}

convert() {
  if [[ ! -x tools/bin/hf || ! -x tools/bin/gguf-new-metadata ]]; then
    python3 -m venv tools
    tools/bin/pip install --quiet huggingface_hub gguf
  fi
  for file in config.json generation_config.json model.safetensors \
    special_tokens_map.json tokenizer.json tokenizer_config.json; do
    [[ -f smol/$file ]] || tools/bin/hf download HuggingFaceTB/SmolLM2-1.7B-Instruct "$file" --local-dir smol
  done
  echo 'FROM ./smol' >Modelfile.import
  "$ollama" create smollm2-import --quantize q8_0 --file Modelfile.import
  # Ollama's conversion sets the wrong pre-tokenizer.
  blob=$("$ollama" show smollm2-import --modelfile | sed -n 's/^FROM //p')
  tools/bin/gguf-new-metadata --pre-tokenizer smollm --force "$blob" unfinished.gguf
  mv unfinished.gguf smollm2.gguf
  "$ollama" rm smollm2-import
}

[[ -x $ollama ]] || install_ollama
answers || serve
[[ -f smollm2.gguf ]] || convert
if ! cmp -s "$scripts/Modelfile" Modelfile.created || ! "$ollama" show smollm2 >/dev/null 2>&1; then
  cp "$scripts/Modelfile" Modelfile
  "$ollama" create smollm2 --file Modelfile
  mv Modelfile Modelfile.created
fi
echo "smollm2 is served at http://$OLLAMA_HOST"
