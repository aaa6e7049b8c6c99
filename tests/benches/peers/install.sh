#!/bin/sh
# Installs the peers into target/peers. It needs Python 3.11 and Node.js 22, or later ones.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
peers=$here/../../../target/peers
python3 -m venv "$peers"
"$peers/bin/pip" install --quiet --requirement "$here/requirements.txt" "$@"
npm install --silent --ignore-scripts --prefix "$peers" @restatedev/restate-server@1.8.1 @restatedev/restate-sdk@1.17.2
ln -sf "$(node -p process.execPath)" "$peers"/node_modules/@restatedev/restate-server-linux-*/bin/restate-server "$peers/bin"
