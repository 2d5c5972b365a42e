#!/bin/sh
# Add a node and submit a job, with kcat alone. Usage: submit_with_kcat.sh HOST:PORT [PREFIX]
set -eu
server=$1
topics=${2:-muster}.default

kcat -P -b "$server" -t "$topics.nodes" <<'JSON'
{"type":"node.add","node":"n1","capacity":{"vcore":"8","memory":"32Gi"}}
JSON

kcat -P -b "$server" -t "$topics.asks" <<'JSON'
{"type":"app.submit","app":"hello","user":"ada","autoComplete":true}
{"type":"ask.add","id":"hello-1","app":"hello","ask":"main","resources":{"vcore":"2"}}
JSON
